//! The steps of `clean`. Each leaves text borrowed if it has nothing to change.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use html5gum::{DefaultEmitter, Token, Tokenizer};
use serde::{Deserialize, Serialize};

/// One way to tidy text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Clean {
    /// Unicode compatibility normalization, which unifies full-width and half-width forms.
    Nfkc,
    /// Turns each run of white space into one space, and drops it at both ends.
    Squish,
    /// Lower case.
    Lower,
    /// Upper case.
    Upper,
    /// Drops tags, scripts and styles, and decodes entities.
    StripHtml,
}

impl Clean {
    /// The tidied text.
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Nfkc => nfkc(text),
            Self::Squish => squish(text),
            Self::Lower => text.to_lowercase().into(),
            Self::Upper => text.to_uppercase().into(),
            Self::StripHtml => strip_html(text),
        }
    }
}

/// Applies a step that returns a part of its input or new text, copying only what it must.
#[inline]
pub fn change<'a>(text: Cow<'a, str>, step: impl for<'t> FnOnce(&'t str) -> Cow<'t, str>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => step(text),
        Cow::Owned(text) => match step(&text) {
            Cow::Borrowed(part) if part.len() == text.len() => text.into(),
            changed => changed.into_owned().into(),
        },
    }
}

/// The text without Unicode white space at its ends.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}

/// The text in Unicode normalization form KC.
pub fn nfkc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { icu_normalizer::ComposingNormalizerBorrowed::new_nfkc().normalize(text) }
}

fn squish(text: &str) -> Cow<'_, str> {
    let text = trim(text);
    // These bytes start all white space but the space itself. Without branches, the scan is vectorized.
    let may_be_space = |byte: u8| (byte < b' ') | (byte == 0xC2) | (0xE1..=0xE3).contains(&byte);
    let bytes = text.as_bytes();
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
    if !pairs.fold(false, |found, (&a, &b)| found | may_be_space(a) | ((a == b' ') & (b == b' '))) {
        return text.into();
    }
    let mut squished = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        squished.push_str(word);
        squished.push(' ');
    }
    squished.pop();
    squished.into()
}

/// Tags that part the words around them, unlike `b` or `span`.
static BLOCKS: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
    let names = "address article aside blockquote br caption dd div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 \
                 header hr li main nav ol option p pre section table td th title tr ul";
    names.split(' ').map(str::as_bytes).collect()
});

fn strip_html(html: &str) -> Cow<'_, str> {
    if memchr::memchr2(b'<', b'&', html.as_bytes()).is_none() {
        return html.into();
    }
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut text = String::with_capacity(html.len());
    let (mut is_hidden, mut owes_space) = (false, false);
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        let (name, opens) = match token {
            Token::StartTag(tag) => (tag.name, true),
            Token::EndTag(tag) => (tag.name, false),
            Token::String(run) if !is_hidden => {
                let run = String::from_utf8_lossy(&run);
                let is_parted = text.ends_with(char::is_whitespace) || run.starts_with(char::is_whitespace);
                text.extend((std::mem::take(&mut owes_space) && !is_parted).then_some(' '));
                text.push_str(&run);
                continue;
            }
            _ => continue,
        };
        is_hidden = opens && matches!(name.as_slice(), b"script" | b"style");
        owes_space |= BLOCKS.contains(name.as_slice());
    }
    change(text.into(), |text| text.trim().into())
}
