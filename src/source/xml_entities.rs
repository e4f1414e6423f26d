//! XML's references. Nothing is ever loaded, and no entity may refer to another.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::BytesRef;
use regex::Regex;

const MAX_ENTITY_BYTES: usize = 1024;

/// The entities that a document declares as plain text.
#[derive(Default)]
pub struct Entities(HashMap<String, String>);

impl Entities {
    /// Takes the declarations in a DOCTYPE, or says why it is refused.
    pub fn declare(&mut self, doctype: &str) -> Result<(), String> {
        static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"<!ENTITY\s+([^\s%]+)\s+(?:"([^"]*)"|'([^']*)')"#).expect("the pattern is valid")
        });
        for (_, [name, value]) in DECLARATION.captures_iter(doctype).map(|found| found.extract()) {
            let text = quick_xml::escape::unescape(value).ok().filter(|text| text.len() <= MAX_ENTITY_BYTES);
            let refusal = || format!("the entity {name:?} expands to other entities or over {MAX_ENTITY_BYTES} bytes");
            self.0.insert(name.to_owned(), text.ok_or_else(refusal)?.into_owned());
        }
        Ok(())
    }

    /// The text of `&name;`, or `None` for an entity that is unknown or external.
    pub fn resolve<'a>(&'a self, name: &str, character: &'a mut [u8; 4]) -> Option<Cow<'a, str>> {
        if let Some(text) = resolve_xml_entity(name).or_else(|| self.0.get(name).map(String::as_str)) {
            return Some(text.into());
        }
        if let Some(number) = name.strip_prefix('#') {
            let is_nul = number.trim_start_matches('x').parse() == Ok(0_u32);
            let found = if is_nul { Some('\0') } else { BytesRef::new(name).resolve_char_ref().ok()? };
            return Some(Cow::Borrowed(found?.encode_utf8(character)));
        }
        let written = format!("&{name};");
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c)) {
            // A bare ampersand, with a semicolon somewhere after it.
            return Some(written.into());
        }
        // Feeds use HTML's entities without declaring them.
        match html5gum::Tokenizer::new(written.as_str()).next()? {
            Ok(html5gum::Token::String(text)) if !text.ends_with(b";") => {
                String::from_utf8(text.to_vec()).ok().map(Cow::Owned)
            }
            _ => None,
        }
    }

    /// Appends an attribute's value. False if it holds an entity that cannot be resolved.
    pub fn unescape(&self, value: &str, text: &mut Vec<u8>) -> bool {
        let mut parts = value.split('&');
        text.extend_from_slice(parts.next().unwrap_or_default().as_bytes());
        parts.all(|part| {
            let mut character = [0; 4];
            let (resolved, rest) = match part.split_once(';') {
                Some((name, rest)) => (self.resolve(name, &mut character), rest),
                None => (Some("&".into()), part),
            };
            let Some(resolved) = resolved else { return false };
            text.extend_from_slice(resolved.as_bytes());
            text.extend_from_slice(rest.as_bytes());
            text.len() <= super::MAX_RECORD_BYTES
        })
    }
}
