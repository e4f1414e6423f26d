//! What an index is made from: mappings derived from the types, under the spec's overrides.

use serde_json::{Map, Value, json};

use crate::model::Type;
use crate::spec::Search;

/// The server must remember a removal for longer than a frozen task can live, or that task's late
/// write would bring the document back. A Cloud Run task lives a week at most.
const GC_DELETES: &str = "8d";

/// All that goes into making a feed's index.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The feed's name.
    pub feed: String,
    /// The alias that readers query.
    pub alias: String,
    /// A hash that changes when an index made from an earlier definition will no longer do.
    pub digest: u64,
    pub(super) mappings: Map<String, Value>,
    /// Under their full, dotted names.
    pub(super) settings: Map<String, Value>,
}

/// A member of a document.
#[derive(Clone, Debug)]
pub enum Field<'a> {
    /// A column that identifies the row, so its text is matched whole.
    Key(&'a str, Type),
    /// Any other column.
    Column(&'a str, Type),
    /// A child table's rows.
    Rows(&'a str, Vec<Field<'a>>),
}

impl Definition {
    /// The definition for documents with these fields.
    pub fn new(feed: &str, search: &Search, fields: &[Field<'_>]) -> Self {
        // Keys that a feed supplies inside a value must never become fields.
        let mut mappings = Map::from_iter([("dynamic".into(), false.into()), ("properties".into(), derive(fields))]);
        overlay(&mut mappings, &search.mappings);
        let mut settings = Map::from_iter([("index.gc_deletes".into(), GC_DELETES.into())]);
        flatten("", &search.settings, &mut settings);
        // Overrides can hide a change of the columns, which the documents still show.
        let mut all = json!([search.index, search.id, derive(fields), mappings, settings]);
        all.sort_all_objects();
        let digest = xxhash_rust::xxh3::xxh3_64(all.to_string().as_bytes());
        Self { feed: feed.into(), alias: search.index.clone(), digest, mappings, settings }
    }

    /// The mappings' `_meta`: the spec's own, and whose index this is.
    pub(super) fn meta(&self, stamp: &str) -> Value {
        let mut meta = self.mappings.get("_meta").and_then(Value::as_object).cloned().unwrap_or_default();
        meta.insert("feedmill".into(), json!({ "feed": self.feed, "publish": stamp }));
        meta.into()
    }
}

fn derive(fields: &[Field<'_>]) -> Value {
    let mapping = |field: &Field<'_>| match *field {
        Field::Rows(name, ref fields) => (name.to_owned(), json!({ "properties": derive(fields) })),
        Field::Key(name, Type::Text) => (name.to_owned(), json!({ "type": "keyword" })),
        Field::Key(name, kind) | Field::Column(name, kind) => (name.to_owned(), of_type(kind)),
    };
    fields.iter().map(mapping).collect::<Map<_, _>>().into()
}

fn of_type(kind: Type) -> Value {
    match kind {
        Type::Text => json!({ "type": "text", "fields": { "keyword": { "type": "keyword", "ignore_above": 256 } } }),
        Type::Integer => json!({ "type": "long" }),
        Type::Decimal | Type::Float => json!({ "type": "double" }),
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Date | Type::Timestamp => json!({ "type": "date" }),
        Type::Json => json!({ "type": "object", "enabled": false }),
    }
}

/// Lays options over a mapping, and goes on through its `properties`.
fn overlay(mapping: &mut Map<String, Value>, options: &Map<String, Value>) {
    for (option, value) in options {
        match (mapping.get_mut(option), value) {
            (Some(Value::Object(fields)), Value::Object(overrides)) if option == "properties" => {
                overrides
                    .iter()
                    .for_each(|(name, options)| overlay_field(fields.entry(name).or_insert(Value::Null), options));
            }
            _ => drop(mapping.insert(option.clone(), value.clone())),
        }
    }
}

/// Options that say what a field is replace the derived ones, though a child keeps its columns.
fn overlay_field(field: &mut Value, options: &Value) {
    let (Value::Object(derived), Value::Object(own)) = (&mut *field, options) else { return field.clone_from(options) };
    let is_object = own.get("type").is_none_or(|kind| kind == "object" || kind == "nested");
    if own.contains_key("type") || own.contains_key("properties") {
        derived.retain(|option, _| option == "properties" && is_object);
    }
    if options["enabled"] == false && is_object {
        derived.clear();
    }
    overlay(derived, own);
}

fn flatten(prefix: &str, nested: &Map<String, Value>, flat: &mut Map<String, Value>) {
    for (name, value) in nested {
        let name = format!("{prefix}{name}");
        match value {
            Value::Object(inner) => flatten(&format!("{name}."), inner, flat),
            _ => drop(flat.insert(format!("index.{}", name.strip_prefix("index.").unwrap_or(&name)), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn define(mappings: Value, settings: Value) -> Definition {
        let object = |value: Value| serde_json::from_value(value).unwrap();
        let (mappings, settings) = (object(mappings), object(settings));
        let search = Search { index: "shop".into(), id: None, include: Vec::new(), mappings, settings };
        let fields = [
            Field::Key("sku", Type::Text),
            Field::Column("title", Type::Text),
            Field::Column("brand", Type::Text),
            Field::Column("extra", Type::Json),
            Field::Rows("sizes", vec![Field::Column("stock", Type::Integer), Field::Column("price", Type::Decimal)]),
        ];
        Definition::new("acme", &search, &fields)
    }

    #[test]
    fn a_type_replaces_a_field_and_other_options_add_to_it() {
        let overrides = json!({ "properties": {
            "title": { "analyzer": "cjk" },
            "brand": { "type": "keyword" },
            "extra": { "properties": { "ean": { "type": "keyword" } } },
            "sizes": { "type": "nested", "properties": { "stock": { "type": "short" } } },
        } });
        let expected = json!({ "dynamic": false, "properties": {
            "sku": { "type": "keyword" },
            "title": { "type": "text", "fields": of_type(Type::Text)["fields"], "analyzer": "cjk" },
            "brand": { "type": "keyword" },
            "extra": { "properties": { "ean": { "type": "keyword" } } },
            "sizes": { "type": "nested", "properties": { "stock": { "type": "short" }, "price": { "type": "double" } } },
        } });
        assert_eq!(Value::from(define(overrides, json!({})).mappings), expected);
    }

    #[test]
    fn a_setting_means_the_same_however_it_is_spelled() {
        let digest = |settings| define(json!({}), settings).digest;
        let nested = digest(json!({ "index": { "number_of_shards": 2, "gc_deletes": "9d" } }));
        assert_eq!(nested, digest(json!({ "gc_deletes": "9d", "index.number_of_shards": 2 })));
        assert_ne!(nested, digest(json!({})));
    }
}
