//! Guesses a column's type by trying the readers that a run uses.

use std::sync::LazyLock;

use regex::Regex;

use super::Field;
use super::yaml::{Names, SETTLE, Yaml, example, list, quoted};
use crate::model::Type;
use crate::text::{DecimalMark, Reading, TimeFormat};

const PLACEHOLDERS: [&str; 8] = ["-", "--", "n/a", "na", "null", "none", "nil", "\\n"];
const CODE_WORDS: [&str; 15] = [
    "zip", "zipcode", "postal", "postcode", "phone", "tel", "fax", "code", "sku", "gtin", "ean", "upc", "isbn", "mpn",
    "barcode",
];
const AMOUNT_WORDS: [&str; 7] = ["price", "cost", "amount", "total", "weight", "rating", "rate"];

/// A column's options besides `from`, and the reason for them.
struct Guess {
    options: Vec<String>,
    why: String,
}

impl Guess {
    fn new(kind: &str, why: impl Into<String>) -> Self {
        Self { options: Vec::from_iter((kind != "text").then(|| format!("type: {kind}"))), why: why.into() }
    }

    fn with(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }
}

/// Writes the field's column, and gives its name.
pub fn describe(yaml: &mut Yaml, depth: usize, (field, is_key): (&Field, bool), names: &mut Names) -> String {
    let name = names.take(&field.path, "value");
    let Guess { mut options, why } = match guess(field) {
        json if is_key && json.options.iter().any(|option| option == "type: json") => {
            Guess::new("text", "JSON, which in a key stays text")
        }
        guess => guess,
    };
    if name != field.path {
        options.insert(0, format!("from: {}", quoted(&field.path)));
    }
    let options = if options.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", options.join(", ")) };
    yaml.line(depth, format!("{}: {options}", quoted(&name)), why);
    name
}

fn guess(field: &Field) -> Guess {
    if field.is_json {
        return Guess::new("json", "nested, and kept as it is");
    }
    let is_placeholder = |value: &&str| PLACEHOLDERS.iter().any(|word| value.eq_ignore_ascii_case(word));
    let (mut placeholders, values): (Vec<&str>, Vec<&str>) = field.filled().partition(is_placeholder);
    let Some(first) = values.first() else { return Guess::new("text", "the sample has no value to judge by") };
    let typed =
        boolean(field, &values).or_else(|| number(field, &values)).or_else(|| time(&values)).or_else(|| json(&values));
    let Some(guess) = typed else {
        let has_markup = values.iter().any(|value| value.contains("</") || value.contains("<br"));
        let hint = if has_markup { "; `clean: [strip_html]` would drop its markup" } else { "" };
        return Guess::new("text", format!("text, such as {}{hint}", example(first)));
    };
    placeholders.sort_unstable();
    placeholders.dedup();
    if placeholders.is_empty() { guess } else { guess.with(format!("null_if: {}", list(&placeholders))) }
}

fn reads_all(reading: &Reading, values: &[&str]) -> bool {
    values.iter().all(|&value| reading.read(value).is_ok())
}

/// Whether this is a number with either decimal mark, or a date.
pub fn is_number(value: &str) -> bool {
    let comma = Reading { decimal_mark: DecimalMark::Comma, ..Reading::of(Type::Decimal) };
    [Reading::of(Type::Decimal), comma, Reading::of(Type::Date)].iter().any(|reading| reading.read(value).is_ok())
}

fn boolean(field: &Field, values: &[&str]) -> Option<Guess> {
    // A count may happen to be only 0 and 1, and `NO` is also Norway.
    let is_plain = |value: &&str| ["true", "false", "yes"].iter().any(|word| value.eq_ignore_ascii_case(word));
    let has_two_words = values.iter().any(|value| *value != values[0]) && !is_number(values[0]);
    let is_likely = has_two_words || values.iter().any(is_plain) || field.is_named(&["is", "has"]);
    (is_likely && reads_all(&Reading::of(Type::Boolean), values))
        .then(|| Guess::new("boolean", format!("all yes or no, such as {}", example(values[0]))))
}

fn number(field: &Field, values: &[&str]) -> Option<Guess> {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Z]{3} (-?[0-9][0-9.,]*)|(-?[0-9][0-9.,]*) [A-Z]{3})$").expect("the pattern is valid")
    });
    let amounts: Option<Vec<&str>> =
        values.iter().map(|value| Some(AMOUNT.captures(value)?.extract::<1>().1[0])).collect();
    let (shown, numbers) = (example(values[0]), amounts.as_deref().unwrap_or(values));
    let reads = |kind, decimal_mark| reads_all(&Reading { decimal_mark, ..Reading::of(kind) }, numbers);
    let (by_point, by_comma) = (reads(Type::Decimal, DecimalMark::Point), reads(Type::Decimal, DecimalMark::Comma));
    if !by_point && !by_comma {
        return None;
    }
    let is_code = |value: &&&str| match value.as_bytes() {
        [b'0', b'0'..=b'9', ..] => true,
        bytes => bytes.len() >= 12 && bytes[1..].iter().all(u8::is_ascii_digit),
    };
    if let Some(code) = numbers.iter().find(is_code) {
        return Some(Guess::new("text", format!("a code, with a leading zero or many digits: {}", example(code))));
    }
    if field.is_named(&CODE_WORDS) {
        return Some(Guess::new("text", format!("named like a code, so it stays text: {shown}")));
    }
    let with_mark = numbers.iter().find(|number| number.contains(['.', ',']));
    let is_whole = !numbers.iter().any(|number| number.contains('.')) && reads(Type::Integer, DecimalMark::Point);
    let guess = match with_mark {
        Some(number) if by_point && by_comma => Guess::new(
            "decimal",
            format!("{SETTLE} {} is read with a decimal point; for a comma add decimal_mark: \",\"", example(number)),
        ),
        _ if !by_point => Guess::new("decimal", format!("all numbers with a decimal comma, such as {shown}"))
            .with("decimal_mark: \",\""),
        _ if is_whole && amounts.is_none() && !field.is_named(&AMOUNT_WORDS) => {
            Guess::new("integer", format!("all whole numbers, such as {shown}"))
        }
        _ => Guess::new("decimal", format!("all numbers, such as {shown}")),
    };
    Some(if amounts.is_some() { guess.with(r"extract: '-?[\d.,]+'") } else { guess })
}

fn time(values: &[&str]) -> Option<Guess> {
    let has_time = values.iter().any(|value| value.contains(':'));
    let (kind, name) = if has_time { (Type::Timestamp, "timestamp") } else { (Type::Date, "date") };
    let reading = |format: Option<&str>, timezone| Reading {
        format: format.and_then(|format| TimeFormat::new(format).ok()),
        timezone,
        ..Reading::of(kind)
    };
    let fits = |format: Option<&str>| reads_all(&reading(format, Some(jiff::tz::TimeZone::UTC)), values);
    let shown = example(values[0]);
    let mut guess = Guess::new(name, format!("all {name}s, such as {shown}"));
    let mut format = None;
    if !fits(None) {
        let separator = values[0].chars().find(|c| "/.-".contains(*c))?.to_string();
        let clock = ["", " %H:%M", " %H:%M:%S"][values[0].matches(':').count().min(2)];
        let mut fitting = ["%Y", "%y"].into_iter().map(|year| {
            let patterns = [["%d", "%m", year], ["%m", "%d", year]].map(|order| order.join(&separator) + clock);
            patterns.into_iter().filter(|pattern| fits(Some(pattern))).collect::<Vec<_>>()
        });
        // With dots and a short year it is as likely the number of a version.
        let patterns = fitting
            .find(|patterns| !patterns.is_empty())
            .filter(|found| !found[0].contains(".%y") || values[0].len() >= 8)?;
        if let [_, other] = &patterns[..] {
            guess.why = format!("{SETTLE} {shown} is read day first; for month first, the format is \"{other}\"");
        }
        guess = guess.with(format!("format: \"{}\"", patterns[0]));
        format = patterns.into_iter().next();
    }
    if !reads_all(&reading(format.as_deref(), None), values) {
        let zone = "name the vendor's time zone";
        guess.why = match guess.why.starts_with(SETTLE) {
            true => format!("{}; and {zone}", guess.why),
            false => format!("{SETTLE} {shown} has no zone; {zone}"),
        };
        guess = guess.with("timezone: UTC");
    }
    Some(guess)
}

fn json(values: &[&str]) -> Option<Guess> {
    (values.iter().all(|value| value.starts_with(['{', '['])) && reads_all(&Reading::of(Type::Json), values))
        .then(|| Guess::new("json", format!("all JSON, such as {}", example(values[0]))))
}
