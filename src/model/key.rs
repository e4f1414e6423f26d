//! A record's identity.

use std::borrow::Borrow;
use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Row, Type, Value, trim_decimal};

/// The canonical text of the key columns, parted by NUL, which no value holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(String);

impl Key {
    /// The longest key, in bytes. Every database can index one of this size.
    pub const MAX_BYTES: usize = 2000;

    /// The key made of these values.
    pub fn of<'v>(values: impl IntoIterator<Item = &'v Value<'v>>) -> Self {
        let mut key = Self::default();
        key.set(values);
        key
    }

    /// Becomes the key made of these values, in the memory that it has.
    #[inline]
    pub fn set<'v>(&mut self, values: impl IntoIterator<Item = impl Borrow<Value<'v>>>) {
        let text = &mut self.0;
        text.clear();
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                text.push('\0');
            }
            match value.borrow() {
                Value::Text(part) => text.push_str(part),
                Value::Decimal(digits) => text.push_str(trim_decimal(digits)),
                other => write!(text, "{other}").expect("a String takes any text"),
            }
        }
    }

    /// Takes back what [`Key::encoded`] gave.
    pub fn from_encoded(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The stored form.
    pub fn encoded(&self) -> &str {
        &self.0
    }

    /// The values again, or `None` if these are not the types that the key was made of.
    pub fn values(&self, types: impl IntoIterator<Item = Type>) -> Option<Row<'_>> {
        let mut parts = self.0.split('\0');
        types.into_iter().map(|kind| Value::from_canonical(kind, parts.next()?)).collect()
    }

    /// What stands for the key in memory.
    pub fn digest(&self) -> u128 {
        Self::digest_of(&self.0)
    }

    /// The digest of a key in its stored form.
    pub fn digest_of(encoded: &str) -> u128 {
        xxhash_rust::xxh3::xxh3_128(encoded.as_bytes())
    }
}

/// The form for people and for document ids: a single value as it is, several joined by `:`,
/// with `%` and `:` inside them percent-encoded.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.contains('\0') {
            f.write_str(&self.0.replace('%', "%25").replace(':', "%3A").replace('\0', ":"))
        } else {
            f.write_str(&self.0)
        }
    }
}

/// One of `count` fixed parts of the key space, written `I/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Which part, from 0.
    pub index: u32,
    /// How many parts there are.
    pub count: u32,
}

impl Shard {
    /// Every key.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Whether the key with this digest belongs to the shard.
    pub fn holds(self, digest: u128) -> bool {
        self.count == 1 || (digest >> 64) as u64 % u64::from(self.count) == u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }))
            .filter(|shard| shard.index < shard.count)
            .ok_or("expected I/N with I below N, such as 0/4")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composite_keys_are_written_without_ambiguity() {
        let shown = |a: &str, b: &str| Key::of(&[a.into(), b.into()]).to_string();
        assert_eq!(shown("acme", "7"), "acme:7");
        assert_ne!(shown("a:b", "c"), shown("a", "b:c"));
        assert_ne!(shown("a%3Ab", "c"), shown("a:b", "c"));
    }
}
