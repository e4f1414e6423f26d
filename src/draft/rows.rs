//! Surveys CSV: its separator, quoting and header, and whether adjacent rows form groups.

use std::collections::HashSet;

use csv::StringRecord;

use super::children::Child;
use super::column::is_number;
use super::yaml::{Yaml, example, list, quoted};
use super::{Field, Survey};
use crate::source::{csv_parser, delimiters};
use crate::spec::Format;

const ROWS_TO_JUDGE_BY: usize = 1000;
const MAX_ROWS: usize = 200_000;

pub fn survey(yaml: &mut Yaml, text: &str, format: Format, is_whole: bool) -> Survey {
    let rows = |delimiter, quoting| {
        let rows = csv_parser(delimiter, quoting).from_reader(text.as_bytes()).into_records().flatten();
        rows.filter(|row| !row.as_slice().trim().is_empty())
    };
    let regularity = |delimiter, quoting| usual_width(rows(delimiter, quoting).take(ROWS_TO_JUDGE_BY));
    let delimiter = delimiters(format).into_iter().rev().max_by_key(|&delimiter| regularity(delimiter, true));
    let delimiter = delimiter.unwrap_or(b',');
    yaml.comment(1, format!("Fields are parted by {:?}; a run finds that by itself.", delimiter as char));
    let ((with_quotes, _), (without_quotes, _)) = (regularity(delimiter, true), regularity(delimiter, false));
    let is_half_quoted = |field: &str| field.starts_with('"') && !field.trim_end().ends_with('"');
    let has_plain_quotes = without_quotes >= with_quotes
        && rows(delimiter, false).take(ROWS_TO_JUDGE_BY).any(|row| row.iter().any(is_half_quoted))
        && (without_quotes > with_quotes || delimiter == b'\t');
    if has_plain_quotes {
        yaml.line(1, "quoting: false", "quotes seem to be plain text");
    }

    let (_, width) = regularity(delimiter, !has_plain_quotes);
    let mut rows: Vec<StringRecord> = rows(delimiter, !has_plain_quotes).take(MAX_ROWS).collect();
    let is_whole = is_whole && rows.len() < MAX_ROWS;
    rows.truncate(rows.len().saturating_sub(usize::from(!is_whole)));
    rows.retain(|row| row.len() == width.max(1));
    // A spreadsheet pads its title rows to the full width.
    let filled = |row: &StringRecord| row.iter().filter(|field| !field.trim().is_empty()).count();
    let fullest = rows.iter().take(100).map(filled).max().unwrap_or(0);
    rows.drain(..rows.iter().position(|row| filled(row) * 3 > fullest * 2).unwrap_or(0));

    let has_header = rows.first().is_some_and(|row| is_header(row, rows.get(1)));
    let names: Vec<String> = if has_header {
        rows.remove(0).iter().map(|name| name.trim().to_owned()).collect()
    } else {
        let names: Vec<String> = (1..=width.max(1)).map(|number| format!("field_{number}")).collect();
        yaml.line(1, format!("fields: {}", list(&names)), "the first row seems to be data; name the fields");
        names
    };
    let mut fields = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let values = rows.iter().map(|row| row[index].trim().to_owned()).collect();
        let field = Field { path: name.clone(), values, ..Field::default() };
        if !name.is_empty() && names.iter().filter(|other| *other == name).count() == 1 {
            fields.push(field);
        } else if field.filled().next().is_some() {
            yaml.comment(
                1,
                format!("Column {} is left out: its name, {}, is empty or repeated.", index + 1, example(name)),
            );
        }
    }
    let mut survey = Survey { records: rows.len(), is_whole, fields, children: Vec::new() };
    group(yaml, &mut survey);
    survey
}

/// How many rows have the most common number of fields above one, and that number.
fn usual_width(rows: impl Iterator<Item = StringRecord>) -> (usize, usize) {
    let mut widths: Vec<usize> = rows.map(|row| row.len()).collect();
    let count = widths.len();
    widths.retain(|&width| width > 1);
    widths.sort_unstable();
    let usual = widths.chunk_by(|a, b| a == b).map(|same| (same.len(), same[0])).max();
    usual.filter(|(same, _)| same * 4 > count).unwrap_or_default()
}

/// A header has few numbers, such as years, and those mostly come after the names.
fn is_header(row: &StringRecord, next: Option<&StringRecord>) -> bool {
    let numbers = |row: &StringRecord| row.iter().filter(|field| is_number(field.trim())).count();
    let is_year = |field: &str| field.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let years = row.iter().skip(1).filter(|field| is_year(field)).count();
    let is_a_series_of_years = years > 1 && years == numbers(row);
    numbers(row) == 0 || is_a_series_of_years || next.is_some_and(|next| numbers(row) * 2 < numbers(next))
}

/// Finds the layout of a shop's export: a group's first row is full, and the others add variants.
fn group(yaml: &mut Yaml, survey: &mut Survey) {
    let Some(by) = survey.fields.first().filter(|field| field.filled().count() == survey.records) else { return };
    let starts: Vec<bool> = (0..survey.records).map(|row| row == 0 || by.values[row] != by.values[row - 1]).collect();
    let groups = starts.iter().filter(|&&starts| starts).count();
    let is_of_group =
        |field: &Field| field.values.iter().zip(&starts).all(|(value, &starts)| starts || value.is_empty());
    let is_heading = |field: &&Field| is_of_group(field) && field.filled().count() == groups;
    let is_adjacent = by.filled().collect::<HashSet<_>>().len() == groups;
    if groups == survey.records || !is_adjacent || !survey.fields.iter().any(|field| is_heading(&field)) {
        return;
    }
    let path = by.path.clone();
    yaml.line(1, format!("group_by: {}", quoted(&path)), "adjacent rows share it, and only the first is complete");
    let (mut fields, of_rows): (Vec<_>, Vec<_>) =
        std::mem::take(&mut survey.fields).into_iter().partition(|field| field.path == path || is_of_group(field));
    for field in &mut fields {
        let mut starts = starts.iter();
        field.values.retain(|_| starts.next() == Some(&true));
    }
    let why = "these fields differ within a group; `require` would skip rows that lack one";
    let child = Child { name: "rows".into(), each: "rows: true".into(), why, fields: of_rows };
    survey.children.extend((!child.fields.is_empty()).then_some(child));
    (survey.records, survey.fields) = (groups, fields);
}
