//! Values on their way into and out of CEL, and its errors in a reject's words.

use std::borrow::Cow;

use cel::ExecutionError;
use cel::common::types::{CelBool, CelDouble, CelInt, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use serde_json::Value as Json;

use crate::model::{CellKind, Value};

pub fn from_value<'v>(value: &'v Value<'v>) -> Option<CowVal<'v, 'v>> {
    let boxed = |value: cel::Value| Box::<dyn Val>::try_from(value).ok().map(CowVal::Owned);
    Some(match value {
        Value::Null => CowVal::owned(CelNull),
        Value::Text(text) => CowVal::owned(CelString::from(&**text)),
        Value::Integer(number) => CowVal::owned(CelInt::from(*number)),
        Value::Decimal(digits) => CowVal::owned(CelDouble::from(digits.parse::<f64>().ok()?)),
        Value::Float(number) => CowVal::owned(CelDouble::from(*number)),
        Value::Boolean(truth) => CowVal::owned(CelBool::from(*truth)),
        Value::Date(date) => boxed(cel::Value::Timestamp(format!("{date}T00:00:00Z").parse().ok()?))?,
        Value::Timestamp(instant) => boxed(cel::Value::Timestamp(instant.to_string().parse().ok()?))?,
        Value::Json(json) => boxed(from_json(serde_json::from_str(json).ok()?))?,
    })
}

fn from_json(json: Json) -> cel::Value {
    match json {
        Json::Null => cel::Value::Null,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), cel::Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect::<Vec<_>>().into(),
        Json::Object(members) => {
            let members = members.into_iter().map(|(name, item)| (name, from_json(item)));
            members.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

/// The interpreter's result, in the form in which the shortcut gives its own.
pub fn to_value(result: CowVal) -> Result<Value<'static>, String> {
    Ok(match cel::Value::try_from(result.as_ref()).map_err(|error| cause(&error, false))? {
        cel::Value::Null => Value::Null,
        cel::Value::Float(number) => Value::Float(number),
        other => match to_json(&other).ok_or("the result is not text, a number, a time, a list or a map")? {
            Json::String(text) => text.into(),
            other => Value::Json(other.to_string().into()),
        },
    })
}

/// The result as text for the column's further steps.
pub fn to_text(result: Value<'_>, is_float: bool) -> Result<(Cow<'static, str>, CellKind), String> {
    let json = match result {
        Value::Text(text) if text.contains('\0') => return Ok((text.replace('\0', "").into(), CellKind::Text)),
        Value::Text(text) => return Ok((text.into_owned().into(), CellKind::Text)),
        Value::Float(number) if !number.is_finite() => return Err("the result is not a finite number".into()),
        Value::Float(number) if !is_float => without_noise(number).into(),
        Value::Boolean(truth) => if truth { "true" } else { "false" }.into(),
        other => other.to_string().into(),
    };
    Ok((json, CellKind::Json))
}

/// A double holds 15 decimal digits faithfully, so 19.99 * 3 is 59.97 and not 59.96999999999999.
fn without_noise(number: f64) -> String {
    let shortest = number.to_string();
    if shortest.len() <= 15 { shortest } else { format!("{number:.14e}").parse().unwrap_or(number).to_string() }
}

fn to_json(value: &cel::Value) -> Option<Json> {
    Some(match value {
        cel::Value::Null => Json::Null,
        cel::Value::Bool(truth) => (*truth).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Timestamp(instant) => instant.to_rfc3339().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        cel::Value::Map(map) => {
            let members = map.map.iter().map(|(name, item)| Some((name.to_string(), to_json(item)?)));
            // CEL's maps have no order, and the same record must always give the same text.
            members.collect::<Option<std::collections::BTreeMap<_, _>>>()?.into_iter().collect()
        }
        _ => return None,
    })
}

/// Leaves out the values that CEL's own messages quote, so that rejects can be grouped by cause.
pub fn cause(error: &ExecutionError, has_null_input: bool) -> String {
    let cause = match error {
        ExecutionError::FunctionError { function, .. } => format!("{function}() cannot take this value"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
        ExecutionError::Overflow(..) => "a number is out of range".into(),
        ExecutionError::IndexOutOfBounds(_) => "a list has no item at that index".into(),
        ExecutionError::NoSuchKey(_) => "a map lacks that key; test for it with has() or `in`".into(),
        _ if has_null_input => "a column that it reads is NULL; test for that with has(row.name)".into(),
        ExecutionError::NoSuchOverload(overload) => overload.to_string(),
        _ => "its values are not of types that go together".into(),
    };
    format!("the expression failed: {cause}")
}
