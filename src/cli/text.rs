//! Text for a terminal or a spreadsheet: a vendor's codes stay text, and Japanese is two columns wide.
//!
//! Colour comes from `console::style`, which honours `NO_COLOR` and is off in a pipe.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would obey the character rather than show it. The ranges reverse the text's direction.
fn is_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_commands(text: &str, spell: impl Fn(char, &mut String) -> std::fmt::Result) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        if is_command(character) {
            spell(character, &mut shown).expect("a string takes any text");
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// `text` on one line, with control codes spelled out, such as `\n` and `\u{1b}`.
pub fn safe(text: &str) -> Cow<'_, str> {
    replace_commands(text, |character, shown| write!(shown, "{}", character.escape_default()))
}

/// The same JSON value, with the control codes escaped that JSON allows in a string but a terminal obeys.
pub fn safe_json(json: &str) -> Cow<'_, str> {
    replace_commands(json, |character, shown| match character {
        '\n' | '\r' | '\t' => shown.write_char(character),
        _ => write!(shown, "\\u{:04x}", u32::from(character)),
    })
}

/// `text` for a CSV cell, with an apostrophe before what a spreadsheet would run as a formula.
///
/// Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, quoted or not.
pub fn spreadsheet(text: &str) -> String {
    let disarm = |part: &str| {
        let start = part.trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    safe(text).split(';').map(disarm).collect::<Vec<_>>().join(";")
}

/// The columns of the terminal on standard output, if there is one.
pub fn terminal_width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// The length in bytes of the longest start of `text` that fits `columns`.
fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let overflows = |&(_, character): &(usize, char)| {
        used += character.width().unwrap_or(0);
        used > columns
    };
    text.char_indices().find(overflows).map_or(text.len(), |(offset, _)| offset)
}

/// `text`, cut to `columns` with an ellipsis if it is wider.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    format!("{}…", &text[..fitting(text, columns.saturating_sub(1))]).into()
}

/// `text` made safe, in lines of at most `columns` that start with `indent`. Its own line breaks are kept.
pub fn wrap(text: &str, indent: &str, columns: usize) -> String {
    let room = columns.saturating_sub(indent.width()).max(20);
    let mut lines = Vec::new();
    for paragraph in text.lines().map(safe) {
        let mut rest = &*paragraph;
        loop {
            let mut end = fitting(rest, room);
            if end < rest.len() && !rest[end..].starts_with(' ') {
                end = rest[..end].rfind(' ').filter(|space| *space > 0).unwrap_or(end);
            }
            lines.push(format!("{indent}{}", &rest[..end]));
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    lines.join("\n")
}

/// `text` made safe and wrapped for standard output. In a pipe, lines are as long as they come.
pub fn fit(text: &str) -> String {
    labelled("", text)
}

/// The same behind a label, below which later lines are indented.
pub fn labelled(label: &str, text: &str) -> String {
    let wrapped = wrap(text, &" ".repeat(label.width()), terminal_width().unwrap_or(usize::MAX));
    format!("{label}{}", wrapped.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_stay_text() {
        assert_eq!(safe("a\x1b[2J\u{9b}\u{202e}\n東京"), r"a\u{1b}[2J\u{9b}\u{202e}\n東京");
    }

    #[test]
    fn safe_json_keeps_the_value() {
        let value = serde_json::json!({ "title": "\x1b\u{7f}\u{9b}\u{202e}東京" });
        let json = safe_json(&format!("{value:#}")).into_owned();
        assert!(!json.replace('\n', "").contains(is_command));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), value);
    }

    #[test]
    fn formulas_stay_text() {
        let cells = ["=1+1", " @SUM(A1)", "\t=1", "＝1", "a;-1", "a=b"].map(spreadsheet);
        assert_eq!(cells, ["'=1+1", "' @SUM(A1)", "\\t=1", "'＝1", "a;'-1", "a=b"]);
    }

    #[test]
    fn japanese_counts_double() {
        assert_eq!(clip("東京都千代田区", 8), "東京都…");
        assert_eq!(wrap(&"東".repeat(15), " ", 22), format!(" {}\n {}", "東".repeat(10), "東".repeat(5)));
    }

    #[test]
    fn lines_break_between_words() {
        assert_eq!(wrap("the delivery has no column price", "  ", 22), "  the delivery has no\n  column price");
    }
}
