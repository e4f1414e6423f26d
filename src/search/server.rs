//! The life of an index on Elasticsearch or OpenSearch.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use elasticsearch::http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::client::Client;
use super::limit::Limiter;
use super::refusal::Refusal;
use super::{Definition, Found, bulk};
use crate::config::SearchServer;
use crate::error::{Error, Kind, Result};
use crate::retry::Patience;

/// What a large index is built with: no searchable segments and no copies until it is whole.
const BUILD_SETTINGS: [(&str, &str); 2] = [("index.refresh_interval", "-1"), ("index.number_of_replicas", "0")];
/// Below this, changing the settings back takes longer than they save.
const LARGE_DOCUMENTS: u64 = 10_000;

/// A search server, and what this process has learned about its limits.
pub struct Server {
    pub(super) client: Client,
    pub(super) patience: Patience,
    pub(super) limiter: Limiter,
    pub(super) most_bytes: AtomicUsize,
}

/// The alias through which an index is written. A server makes any missing index that is written
/// to, and `require_alias` does not stop removals from that; but no index can have capitals.
pub(super) fn write_alias(index: &str) -> String {
    format!("{index}-WRITE")
}

impl Server {
    pub(super) fn new(server: &SearchServer, timeout: Duration, patience: Patience) -> Result<Self> {
        let client = Client::new(server, timeout)?;
        Ok(Self { client, patience, limiter: Limiter::default(), most_bytes: bulk::MOST_BYTES.into() })
    }

    /// Repeats a request while the server fails. A refusal that is `expected` gives `None`.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        expected: fn(&Refusal) -> bool,
    ) -> Result<Option<T>> {
        let body = body.map(|body| bytes::Bytes::from(body.to_string()));
        let attempt = async || match self.client.send(method, path, body.clone()).await? {
            Ok(answer) => Ok(Some(answer)),
            Err(refusal) if expected(&refusal) => Ok(None),
            Err(refusal) => Err(self.client.refused(&refusal)),
        };
        self.patience.retry(attempt).await
    }

    async fn command(&self, method: Method, path: &str, body: Option<Value>, moot: fn(&Refusal) -> bool) -> Result<()> {
        self.call::<Value>(method, path, body, moot).await.map(drop)
    }

    pub(super) async fn inspect(&self, alias: &str, names: &[&str]) -> Result<Vec<Found>> {
        let path = format!(
            "{}?ignore_unavailable=true&filter_path=*.aliases,*.mappings._meta,*.settings.index.refresh_interval",
            [&[alias], names].concat().join(",")
        );
        let indexes: Map<String, Value> = self.call(Method::Get, &path, None, |_| false).await?.unwrap_or_default();
        if indexes.contains_key(alias) {
            return Err(Error::setup(format!("search.index must name an alias, and `{alias}` is an index"))
                .advise("Choose another name, or delete that index if nothing needs it."));
        }
        let found = |(name, index): (String, Value)| {
            let meta = |member: &str| index["mappings"]["_meta"]["feedmill"][member].as_str().map(String::from);
            Found {
                feed: meta("feed"),
                stamp: Some(meta("publish").unwrap_or_default()),
                is_aliased: index["aliases"].get(alias).is_some(),
                is_writable: index["aliases"].get(write_alias(&name)).is_some(),
                is_tuned: index["settings"]["index"]["refresh_interval"] == "-1",
                name,
            }
        };
        Ok(indexes.into_iter().map(found).collect())
    }

    pub(super) async fn create(&self, name: &str, definition: &Definition, stamp: &str, documents: u64) -> Result<()> {
        let mut mappings = definition.mappings.clone();
        mappings.insert("_meta".into(), definition.meta(stamp));
        let put = async |settings: &Map<String, Value>| {
            let body = json!({ "aliases": { write_alias(name): {} }, "settings": settings, "mappings": mappings });
            self.command(Method::Put, name, Some(body), |it| it.is("resource_already_exists_exception")).await
        };
        if documents >= LARGE_DOCUMENTS {
            let mut tuned = definition.settings.clone();
            tuned.extend(BUILD_SETTINGS.map(|(setting, value)| (setting.into(), value.into())));
            match put(&tuned).await {
                // Some managed services keep these settings to themselves.
                Err(error) if error.kind == Kind::Setup => {}
                created => return created,
            }
        }
        put(&definition.settings).await.map_err(|error| match error.advice {
            None if error.kind == Kind::Setup => {
                error.context("cannot make the index").advise("Check search.mappings and search.settings.")
            }
            _ => error,
        })
    }

    pub(super) async fn stamp(&self, name: &str, definition: &Definition, stamp: &str) -> Result<()> {
        let body = json!({ "_meta": definition.meta(stamp) });
        self.command(Method::Put, &format!("{name}/_mapping"), Some(body), Refusal::is_gone).await
    }

    pub(super) async fn count(&self, name: &str) -> Result<Option<u64>> {
        let ask = async |action: &str| {
            self.call::<Value>(Method::Post, &format!("{name}/{action}"), None, Refusal::is_gone).await
        };
        let attempt = async || {
            let Some(refreshed) = ask("_refresh").await? else { return Ok(None) };
            let Some(counted) = ask("_count").await? else { return Ok(None) };
            // A count over some of the shards would look like lost documents.
            let shards = &counted["_shards"];
            if refreshed["_shards"]["failed"].as_u64() > Some(0) || shards["successful"] != shards["total"] {
                return Err(Error::service(format!("some shards of the index {name} are not available")));
            }
            counted["count"].as_u64().map(Some).ok_or_else(|| self.client.garbled())
        };
        self.patience.retry(attempt).await
    }

    pub(super) async fn promote(&self, index: &Found, definition: &Definition, replaced: &[&str]) -> Result<()> {
        let name = &index.name;
        if index.is_tuned {
            // Null brings back the server's default.
            let serving = BUILD_SETTINGS.map(|(setting, _)| (setting.into(), json!(definition.settings.get(setting))));
            let body = Map::from_iter(serving).into();
            self.command(Method::Put, &format!("{name}/_settings"), Some(body), Refusal::is_gone).await?;
            crate::faults::point("index_settings", "after_write");
        }
        let mut actions = vec![json!({ "add": { "index": name, "alias": definition.alias } })];
        actions.extend(replaced.iter().map(|old| json!({ "remove_index": { "index": old } })));
        let moved = self.call::<Value>(Method::Post, "_aliases", Some(json!({ "actions": actions })), Refusal::is_gone);
        // If any of them is gone, as after a lost reply, nothing happens; so the caller must look again.
        moved.await?.map(drop).ok_or_else(|| Error::service("an index vanished while the alias was being moved"))
    }

    pub(super) async fn delete(&self, name: &str) -> Result<()> {
        self.command(Method::Delete, name, None, Refusal::is_gone).await
    }
}
