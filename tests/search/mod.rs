//! The search index, as its readers and its operator see it.

mod every_engine;
mod gateway;
mod opensearch_faults;
mod opensearch_life;
mod opensearch_outages;

use serde_json::Value;

use crate::support::{Bed, Runner};

const SPEC: &str = "\
name: shop
source: { url: feed.csv }
table: products
key: [sku]
columns: { sku: {}, title: {} }
children:
  tags:
    each: { from: tags, split: '|' }
    columns: { tag: { from: . } }
";

/// Writes the spec, with more keys under `search` and at the top.
fn define(bed: &Bed, search: &str, top: &str) {
    bed.write("feed.yaml", format!("{SPEC}{top}\nsearch: {{ index: '${{INDEX}}', {search} }}\n"));
}

/// Delivers lines of `sku,title,tags`, and gives the command that loads them.
fn deliver(bed: &Bed, lines: &[impl AsRef<str>]) -> Runner {
    if !bed.folder().join("feed.yaml").exists() {
        define(bed, "", "");
    }
    let lines: String = lines.iter().map(|line| format!("{}\n", line.as_ref())).collect();
    bed.write("feed.csv", format!("sku,title,tags\n{lines}"));
    bed.run()
}

fn numbered(count: usize, title: &str) -> Vec<String> {
    (0..count).map(|number| format!("k{number},{title},")).collect()
}

/// Each document as `id=title`.
fn titles(bed: &Bed) -> String {
    let shown = |(id, document): (String, Value)| format!("{id}={}", document["title"].as_str().unwrap());
    bed.documents().into_iter().map(shown).collect::<Vec<_>>().join(" ")
}

/// Every physical index, behind the alias or not.
fn indexes(bed: &Bed) -> Vec<String> {
    let is_index = |table: &String| table.starts_with("feedmill_search_") && !table.contains("_words");
    bed.search
        .as_ref()
        .map_or_else(|| bed.db.tables().into_iter().filter(is_index).collect(), |search| search.indexes())
}

#[track_caller]
fn only_index(bed: &Bed) -> String {
    let [name] = indexes(bed).try_into().expect("exactly one index");
    name
}

/// The last run's index rejects, as key, field and reason.
fn index_rejects(bed: &Bed) -> Vec<String> {
    bed.db.rows(
        "SELECT record_key, field, reason FROM feedmill.rejects WHERE stage = 'index' \
         AND run = (SELECT run FROM feedmill.runs ORDER BY seq DESC LIMIT 1) ORDER BY place",
    )
}
