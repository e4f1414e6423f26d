//! Validates one rollup.

use jiff::tz::TimeZone;

use super::column::time_zone;
use super::names::{Names, find_column};
use super::yaml::{Text, optional, suggest};
use super::{Bucket, Column, Dimension, Measure, Rollup, RollupContent, Table, file};
use crate::error::Result;
use crate::model::Type;

/// Each further dimension doubles the number of groupings.
const MAX_COMBINED: usize = 12;

pub fn compile(name: &Text, rollup: &file::Rollup, parent: &Table, tables: &mut Names) -> Result<Rollup> {
    let table = tables.take_table(name)?;
    let columns = &parent.columns;
    let combinations = optional(&rollup.combinations)?.unwrap_or(false);
    if combinations && rollup.by.0.len() > MAX_COMBINED {
        return Err(name.error(format!("`combinations` takes at most {MAX_COMBINED} entries in `by`")));
    }
    let mut taken = Names::new("column");
    if combinations {
        taken.reserve("grouping_id", "`combinations` adds a column of that name.");
    }
    let top = optional(&rollup.top)?;
    if top.is_some() {
        taken.reserve("rank", "`top` adds a column of that name.");
    }
    let by = rollup.by.0.iter().map(|text| dimension(text, columns, &mut taken)).collect::<Result<Vec<_>>>()?;

    let content = match (top, &rollup.order.0[..], &rollup.measures.0[..]) {
        (Some(count), order @ [_, ..], []) => {
            let order = order.iter().map(|text| ordering(text, columns)).collect::<Result<Vec<_>>>()?;
            // A column that is grouped by, ranked by or part of the key is stored once.
            let is_grouped = |index| by.iter().any(|by| by.column == index && by.bucket.is_none());
            let is_shown = |index| parent.key.contains(&index) || order.iter().any(|&(column, _)| column == index);
            for index in (0..columns.len()).filter(|&index| is_shown(index) && !is_grouped(index)) {
                taken.take_column(&name.with(&columns[index].name))?;
            }
            RollupContent::Top { count: count.get(), order }
        }
        (None, [], measures @ [_, ..]) => {
            let measures = measures.iter().map(|(name, text)| Ok((taken.take_column(name)?, measure(text, columns)?)));
            RollupContent::Measures(measures.collect::<Result<_>>()?)
        }
        _ => return Err(name.error(format!("the rollup `{name}` needs either `top` with `order`, or `measures`"))),
    };
    let timezone = rollup.timezone.as_ref().map_or(Ok(TimeZone::UTC), time_zone)?;
    Ok(Rollup { table, by, combinations, timezone, content })
}

/// Splits `function(argument)`, unless a column has that very name.
fn call<'t>(text: &'t str, columns: &[Column]) -> Option<(String, &'t str)> {
    let (function, argument) = text.strip_suffix(')')?.split_once('(')?;
    columns.iter().all(|column| column.name != text).then(|| (function.trim().to_lowercase(), argument.trim()))
}

fn comparable(text: &Text, name: &str, columns: &[Column]) -> Result<usize> {
    let index = find_column(text, name, columns)?;
    if columns[index].kind == Type::Json {
        return Err(text.error(format!("`{text}`: json values cannot be grouped, ordered or measured")));
    }
    Ok(index)
}

fn dimension(text: &Text, columns: &[Column], taken: &mut Names) -> Result<Dimension> {
    let written = text.get()?;
    let Some((function, argument)) = call(&written, columns) else {
        return Ok(Dimension {
            column: comparable(text, &written, columns)?,
            name: taken.take_column(text)?,
            bucket: None,
        });
    };
    let column = find_column(text, argument, columns)?;
    let bucket = match function.as_str() {
        "hour" => Bucket::Hour,
        "day" => Bucket::Day,
        "month" => Bucket::Month,
        other => {
            return Err(text
                .error(format!("unknown span in `{text}`"))
                .advise(suggest(other, ["hour", "day", "month"])));
        }
    };
    match (columns[column].kind, bucket, &columns[column].lookup) {
        (Type::Timestamp, _, None) | (Type::Date, Bucket::Day | Bucket::Month, None) => {
            let name = taken.take_column(&text.with(&format!("{argument}_{function}")))?;
            Ok(Dimension { name, column, bucket: Some(bucket) })
        }
        _ => Err(text.error(format!("`{text}` needs a timestamp column or, for days and months, a date column"))),
    }
}

fn ordering(text: &Text, columns: &[Column]) -> Result<(usize, bool)> {
    let written = text.get()?;
    let (name, descends) = match written.rsplit_once(' ') {
        Some((name, direction)) if direction.eq_ignore_ascii_case("desc") => (name, true),
        Some((name, direction)) if direction.eq_ignore_ascii_case("asc") => (name, false),
        _ => (written.as_str(), false),
    };
    Ok((comparable(text, name.trim(), columns)?, descends))
}

fn measure(text: &Text, columns: &[Column]) -> Result<Measure> {
    let written = text.get()?;
    let (function, argument) = call(&written, &[]).unwrap_or((written.to_lowercase(), "*"));
    let distinct = argument.split_once(' ').filter(|(word, _)| word.eq_ignore_ascii_case("distinct"));
    let number = || {
        let index = find_column(text, argument, columns)?;
        match (columns[index].kind, &columns[index].lookup) {
            (Type::Integer | Type::Decimal | Type::Float, None) => Ok(index),
            _ => Err(text.error(format!("`{text}` needs an integer, decimal or float column"))),
        }
    };
    match (function.as_str(), distinct) {
        ("count", None) if matches!(argument, "*" | "") => Ok(Measure::Count(None)),
        ("count", None) => Ok(Measure::Count(Some(find_column(text, argument, columns)?))),
        ("count", Some((_, name))) => comparable(text, name.trim(), columns).map(Measure::CountDistinct),
        ("count_distinct", None) => comparable(text, argument, columns).map(Measure::CountDistinct),
        ("min", None) => comparable(text, argument, columns).map(Measure::Min),
        ("max", None) => comparable(text, argument, columns).map(Measure::Max),
        ("sum", None) => number().map(Measure::Sum),
        ("avg", None) => number().map(Measure::Avg),
        _ => Err(text.error(format!("unknown measure `{text}`")).advise(
            "Write count, count(column), count(distinct column), sum(column), min(column), max(column) or avg(column).",
        )),
    }
}
