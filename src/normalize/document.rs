//! An entity as the JSON object that is previewed and indexed.

use std::io::Write;

use crate::model::{Entity, Value};
use crate::spec::{Column, Spec};

/// Appends the parent's columns, then `extra`, then an array of objects per child table, on one line.
pub fn write_document(out: &mut Vec<u8>, spec: &Spec, entity: &Entity<'_>, extra: &[(&str, Value<'_>)]) {
    out.push(b'{');
    write_columns(out, &spec.table.columns, &entity.row);
    for (name, value) in extra {
        write_member(out, name, value);
    }
    for (child, rows) in spec.children.iter().zip(&entity.children) {
        write_string(out, &child.table.name.name);
        out.extend_from_slice(b":[");
        for row in rows {
            out.push(b'{');
            write_columns(out, &child.table.columns, row);
            close(out, b"},");
        }
        close(out, b"],");
    }
    close(out, b"}");
}

/// Every member and item is written with a comma after it, which the last one gives back here.
fn close(out: &mut Vec<u8>, end: &[u8]) {
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(end);
}

fn write_columns(out: &mut Vec<u8>, columns: &[Column], row: &[Value<'_>]) {
    for (column, value) in columns.iter().zip(row) {
        write_member(out, &column.name, value);
    }
}

fn write_member(out: &mut Vec<u8>, name: &str, value: &Value<'_>) {
    write_string(out, name);
    out.push(b':');
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Text(text) => write_string(out, text),
        Value::Integer(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Decimal(raw) | Value::Json(raw) => out.extend_from_slice(raw.as_bytes()),
        Value::Float(number) => serde_json::to_writer(&mut *out, number).expect("a Vec takes any bytes"),
        Value::Boolean(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
        Value::Date(_) | Value::Timestamp(_) => write!(out, "\"{value}\"").expect("a Vec takes any bytes"),
    }
    out.push(b',');
}

fn write_string(out: &mut Vec<u8>, text: &str) {
    // Most text needs no escape, and a scan without branches proves that many bytes at a time.
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        serde_json::to_writer(out, text).expect("a Vec takes any bytes");
    } else {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}
