//! The statements on a rollup's table. Each stays inside the feed's scope.

use super::frame::Frame;
use super::plan::{Cell, Plan};
use crate::db::{Bulk, Index, Tx};
use crate::error::Result;
use crate::model::{Row, Type, Value};
use crate::tables::Field;

/// An index of MySQL takes no more.
const INDEXED_COLUMNS: usize = 16;

impl Plan {
    /// How many rows the feed has in the table.
    pub async fn count(&self, tx: &mut Tx<'_>) -> Result<u64> {
        if self.is_missing || self.cells.iter().any(|(field, cell)| field.is_missing && matches!(cell, Cell::Scope(_)))
        {
            return Ok(0);
        }
        tx.number(&format!("SELECT COUNT(*) FROM {} WHERE {}", self.table.quoted(), self.in_scope()), &[]).await
    }

    /// Deletes them all.
    pub async fn clear(&self, tx: &mut Tx<'_>) -> Result<u64> {
        tx.execute(&format!("DELETE FROM {} WHERE {}", self.table.quoted(), self.in_scope()), &[]).await
    }

    /// The statement that makes the index by which rows are found, unless the table has one.
    pub fn create_index(&self) -> Option<String> {
        let columns: Vec<_> = self.identity().into_iter().map(|field| &field.column).collect();
        let is_needed = !columns.is_empty() && !self.is_indexed();
        is_needed.then(|| self.dialect.create_lookup_index(&self.table, &self.index_name(), &columns))
    }

    /// The statement that drops that index, if it is there.
    pub fn drop_index(&self) -> Option<String> {
        self.is_indexed().then(|| self.dialect.drop_index(&self.table, &self.index_name()))
    }

    /// Whether an index can hold the longest values of the frame's dimensions.
    pub fn can_index(&self, frame: &Frame) -> bool {
        let bytes =
            |value: Value<'_>| if let Value::Text(text) | Value::Decimal(text) = value { text.len() } else { 0 };
        let dimensions = frame.coded[..self.dimensions.len()].iter().map(|dimension| &dimension.values);
        let longest = dimensions.filter_map(|values| (0..values.len()).map(|code| bytes(values.value(code))).max());
        let scope = self.scope().map(|(_, value)| bytes(value.borrowed()));
        longest.chain(scope).map(|bytes| bytes + 16).sum::<usize>() <= self.dialect.index_entry_bytes()
    }

    /// Whether the table is made in the transaction that fills it, so that nobody sees it empty.
    pub fn is_made_while_filled(&self) -> bool {
        self.is_missing && self.dialect.can_undo_schema_changes()
    }

    /// No rows yet.
    pub(super) fn bulk(&self) -> Bulk {
        let (table, names) =
            (self.table.quoted(), self.cells.iter().map(|(field, _)| field.quoted()).collect::<Vec<_>>());
        match self.cells.iter().all(|(field, _)| field.column.declared == self.dialect.sql_type(field.kind)) {
            true => Bulk::new(self.dialect, &table, &names).frozen(self.is_made_while_filled()),
            false => Bulk::converting(self.dialect, &table, &names),
        }
    }

    /// Statements that delete rows of a grouping, each with its number of rows. A row holds its
    /// dimensions' values but for the `nulls`, and then its rank.
    pub(super) fn delete(&self, grouping: u64, nulls: &[bool], rows: &[Row<'_>]) -> Vec<(String, u64)> {
        let (mut condition, mut columns) = (self.in_grouping(grouping), Vec::new());
        for (dimension, is_null) in self.active(grouping).into_iter().zip(nulls) {
            match (&self.dimensions[dimension].field, is_null) {
                (field, true) => condition += &format!(" AND {} IS NULL", field.quoted()),
                (field, false) => columns.push(field),
            }
        }
        let columns: Vec<_> = columns
            .into_iter()
            .chain(self.rank())
            .map(|field| (field.quoted(), field.column.declared.as_str()))
            .collect();
        let skips_a_column =
            self.dimensions.iter().any(|dimension| dimension.is_shown && grouping & dimension.bit != 0);
        let by_index = self.is_indexed() && !skips_a_column;
        self.dialect.delete_listed(&self.table.quoted(), &condition, &columns, rows, by_index)
    }

    /// A condition that a row is the feed's, and of this grouping.
    pub(super) fn in_grouping(&self, grouping: u64) -> String {
        let id = self.grouping_id().map(|field| format!(" AND {} = {grouping}", field.quoted()));
        let left_out = self.dimensions.iter().filter(|dimension| grouping & dimension.bit != 0 && !dimension.is_shown);
        let nulls = left_out.map(|dimension| format!(" AND {} IS NULL", dimension.field.quoted()));
        [self.in_scope()].into_iter().chain(id).chain(nulls).collect()
    }

    fn in_scope(&self) -> String {
        let equals = |(field, value): (&Field, &Value<'_>)| {
            // An app's table may hold as text what is a number to the parent.
            let value = if field.kind == Type::Text { value.to_string().into() } else { value.borrowed() };
            format!("{} = {} AND ", field.quoted(), self.dialect.literal(&value))
        };
        self.scope().map(equals).collect::<String>() + "1 = 1"
    }

    fn scope(&self) -> impl Iterator<Item = (&Field, &Value<'static>)> {
        self.cells
            .iter()
            .filter_map(|(field, cell)| if let Cell::Scope(value) = cell { Some((field, value)) } else { None })
    }

    fn grouping_id(&self) -> Option<&Field> {
        self.cells.iter().find(|(_, cell)| matches!(cell, Cell::GroupingId)).map(|(field, _)| field)
    }

    /// The columns that tell rows apart, in the order in which rows are written.
    fn identity(&self) -> Vec<&Field> {
        let dimensions = self.dimensions.iter().map(|dimension| &dimension.field);
        let fields =
            self.scope().map(|(field, _)| field).chain(self.grouping_id()).chain(dimensions).chain(self.rank());
        fields.take(INDEXED_COLUMNS).collect()
    }

    /// Whether an index starts with those columns, in any order.
    fn is_indexed(&self) -> bool {
        let identity = self.identity();
        let is_identity = |names: &[String]| identity.iter().all(|field| names.contains(&field.column.name));
        self.indexes.iter().any(|Index { columns, .. }| columns.get(..identity.len()).is_some_and(is_identity))
    }

    fn index_name(&self) -> String {
        let names: String = self.identity().iter().map(|field| field.quoted()).collect();
        let (table, hash) = (&self.table.name, xxhash_rust::xxh3::xxh3_64((self.table.quoted() + &names).as_bytes()));
        format!("{}_{:08x}", &table[..table.floor_char_boundary(50)], hash as u32)
    }
}
