//! YAML values that remember their line and expand `${VAR}`, so that errors can point without leaking.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value as Json;
use serde_saphyr::Spanned;

use crate::error::{Error, Result, nearest};

/// Reads a whole file. Errors start with `line N`, as all errors of this module do.
pub fn read<T: DeserializeOwned>(yaml: &str) -> Result<T> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        null_as_string: true,
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        match error.original_error() {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                at(line, format!("unknown key `{field}`")).advise(suggest(field, expected.iter().copied()))
            }
            serde_saphyr::Error::SerdeMissingField { field, .. } => at(line, format!("`{field}` is missing")),
            other => {
                let message = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let text = yaml.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
                match message.split(" at line ").next().unwrap_or_default() {
                    "expected mapping start" => at(line, "expected a map of options")
                        .advise("Write them as in `{ url: feed.csv }` or `{ type: text }`."),
                    "expected sequence start" => at(line, "expected a list"),
                    cause if text.contains("${") => {
                        at(line, cause).advise("Inside { } or [ ], put \"${NAME}\" in quotes.")
                    }
                    cause => at(line, cause),
                }
            }
        }
    })
}

/// A mistake on a line of the spec.
pub fn at(line: u64, message: impl fmt::Display) -> Error {
    Error::setup(format!("line {line}: {message}"))
}

/// Advice for a name that is none of the candidates.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(name, candidates.iter().copied()) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None if candidates.is_empty() => "There is none to choose from here.".into(),
        None => format!("Choose from `{}`.", candidates.join("`, `")),
    }
}

/// Replaces `${NAME}` and `${NAME:-fallback}` from the environment; `$${` stands for `${`.
/// A refusal names the variable that is not set.
fn expand(written: &str) -> Result<String, String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("the pattern is valid")
    });
    let mut unset = None;
    let text = REFERENCE.replace_all(written, |found: &Captures| {
        let Some(name) = found.get(1).map(|name| name.as_str()) else { return "${".to_owned() };
        match (std::env::var(name), found.get(2)) {
            // A secret that was made from a file often ends in a line break.
            (Ok(value), fallback) if fallback.is_none() || !value.is_empty() => {
                value.trim_end_matches(['\r', '\n']).into()
            }
            (_, Some(fallback)) => fallback.as_str().to_owned(),
            (_, None) => unset.insert(name.to_owned()).clone(),
        }
    });
    unset.map_or_else(|| Ok(text.into_owned()), Err)
}

/// A scalar, spelled exactly as in the file. It displays as written, never expanded.
#[derive(Clone)]
pub struct Text {
    written: String,
    pub line: u64,
}

impl Text {
    /// Another scalar on the same line.
    pub fn with(&self, written: &str) -> Self {
        Self { written: written.to_owned(), line: self.line }
    }

    /// The text with its variables expanded.
    pub fn get(&self) -> Result<String> {
        expand(&self.written).map_err(|name| self.error(format!("the environment variable {name} is not set")))
    }

    /// Whether the text draws on the environment, and so may hold a secret.
    pub fn has_variables(&self) -> bool {
        self.written.contains("${")
    }

    /// A mistake in this value.
    pub fn error(&self, message: impl fmt::Display) -> Error {
        at(self.line, message)
    }

    /// This value is not `what`. The details may quote it, so they are left out if it may be secret.
    pub fn is_not(&self, what: &str, details: impl fmt::Display) -> Error {
        let details = if self.has_variables() { String::new() } else { format!(": {details}") };
        self.error(format!("`{self}` is not {what}{details}"))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Spanned::<String>::deserialize(deserializer)?;
        Ok(Self { written: text.value, line: text.defined.line() })
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        expand(&self.written).ok().serialize(serializer)
    }
}

/// A scalar that stands for a `T`: a word out of a few, a flag or a count.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Setting<T> {
    pub text: Text,
    #[serde(skip)]
    meaning: PhantomData<T>,
}

impl<T: DeserializeOwned> Setting<T> {
    pub fn get(&self) -> Result<T> {
        let word = self.text.get()?;
        let literal = match word.to_lowercase().as_str() {
            "yes" | "on" => "true".to_owned(),
            "no" | "off" => "false".to_owned(),
            other => other.to_owned(),
        };
        serde_json::from_value(Json::String(word.clone())).or_else(|refusal| {
            serde_json::from_str(&literal).map_err(|_| {
                let refusal = refusal.to_string();
                let expected = refusal.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
                let advice = match expected {
                    "a boolean" => "Write true or false.".to_owned(),
                    _ if expected.contains('`') => suggest(&word, expected.split('`').skip(1).step_by(2)),
                    _ => "Write a whole number above 0.".to_owned(),
                };
                self.text.error(format!("`{}` is not allowed here", self.text)).advise(advice)
            })
        })
    }
}

/// The meaning of a setting that may be absent.
pub fn optional<T: DeserializeOwned>(setting: &Option<Setting<T>>) -> Result<Option<T>> {
    setting.as_ref().map(Setting::get).transpose()
}

/// Either one scalar, or a list or map that is a `T`.
#[derive(Serialize)]
#[serde(untagged)]
pub enum ScalarOr<T> {
    Scalar(Text),
    Nested(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ScalarOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Unplaced(value), defined, .. } = Spanned::deserialize(deserializer)?;
        Ok(value.map_or_else(|written| Self::Scalar(Text { written, line: defined.line() }), Self::Nested))
    }
}

/// A [`ScalarOr`] before its line is known.
struct Unplaced<T>(Result<T, String>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unplaced<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Err(String::new())))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Unplaced<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text; put the value in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(Err(text.to_owned())))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(|nested| Self(Ok(nested)))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(|nested| Self(Ok(nested)))
    }
}

/// A list of scalars, whose brackets may be left out around a single one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "ScalarOr<Vec<Text>>")]
pub struct Texts(pub Vec<Text>);

impl From<ScalarOr<Vec<Text>>> for Texts {
    fn from(written: ScalarOr<Vec<Text>>) -> Self {
        match written {
            ScalarOr::Scalar(one) => Self(vec![one]),
            ScalarOr::Nested(many) => Self(many),
        }
    }
}

impl Texts {
    pub fn get(&self) -> Result<Vec<String>> {
        self.0.iter().map(Text::get).collect()
    }

    /// What each of the scalars stands for.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.0.iter().map(|text| Setting { text: text.clone(), meaning: PhantomData }.get()).collect()
    }
}

/// A map whose keys the user chooses, in the file's order.
#[derive(Serialize)]
pub struct Entries<T>(pub Vec<(Text, T)>);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// Free-form YAML under `key`, with the variables in its strings expanded.
pub fn expand_json(key: &Text, json: &Json) -> Result<Json> {
    Ok(match json {
        Json::String(text) => key.with(text).get()?.into(),
        Json::Array(items) => items.iter().map(|item| expand_json(key, item)).collect::<Result<_>>()?,
        Json::Object(map) => {
            map.iter().map(|(name, item)| Ok((name.clone(), expand_json(key, item)?))).collect::<Result<_>>()?
        }
        other => other.clone(),
    })
}

/// Describes a wrapper to editors, inline, by what may be written in its place.
macro_rules! schema {
    ($(<$param:ident>)? for $wrapper:ty, |$generator:pat_param| $schema:tt) => {
        impl$(<$param: JsonSchema>)? JsonSchema for $wrapper {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(for Text, |_| { "type": ["string", "number", "boolean"] });
schema!(for Texts, |g| { "anyOf": [g.subschema_for::<Text>(), g.subschema_for::<Vec<Text>>()] });
schema!(<T> for Setting<T>, |g| { "anyOf": [g.subschema_for::<T>(), { "type": "string", "pattern": "\\$\\{" }] });
schema!(<T> for Entries<T>, |g| { "type": "object", "additionalProperties": g.subschema_for::<T>() });
