//! Makes typed values from the cells of a record, or of one element of it.

use std::borrow::Cow;
use std::fmt::Write;

use crate::model::{Cell, Cells, Problem, Row, Value};
use crate::spec::{Column, Expression, Input, Origin};
use crate::text::trim;

/// Where cells are found by their index.
pub enum Scope<'s, 'a> {
    Unpacked(&'s [Cell<'a>]),
    /// Cheaper when only a few are read.
    Packed(Cells<'a>),
}

impl<'s, 'a> Scope<'s, 'a> {
    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        match self {
            Self::Unpacked(cells) => cells.get(index).copied().unwrap_or_default(),
            Self::Packed(cells) => {
                let mut cells = cells.clone();
                (0..index).fold(cells.cell(), |_, _| cells.cell())
            }
        }
    }

    /// The first of the cells that is not blank, or else the last.
    #[inline]
    pub fn first_filled(&self, alternatives: &[usize]) -> Cell<'a> {
        let Some((&last, others)) = alternatives.split_last() else { return Cell::default() };
        others.iter().map(|&index| self.cell(index)).find(|cell| !is_blank(cell)).unwrap_or_else(|| self.cell(last))
    }

    pub fn row(&self, columns: &'a [Column]) -> Result<Row<'a>, Problem> {
        let mut row = Row::with_capacity(columns.len());
        for column in columns {
            row.push(self.value(column, &row)?);
        }
        Ok(row)
    }

    #[inline]
    pub fn value(&self, column: &'a Column, earlier: &[Value<'a>]) -> Result<Value<'a>, Problem> {
        let (text, kind, raw) = match &column.recipe.origin {
            Origin::Cells(alternatives) => {
                let cell = self.first_filled(alternatives);
                (text(&column.name, cell)?, cell.kind, cell.bytes)
            }
            Origin::Expression(expression) => {
                let (text, kind) = self.evaluate(&column.name, expression, earlier, Expression::text)?;
                (text, kind, &[][..])
            }
            Origin::Constant => return Ok(column.constant.as_ref().map_or(Value::Null, Value::borrowed)),
        };
        match column.recipe.apply(text, kind) {
            Ok(Value::Null) if column.required => Err(refusal(column, raw, "", "a value is required")),
            Ok(value) => Ok(value),
            Err((reason, text)) => Err(refusal(column, raw, &text, reason)),
        }
    }

    /// Runs an expression on its inputs. A failure shows them, since one of them is the cause.
    pub fn evaluate<T>(
        &self,
        field: &str,
        expression: &Expression,
        row: &[Value<'_>],
        run: impl FnOnce(&Expression, &[Value<'_>]) -> Result<T, String>,
    ) -> Result<T, Problem> {
        let inputs = expression.inputs().iter().map(|input| match *input {
            Input::Cell(index) => text(field, self.cell(index)).map(Value::Text),
            Input::Column(index) => Ok(row[index].borrowed()),
        });
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        run(expression, &inputs).map_err(|reason| {
            let shown: Vec<_> = inputs.iter().map(Value::to_string).collect();
            Problem::new(field, &shown.join(", "), reason)
        })
    }
}

/// Shows the value as the feed has it, which is what the user can search for.
#[cold]
fn refusal(column: &Column, raw: &[u8], made: &str, reason: &str) -> Problem {
    Problem::new(&column.name, str::from_utf8(raw).ok().filter(|raw| !raw.is_empty()).unwrap_or(made), reason)
}

pub fn is_blank(cell: &Cell<'_>) -> bool {
    let is_space = |text: &str| trim(text).chars().all(|c| c == '\0' || c.is_whitespace());
    !cell.bytes.first().is_some_and(u8::is_ascii_graphic) && str::from_utf8(cell.bytes).is_ok_and(is_space)
}

/// A cell's text, without NUL.
#[inline]
pub fn text<'a>(field: &str, cell: Cell<'a>) -> Result<Cow<'a, str>, Problem> {
    match simdutf8::basic::from_utf8(cell.bytes) {
        Ok(text) if memchr::memchr(0, cell.bytes).is_none() => Ok(text.into()),
        Ok(text) => Ok(text.replace('\0', "").into()),
        Err(_) => Err(undecodable(field, cell.bytes)),
    }
}

#[cold]
fn undecodable(field: &str, bytes: &[u8]) -> Problem {
    let mut shown = String::new();
    for chunk in bytes.utf8_chunks().take(Problem::MAX_VALUE_CHARS) {
        write!(shown, "{}{}", chunk.valid(), chunk.invalid().escape_ascii()).expect("a String takes any text");
    }
    let reason =
        "the text is not valid in the file's encoding; set `source.encoding`, such as windows-1252 or shift_jis";
    Problem::new(field, &shown, reason)
}
