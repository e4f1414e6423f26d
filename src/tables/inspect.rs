//! Checks a spec against the real schema, before anything is written.

use super::layout::{Field, Layout, Lookup, Target};
use super::planner::{Findings, Planner, is_among};
use crate::db::{ColumnInfo, Domain, Tx};
use crate::error::{Error, Result};
use crate::model::{Type, Value};
use crate::spec::{self, Child, Column, LookupMissing, OnMissing, Spec, Table};

/// A MySQL index holds 768 characters. Text keys share these, and leave room for numbers.
const MYSQL_KEY_CHARS: usize = 744;
/// Of those, what a constant key column gets.
const MYSQL_SCOPE_CHARS: usize = 64;
/// Of those, what a child's own key gets beside its parent's.
const MYSQL_CHILD_KEY_CHARS: usize = 128;
/// What a B-tree entry of PostgreSQL leaves for a child's key beside the longest parent key.
const CHILD_KEY_BYTES: usize = 600;
/// The longest value that can be looked up in a table of feedmill's making.
const LOOKUP_CHARS: usize = 600;

impl Layout {
    /// Reads the schema. It fails with everything that stands in the way, and how to mend it.
    pub async fn inspect(tx: &mut Tx<'_>, spec: &Spec) -> Result<Self> {
        let mut inspector = Inspector { tx, spec, findings: Findings::default(), lookup_changes: Vec::new() };
        let mut layout = inspector.layout().await?;
        let Findings { changes, problems } = inspector.findings;
        if !problems.is_empty() {
            return Err(Error::setup(format!("the tables do not fit the spec: {}", problems.join("; "))));
        }
        for change in changes {
            // Two columns may look values up in one new table.
            if !layout.changes.contains(&change) {
                layout.changes.push(change);
            }
        }
        layout.lookup_changes = layout.changes.clone();
        layout.lookup_changes.retain(|change| inspector.lookup_changes.contains(change));
        Ok(layout)
    }
}

struct Inspector<'a, 'd> {
    tx: &'a mut Tx<'d>,
    spec: &'a Spec,
    findings: Findings,
    lookup_changes: Vec<String>,
}

impl Inspector<'_, '_> {
    async fn layout(&mut self) -> Result<Layout> {
        let (spec, table) = (self.spec, &self.spec.table);
        let mut planner = Planner::new(self.tx, &table.name, spec.create).await?;
        let key_columns = || table.key.iter().map(|&column| &table.columns[column]);
        let constants = text_keys(table).filter(|column| column.constant.is_some()).count();
        let has_long_child_key = |child: &Child| self.links_by_key(child) && text_keys(&child.table).count() > 0;
        let reserved = if spec.children.iter().any(has_long_child_key) { MYSQL_CHILD_KEY_CHARS } else { 0 };
        let chars = MYSQL_KEY_CHARS.saturating_sub(reserved + constants * MYSQL_SCOPE_CHARS);
        let chars = (chars / (text_keys(table).count() - constants).max(1)).max(1);
        let mut parent = self
            .target(&mut planner, table, |column| column.constant.as_ref().map_or(chars, |_| MYSQL_SCOPE_CHARS))
            .await?;

        let mut scope = Vec::new();
        for (place, (column, field)) in key_columns().zip(parent.key_fields()).enumerate() {
            if field.kind != column.kind && !matches!(column.kind, Type::Integer | Type::Boolean) {
                let (name, declared, kind) = (&column.name, &field.column.declared, field.kind);
                self.problem(format!(
                    "key column {}.{name} is {declared}: write `type: {kind}` in the spec",
                    table.name
                ));
            }
            scope.extend(column.constant.clone().map(|value| (place, self.fitted(&parent, field, value))));
        }

        let mut extras: Vec<Field> = Vec::new();
        let ids = spec.children.iter().filter(|child| !self.links_by_key(child)).map(|child| &child.parent[0].1);
        let ids = ids.chain(spec.search.iter().flat_map(|search| &search.id)).map(|name| (name, true));
        let included = spec.search.iter().flat_map(|search| &search.include).map(|name| (name, false));
        for (name, is_id) in ids.chain(included) {
            let is_named = |field: &&Field| self.tx.dialect().is_same_name(&field.column.name, name);
            if !parent.own.iter().chain(&extras).any(|field| is_named(&field)) {
                let written = parent.marks.iter().map(|(mark, _)| mark).chain(&parent.stamps).find(is_named);
                extras.push(written.cloned().unwrap_or_else(|| planner.read(name, is_id)));
            }
        }

        let key: Vec<&Field> = parent.key_fields().collect();
        let scoped: Vec<&Field> = scope.iter().map(|(place, _)| key[*place]).collect();
        planner.require_unique(&key);
        let is_indexed = planner.check_indexed(&key, &scoped);
        self.require_policy(&planner, table);
        let planned = planner.finish(&key, true, true, &mut self.findings);
        (parent.planned, parent.is_indexed) = (planned, is_indexed);

        let (dialect, key_kinds) = (self.tx.dialect(), key_columns().map(|column| column.kind).collect());
        let mut layout = Layout {
            dialect,
            parent,
            children: Vec::new(),
            extras,
            key_kinds,
            scope,
            changes: Vec::new(),
            lookup_changes: Vec::new(),
        };
        for child in &spec.children {
            let child = self.child(&layout, child).await?;
            layout.children.push(child);
        }
        Ok(layout)
    }

    async fn child(&mut self, layout: &Layout, child: &Child) -> Result<Target> {
        let mut planner = Planner::new(self.tx, &child.table.name, self.spec.create).await?;
        let is_linked = |field: &Field| layout.dialect.is_same_name(&field.column.name, &child.parent[0].1);
        let linked_extra = layout.extras.iter().position(is_linked).filter(|_| !self.links_by_key(child));
        let pointed: Vec<&Field> = match linked_extra {
            Some(extra) => vec![&layout.extras[extra]],
            None => layout.parent.key_fields().collect(),
        };
        let mut link = Vec::new();
        for ((name, _), its) in child.parent.iter().zip(pointed) {
            let chars = match its.column.domain {
                Domain::Text { max_chars, .. } => max_chars.min(MYSQL_KEY_CHARS),
                _ => MYSQL_SCOPE_CHARS,
            };
            let field = planner.write(self.tx.key_column(name, its.kind, chars).await?, its.kind, None);
            if field.kind != its.kind {
                self.problem(format!(
                    "column {}.{name} must have the type of its parent's, {}",
                    planner.name, its.column.declared
                ));
            }
            link.push(field);
        }
        let position = match child.position {
            // Only a table without a key needs it to tell rows apart.
            true if child.table.key.is_empty() => Some(self.tx.key_column("position", Type::Integer, 0).await?),
            true => Some(planner.plain("position", Type::Integer)),
            false => None,
        };
        let position = position.map(|column| planner.write(column, Type::Integer, None));

        let chars = if linked_extra.is_some() { MYSQL_KEY_CHARS - MYSQL_SCOPE_CHARS } else { MYSQL_CHILD_KEY_CHARS };
        let keys = text_keys(&child.table).count().max(1);
        let mut target =
            Target { link, linked_extra, position, ..self.target(&mut planner, &child.table, |_| chars / keys).await? };
        for &column in &target.key {
            if let Domain::Text { max_bytes, .. } = &mut target.own[column].column.domain {
                *max_bytes = (*max_bytes).min(CHILD_KEY_BYTES / keys);
            }
        }

        let (identity, link) = (target.identity(), target.link.iter().collect::<Vec<_>>());
        let scoped: Vec<&Field> =
            layout.scope.iter().filter(|_| linked_extra.is_none()).map(|(place, _)| link[*place]).collect();
        let is_keyed = !target.key.is_empty();
        if is_keyed {
            planner.require_unique(&identity);
        }
        self.require_policy(&planner, &child.table);
        let can_move =
            is_keyed && planner.keeps_unique(&scoped.iter().copied().chain(target.key_fields()).collect::<Vec<_>>());
        let own: Vec<&Field> = target.own.iter().collect();
        let must_replace =
            planner.unique().flat_map(|index| &index.columns).any(|name| name.is_empty() || is_among(name, &own));
        let must_park = is_keyed && target.position.as_ref().is_some_and(|position| planner.is_in_unique(position));
        let is_indexed = planner.check_indexed(&link, &scoped);
        let planned = planner.finish(&identity, identity.len() > link.len(), true, &mut self.findings);
        Ok(Target { planned, can_move, must_replace, must_park, is_indexed, ..target })
    }

    /// What parents and children have in common.
    async fn target(
        &mut self,
        planner: &mut Planner,
        table: &Table,
        key_chars: impl Fn(&Column) -> usize,
    ) -> Result<Target> {
        let (mut own, mut lookups) = (Vec::new(), Vec::new());
        for (index, column) in table.columns.iter().enumerate() {
            let mut kind = column.kind;
            if let Some(lookup) = &column.lookup {
                let lookup = self.lookup(index, column, lookup).await?;
                kind = lookup.id.kind;
                lookups.push(lookup);
            }
            let wanted = match table.key.contains(&index) {
                true => self.tx.key_column(&column.name, kind, key_chars(column)).await?,
                false => planner.plain(&column.name, kind),
            };
            own.push(planner.write(wanted, kind, None));
        }
        let is_parent = table.name == self.spec.table.name;
        let has_stamp = ["created_at", "updated_at"].iter().any(|name| planner.find(name).is_some());
        let makes_stamps = planner.existing().is_none() || (is_parent && !has_stamp);
        let stamps = if self.spec.timestamps { planner.stamps(makes_stamps) } else { Vec::new() };
        let is_plain = |column: &usize| !table.key.contains(column) && table.columns[*column].lookup.is_none();
        let unique = (0..own.len()).filter(is_plain).filter(|&column| planner.is_in_unique(&own[column])).collect();
        let mut target = Target {
            name: table.name.clone(),
            own,
            key: table.key.clone(),
            link: Vec::new(),
            linked_extra: None,
            position: None,
            planned: None,
            on_missing: table.on_missing.clone().unwrap_or(OnMissing::Delete),
            marks: Vec::new(),
            stamps,
            lookups,
            can_move: false,
            must_replace: false,
            must_park: false,
            unique,
            is_indexed: true,
        };
        if let Some(OnMissing::Set(marks)) = &table.on_missing {
            for (name, value) in marks {
                let mark = self.mark(planner, &target, name, value);
                target.marks.push(mark);
            }
        }
        Ok(target)
    }

    fn mark(
        &mut self,
        planner: &mut Planner,
        target: &Target,
        name: &str,
        value: &Value<'static>,
    ) -> (Field, Value<'static>) {
        let dialect = self.tx.dialect();
        let own = target.own.iter().find(|own| dialect.is_same_name(&own.column.name, name));
        // YAML knows neither dates nor decimals, so text takes the column's type.
        let its_kind = planner.find(name).map(|column| column.domain.kind());
        let typed = match (value, its_kind) {
            (Value::Text(text), Some(kind)) => {
                crate::text::Reading::of(kind).read(text.as_ref()).ok().map(Value::into_owned)
            }
            _ => None,
        };
        let value = typed.unwrap_or_else(|| value.clone());
        let field = own.cloned().unwrap_or_else(|| {
            let kind = value.kind().or(its_kind).unwrap_or_default();
            let default =
                if let Value::Boolean(truth) = value { Some(dialect.literal(&Value::Boolean(!truth))) } else { None };
            planner.update(planner.plain(name, kind), kind, default)
        });
        let value = self.fitted(target, &field, value);
        (field, value)
    }

    async fn lookup(&mut self, index: usize, column: &Column, lookup: &spec::Lookup) -> Result<Lookup> {
        let adds_rows = lookup.missing == LookupMissing::Create;
        let mut planner = Planner::new(self.tx, &lookup.table, self.spec.create && adds_rows).await?;
        let primary = planner.unique().find(|index| index.is_primary && index.columns.len() == 1);
        let id = primary.map_or("id".into(), |index| index.columns[0].clone());
        let id = planner.read(&id, true);
        let mut wanted: ColumnInfo = self.tx.key_column(&lookup.by, column.kind, LOOKUP_CHARS).await?;
        if let Domain::Text { max_chars, .. } = &mut wanted.domain {
            *max_chars = LOOKUP_CHARS;
        }
        let by = planner.write(wanted, column.kind, None);
        let stamps = if adds_rows { planner.stamps(false) } else { Vec::new() };
        planner.check_indexed(&[&by], &[]);
        let is_unique = planner.existing().is_none() || planner.keeps_unique(&[&by]);
        let earlier = self.findings.changes.len();
        planner.finish(&[&by], true, adds_rows, &mut self.findings);
        self.lookup_changes.extend_from_slice(&self.findings.changes[earlier..]);
        Ok(Lookup { column: index, table: lookup.table.clone(), by, id, is_unique, stamps, missing: lookup.missing })
    }

    /// Deleting by default could take the app's rows along, or fail on them.
    fn require_policy(&mut self, planner: &Planner, table: &Table) {
        let is_child =
            |name: &&String| self.spec.children.iter().any(|child| child.table.name.name.eq_ignore_ascii_case(name));
        let referrer = planner.existing().and_then(|existing| existing.referrers.iter().find(|name| !is_child(name)));
        let is_stated = table.on_missing.is_some();
        if let Some(referrer) = referrer.filter(|_| !is_stated) {
            let key = if table.key.is_empty() { "give it a `key`, so that its rows keep their ids, and " } else { "" };
            self.problem(format!(
                "a foreign key of {referrer} points at {}: {key}say what becomes of its vanished rows, with \
                 `on_missing: keep`, `delete` or `{{ set: … }}`",
                table.name
            ));
        }
    }

    fn links_by_key(&self, child: &Child) -> bool {
        self.spec.table.columns.iter().any(|column| column.name == child.parent[0].1)
    }

    /// A value that the spec itself gives.
    fn fitted(&mut self, target: &Target, field: &Field, mut value: Value<'static>) -> Value<'static> {
        if let Err(reason) = field.column.fit(&mut value, field.kind) {
            self.problem(format!("the spec's value for {}.{} {reason}", target.name, field.column.name));
        }
        value
    }

    fn problem(&mut self, problem: String) {
        self.findings.problems.push(problem);
    }
}

fn text_keys(table: &Table) -> impl Iterator<Item = &Column> {
    table.key.iter().map(|&column| &table.columns[column]).filter(|column| column.kind == Type::Text)
}
