//! Reading documents back from Elasticsearch or OpenSearch.

use elasticsearch::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::{Hit, Hits, Server};
use crate::error::{Error, Kind, Result};
use crate::model::Type;
use crate::spec::{Spec, Table};

const SCAN_PAGE: u32 = 2000;
const SCAN_KEPT_FOR: &str = "10m";

#[derive(Deserialize)]
struct Page {
    #[serde(rename = "_scroll_id")]
    cursor: Option<String>,
    hits: PageHits,
}

#[derive(Deserialize)]
struct PageHits {
    total: Total,
    #[serde(default)]
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Total {
    value: u64,
}

const PAGE_PARTS: &str = "filter_path=_scroll_id,hits.total,hits.hits._id,hits.hits._source";

impl Server {
    pub(super) async fn query(&self, spec: &Spec, alias: &str, words: &[&str], limit: u32) -> Result<Option<Hits>> {
        let fields = searched_fields(spec);
        // As a phrase, since Japanese is indexed a character at a time; leniently, since a key may be a number.
        let holding = |text: &str| json!({ "multi_match": { "query": text, "type": "phrase", "fields": fields, "lenient": true } });
        // A keyword field matches only whole, and words in their order rank higher.
        let mut ways = vec![holding(&words.join(" "))];
        // Punctuation by itself is in no index.
        let each: Vec<_> = words.iter().filter(|it| it.contains(char::is_alphanumeric)).map(|it| holding(it)).collect();
        if !each.is_empty() {
            ways.push(json!({ "bool": { "must": each } }));
        }
        let query = json!({ "bool": { "should": ways } });
        let body = json!({ "query": query, "size": limit, "track_total_hits": true });
        let path = format!("{alias}/_search?allow_partial_search_results=false&{PAGE_PARTS}");
        let page = self.call::<Page>(Method::Post, &path, Some(body), Refusal::is_gone).await?;
        Ok(page.map(|page| Hits { total: page.hits.total.value, best: page.hits.hits }))
    }

    pub(super) async fn scan(&self, name: &str, mut visit: impl AsyncFnMut(Vec<Hit>) -> Result<()>) -> Result<()> {
        let path = format!("{name}/_search?scroll={SCAN_KEPT_FOR}&allow_partial_search_results=false&{PAGE_PARTS}");
        let body = json!({ "size": SCAN_PAGE, "sort": ["_doc"] });
        let Some(mut page) = self.call::<Page>(Method::Post, &path, Some(body), Refusal::is_gone).await? else {
            return Ok(());
        };
        let (total, mut seen) = (page.hits.total.value, 0);
        let path = format!("_search/scroll?scroll={SCAN_KEPT_FOR}&{PAGE_PARTS}");
        while !page.hits.hits.is_empty() {
            seen += page.hits.hits.len() as u64;
            let next = self.call(Method::Post, &path, Some(json!({ "scroll_id": page.cursor })), |it| it.status == 404);
            let (next, ()) = tokio::try_join!(biased; next, visit(std::mem::take(&mut page.hits.hits)))?;
            page = next.unwrap_or(page);
        }
        // The server drops the cursor by itself in the end, so a failure here costs nothing.
        let cursor = json!({ "scroll_id": page.cursor }).to_string();
        self.client.send::<Value>(Method::Delete, "_search/scroll", Some(cursor.into())).await.ok();
        if seen == total {
            return Ok(());
        }
        // A cursor moves on even if its reply is lost.
        Err(Error::new(Kind::Outage, format!("reading the index {name} gave {seen} of its {total} documents"))
            .advise("The search server was disturbed; try again."))
    }
}

/// The text columns and the keys.
fn searched_fields(spec: &Spec) -> Vec<String> {
    let of = |table: &Table, prefix: &str| -> Vec<String> {
        let columns = table.columns.iter().enumerate();
        let searched = columns.filter(|(index, column)| column.kind == Type::Text || table.key.contains(index));
        searched.map(|(_, column)| format!("{prefix}{}", column.name)).collect()
    };
    let children = spec.children.iter().flat_map(|child| of(&child.table, &format!("{}.", child.table.name.name)));
    let included = spec.search.iter().flat_map(|search| search.include.clone());
    of(&spec.table, "").into_iter().chain(children).chain(included).collect()
}
