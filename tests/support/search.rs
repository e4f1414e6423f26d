//! An alias on a real search server, queried without any of the product's code.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{DEADLINE, unique_name};

/// An unused alias. The indexes whose names hold it are deleted at the end.
pub struct Search {
    pub url: String,
    pub alias: String,
    client: Client,
}

impl Search {
    pub fn new(url: &str) -> Self {
        let client = Client::builder().no_proxy().timeout(DEADLINE).pool_max_idle_per_host(0).build().unwrap();
        Self { url: url.trim_end_matches('/').into(), alias: unique_name(), client }
    }

    /// Sends a request, in whose path `ALIAS` stands for the alias. A null body is none.
    pub fn try_request(&self, method: Method, path: &str, body: Value) -> reqwest::Result<Value> {
        let request = self.client.request(method, format!("{}/{}", self.url, path.replace("ALIAS", &self.alias)));
        if body.is_null() { request } else { request.json(&body) }.send()?.error_for_status()?.json()
    }

    #[track_caller]
    pub fn request(&self, method: Method, path: &str, body: Value) -> Value {
        self.try_request(method, path, body).unwrap()
    }

    /// Up to 10,000 documents behind the alias, by id. An id that comes twice fails the test.
    #[track_caller]
    pub fn documents(&self) -> BTreeMap<String, Value> {
        self.request(Method::POST, "ALIAS/_refresh", Value::Null);
        let reply = self.request(Method::POST, "ALIAS/_search", json!({ "size": 10_000, "track_total_hits": true }));
        let hits = reply["hits"]["hits"].as_array().unwrap().iter();
        let found: BTreeMap<_, _> =
            hits.map(|hit| (hit["_id"].as_str().unwrap().into(), hit["_source"].clone())).collect();
        assert_eq!(reply["hits"]["total"]["value"], found.len());
        found
    }

    /// Every index that was made for the alias, whether it is behind it or not.
    pub fn indexes(&self) -> Vec<String> {
        self.try_indexes().unwrap()
    }

    fn try_indexes(&self) -> reqwest::Result<Vec<String>> {
        let reply = self.try_request(Method::GET, "*ALIAS*/_alias", Value::Null)?;
        Ok(reply.as_object().unwrap().keys().cloned().collect())
    }
}

impl Drop for Search {
    fn drop(&mut self) {
        // A test may have crashed its own server.
        for index in self.try_indexes().unwrap_or_default() {
            let _ = self.try_request(Method::DELETE, &index, Value::Null);
        }
    }
}
