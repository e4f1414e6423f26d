//! Writes the draft: lines with comments, safe scalars, and names that every database takes.

use std::fmt::{Display, Write};

use crate::human::shortened;

/// Starts the comment on something that the sample cannot decide.
pub const SETTLE: &str = "SETTLE:";
/// Leaves room for a number within the 63 bytes that a name may have.
const MAX_NAME_BYTES: usize = 58;

#[derive(Default)]
pub struct Yaml(String);

impl Yaml {
    pub fn line(&mut self, depth: usize, text: impl Display, comment: impl Display) {
        let comment = comment.to_string();
        let gap = if comment.is_empty() { "" } else { "  # " };
        let _ = writeln!(self.0, "{}{text}{gap}{comment}", "  ".repeat(depth));
    }

    pub fn comment(&mut self, depth: usize, text: impl Display) {
        self.line(depth, format_args!("# {text}"), "");
    }

    /// Adds a key with the given lines under it, if there are any.
    pub fn section(&mut self, key: &str, lines: Self) {
        if !lines.0.is_empty() {
            let _ = write!(self.0, "{key}:\n{}", lines.0);
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// A scalar that the spec reads back as exactly this text.
pub fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || "_-./() ".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_plain || text == "." {
        return text.to_owned();
    }
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.replace("${", "$${").chars().map(escaped).collect::<String>())
}

pub fn list(items: &[impl AsRef<str>]) -> String {
    format!("[{}]", items.iter().map(|item| quoted(item.as_ref())).collect::<Vec<_>>().join(", "))
}

/// A short piece of a value, safe inside a comment.
pub fn example(value: &str) -> String {
    format!("\"{}\"", shortened(value.chars().map(|c| if is_unprintable(c) { ' ' } else { c }), 24))
}

/// Whether YAML or a terminal would take the character for something other than text.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A header or path as lower-case words parted by `_`, without namespace prefixes.
pub fn snake_case(path: &str) -> String {
    let is_prefix = |prefix: &str| prefix.chars().all(|c| c.is_ascii_lowercase());
    let steps = path.split('.').map(|step| match step.split_once(':') {
        Some((prefix, local)) if is_prefix(prefix) && local.starts_with(char::is_alphabetic) => local,
        _ => step,
    });
    let (mut name, mut last) = (String::new(), ' ');
    for c in steps.flat_map(|step| step.chars().chain(['.'])) {
        if c.is_alphanumeric() {
            let starts_word = !last.is_alphanumeric() || (last.is_lowercase() && c.is_uppercase());
            name.extend((starts_word && !name.is_empty()).then_some('_'));
            name.extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
        }
        last = c;
    }
    name
}

/// The names given so far.
#[derive(Default)]
pub struct Names(pub Vec<String>);

impl Names {
    /// A new name made from `path`, or from `fallback` if that has no letters.
    pub fn take(&mut self, path: &str, fallback: &str) -> String {
        let stem = Some(snake_case(path)).filter(|stem| !stem.is_empty()).unwrap_or_else(|| fallback.to_owned());
        let stem = &stem[..stem.floor_char_boundary(MAX_NAME_BYTES)];
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let name =
            [stem.to_owned()].into_iter().chain(numbered).find(|name| !self.0.contains(name)).unwrap_or_default();
        self.0.push(name.clone());
        name
    }
}
