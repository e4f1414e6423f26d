//! JSON in the form that every database takes. It stays text, so numbers keep every digit.

use super::Reason;

/// MySQL takes no more.
const MAX_DEPTH: usize = 100;

/// Whether a JSON string holds an array or an object, as it does where a vendor encodes twice.
pub(super) fn is_encoded(text: &str) -> bool {
    text.starts_with(['[', '{']) && is_valid(text)
}

fn is_valid(json: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()
}

/// The JSON without white space between tokens and without `\u0000`, or `None` if it has neither.
pub(super) fn compact(json: &str) -> Result<Option<String>, Reason> {
    if !is_valid(json) {
        return Err("expected JSON");
    }
    let bytes = json.as_bytes();
    let escaped_unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut kept, mut kept_until) = (String::new(), 0);
    let (mut at, mut depth, mut in_string) = (0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        let (length, is_dropped) = match byte {
            b'\\' => match escaped_unit(at) {
                Some(0xD800..=0xDBFF) if matches!(escaped_unit(at + 6), Some(0xDC00..=0xDFFF)) => (12, false),
                Some(0xD800..=0xDFFF) => return Err("the JSON holds half of a surrogate pair, which is no character"),
                Some(unit) => (6, unit == 0),
                None => (2, false),
            },
            _ => (1, !in_string && byte.is_ascii_whitespace()),
        };
        match byte {
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == MAX_DEPTH => return Err("the JSON is nested over 100 levels deep"),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
        if is_dropped {
            kept.push_str(&json[kept_until..at]);
            kept_until = at + length;
        }
        at += length;
    }
    Ok((kept_until > 0).then(|| kept + &json[kept_until..]))
}
