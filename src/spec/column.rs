//! Validates one column.

use std::path::Path;

use jiff::tz::TimeZone;
use regex::Regex;

use super::paths::Paths;
use super::yaml::{Text, optional};
use super::{Column, Expression, Location, Lookup, LookupMissing, Mirror, Origin, Recipe, file, names, options};
use crate::error::Result;
use crate::model::{CellKind, Type, Value};
use crate::text::{self, Reading, TimeFormat};

/// What a column can draw on.
pub struct Surroundings<'a> {
    pub earlier: &'a [Column],
    pub paths: &'a mut Paths,
    pub base_dir: &'a Path,
}

pub fn compile(name: &Text, column: &file::Column, around: Surroundings<'_>) -> Result<Column> {
    let reading = reading(column)?;
    let origin = match (&column.from, &column.value, &column.expr) {
        (None, None, None) => Origin::Cells(vec![around.paths.need(name)?]),
        (Some(from), None, None) if from.0.is_empty() => return Err(name.error("`from` names no field")),
        (Some(from), None, None) => Origin::Cells(around.paths.any_of(&from.0)?),
        (None, Some(_), None) => Origin::Constant,
        (None, None, Some(expr)) => {
            Origin::Expression(Expression::value(expr, reading.kind, around.earlier, around.paths)?)
        }
        _ => return Err(name.error(format!("the column `{name}` has more than one of `from`, `value` and `expr`"))),
    };
    let stated = |text: &Option<Text>| text.as_ref().map_or(Ok(Value::Null), |text| literal(text, &reading));
    let recipe = Recipe {
        origin,
        trim: optional(&column.trim)?.unwrap_or(true),
        null_if: column.null_if.get()?,
        extract: column.extract.as_ref().map(pattern).transpose()?,
        clean: column.clean.settings()?,
        map: column.map.0.iter().map(|(from, to)| Ok((from.get()?, stated(to)?))).collect::<Result<_>>()?,
        default: stated(&column.default)?,
        reading,
    };
    let kind = recipe.reading.kind;
    let required = optional(&column.required)?.unwrap_or(false);
    let constant = column.value.as_ref().map(|text| constant(text, &recipe)).transpose()?;
    let conflict = match (&column.lookup, &column.mirror) {
        (Some(_), Some(_)) => "has both `lookup` and `mirror`",
        (Some(_), None) if matches!(kind, Type::Json | Type::Float) => "cannot look up a json or float value",
        (None, Some(_)) if kind != Type::Text => "has `mirror`, so its type must be text",
        _ if required && constant.as_ref().is_some_and(Value::is_null) => "is required, but its `value` is empty",
        _ => "",
    };
    if !conflict.is_empty() {
        return Err(name.error(format!("the column `{name}` {conflict}")));
    }
    Ok(Column {
        name: name.get()?,
        kind,
        required,
        constant,
        lookup: column.lookup.as_ref().map(lookup).transpose()?,
        mirror: column.mirror.as_ref().map(|written| mirror(written, around.base_dir)).transpose()?,
        recipe,
    })
}

fn reading(column: &file::Column) -> Result<Reading> {
    let kind = optional(&column.kind)?.unwrap_or_default();
    let only_for = |option: &str, text: Option<&Text>, kinds: &[Type]| match text {
        Some(text) if !kinds.contains(&kind) => Err(text
            .error(format!("`{option}` has no effect on a column of type {kind}"))
            .advise(format!("Remove it, or set the column's `type`, such as {}.", kinds[0]))),
        _ => Ok(()),
    };
    let mark = column.decimal_mark.as_ref().map(|mark| &mark.text);
    only_for("decimal_mark", mark, &[Type::Decimal, Type::Integer, Type::Float])?;
    only_for("format", column.format.as_ref(), &[Type::Timestamp, Type::Date])?;
    only_for("timezone", column.timezone.as_ref(), &[Type::Timestamp, Type::Date])?;
    let format = |text: &Text| TimeFormat::new(&text.get()?).map_err(|reason| text.is_not("a `format`", reason));
    Ok(Reading {
        kind,
        decimal_mark: optional(&column.decimal_mark)?.unwrap_or_default(),
        format: column.format.as_ref().map(format).transpose()?,
        timezone: column.timezone.as_ref().map(time_zone).transpose()?,
    })
}

pub fn time_zone(name: &Text) -> Result<TimeZone> {
    text::time_zone(&name.get()?).map_err(|meant| {
        name.error(format!("unknown time zone `{name}`")).advise(match meant {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None => "Give an IANA name such as Europe/Berlin, or an offset such as \"+09:00\".".into(),
        })
    })
}

fn pattern(text: &Text) -> Result<Regex> {
    Regex::new(&text.get()?).map_err(|error| text.is_not("a regular expression", regex_fault(&error)))
}

/// The cause alone, without the lines that draw its place.
pub fn regex_fault(error: &regex::Error) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// YAML's own numbers have a decimal point, whatever the feed's have.
fn spelling(text: &str) -> CellKind {
    if text.parse::<f64>().is_ok() { CellKind::Json } else { CellKind::Text }
}

/// A value that the spec states for a column.
pub fn literal(text: &Text, reading: &Reading) -> Result<Value<'static>> {
    let written = text.get()?.replace('\0', "");
    if written.is_empty() {
        // Only so can a NOT NULL text column of an app take a blank.
        return Ok(if reading.kind == Type::Text { written.into() } else { Value::Null });
    }
    let kind = spelling(&written);
    reading.read_as(written.into(), kind).map_err(|(reason, _)| text.is_not("a value of the column's type", reason))
}

fn constant(text: &Text, recipe: &Recipe) -> Result<Value<'static>> {
    let written = text.get()?.replace('\0', "");
    let value = recipe.apply(written.as_str().into(), spelling(&written));
    value.map(Value::into_owned).map_err(|(reason, _)| text.is_not("a value of the column's type", reason))
}

fn lookup(lookup: &file::Lookup) -> Result<Lookup> {
    Ok(Lookup {
        table: names::table(&lookup.table)?,
        by: names::identifier(&lookup.by)?,
        missing: optional(&lookup.missing)?.unwrap_or(LookupMissing::Reject),
    })
}

fn mirror(mirror: &file::Mirror, base_dir: &Path) -> Result<Mirror> {
    Ok(Mirror {
        to: match options::store(&mirror.to, base_dir)? {
            Location::Path(folder) => folder.to_string_lossy().into_owned(),
            Location::Url(bucket) => bucket,
        },
        max_size: mirror.max_size.as_ref().map_or(Ok(20_000_000), size)?,
        allow_hosts: mirror.allow_hosts.get()?,
        per_host: optional(&mirror.per_host)?.map_or(256, u32::from),
    })
}

fn size(text: &Text) -> Result<u64> {
    let written = text.get()?.to_lowercase();
    let number = written.trim_end_matches(char::is_alphabetic);
    let unit = match &written[number.len()..] {
        "" | "b" => Some(1_u64),
        "k" | "kb" => Some(1_000),
        "m" | "mb" => Some(1_000_000),
        "g" | "gb" => Some(1_000_000_000),
        "ki" | "kib" => Some(1 << 10),
        "mi" | "mib" => Some(1 << 20),
        "gi" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, number)| (unit as f64 * number) as u64);
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| text.error(format!("`{text}` is not a size, such as 500kB or 20MB")))
}
