//! The search index: Elasticsearch or OpenSearch, or an FTS5 table where the database is SQLite.
//!
//! Each feed has one physical index with a random name, behind an alias that feeds may share.
//! Every operation here is safe to repeat. Which index is whose, and what it is owed, is the
//! caller's knowledge.

mod bulk;
mod changes;
mod client;
mod limit;
mod local;
mod mapping;
mod query;
mod refusal;
mod server;

pub use bulk::{Rejected, Written};
pub use changes::Changes;
pub use local::Local;
pub use mapping::{Definition, Field};
pub use server::Server;

use serde_json::value::RawValue;

use crate::config::{Config, random_token};
use crate::db::{Database, Dialect};
use crate::error::{Error, Result};
use crate::spec::Spec;

/// What holds the index.
pub enum Engine<'a> {
    /// Elasticsearch or OpenSearch.
    Server(Box<Server>),
    /// The SQLite database itself.
    Local(Local<'a>),
}

/// A physical index, as it was found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// Its name.
    pub name: String,
    /// The feed that feedmill made it for; `None` if it is somebody else's.
    pub feed: Option<String>,
    /// The id of the last publish that began to write to it. A local index needs none.
    pub stamp: Option<String>,
    /// Whether the alias points at it.
    pub is_aliased: bool,
    /// Whether writes can reach it.
    pub is_writable: bool,
    /// Whether it has the settings for building rather than for serving.
    pub is_tuned: bool,
}

/// A document that a query found.
#[derive(Debug, serde::Deserialize)]
pub struct Hit {
    /// Its id.
    #[serde(rename = "_id")]
    pub id: String,
    /// Its JSON, as it was written; `None` if the mappings turn `_source` off.
    #[serde(rename = "_source")]
    pub document: Option<Box<RawValue>>,
}

/// The best matches of a query.
#[derive(Debug, Default)]
pub struct Hits {
    /// How many documents match.
    pub total: u64,
    /// The best of them, best first.
    pub best: Vec<Hit>,
}

impl<'a> Engine<'a> {
    /// The server that the environment names or, without one, SQLite. Nothing is contacted yet.
    pub fn open(config: &Config, database: &'a Database) -> Result<Self> {
        match &config.search {
            Some(server) => Ok(Self::Server(Box::new(Server::new(server, config.timeout, config.patience)?))),
            None if database.dialect() == Dialect::Sqlite => Ok(Self::Local(Local(database))),
            None => Err(Error::setup("the spec has `search`, and ELASTICSEARCH_URL is not set")
                .advise("Set it, or run with --no-search to load the tables only.")),
        }
    }

    /// A name that no index has had.
    pub fn new_name(&self, alias: &str) -> String {
        match self {
            Self::Server(_) => format!("{alias}-{}", random_token()),
            Self::Local(_) => format!("feedmill_search_{}", random_token()),
        }
    }

    /// The indexes behind the alias, and those of `names` that exist.
    pub async fn inspect(&self, alias: &str, names: &[&str]) -> Result<Vec<Found>> {
        match self {
            Self::Server(server) => server.inspect(alias, names).await,
            Self::Local(local) => local.inspect(alias, names).await,
        }
    }

    /// Makes an empty index that is about to take so many documents.
    pub async fn create(&self, name: &str, definition: &Definition, stamp: &str, documents: u64) -> Result<()> {
        outside("index_create", async {
            match self {
                Self::Server(server) => server.create(name, definition, stamp, documents).await,
                Self::Local(local) => local.create(name, definition).await,
            }
        })
        .await
    }

    /// Marks an index as written to by the publish with this id.
    pub async fn stamp(&self, name: &str, definition: &Definition, stamp: &str) -> Result<()> {
        match self {
            Self::Server(server) => outside("index_stamp", server.stamp(name, definition, stamp)).await,
            Self::Local(_) => Ok(()),
        }
    }

    /// Makes all writes visible and counts the documents; `None` if the index is gone.
    pub async fn count(&self, name: &str) -> Result<Option<u64>> {
        match self {
            Self::Server(server) => server.count(name).await,
            Self::Local(local) => local.count(name).await,
        }
    }

    /// Gives an index the alias and, in the same instant, deletes those that it replaces.
    pub async fn promote(&self, index: &Found, definition: &Definition, replaced: &[&str]) -> Result<()> {
        outside("index_alias", async {
            match self {
                Self::Server(server) => server.promote(index, definition, replaced).await,
                Self::Local(local) => local.promote(&index.name, replaced).await,
            }
        })
        .await
    }

    /// Deletes the index with exactly this name, if it exists.
    pub async fn delete(&self, name: &str) -> Result<()> {
        outside("index_delete", async {
            match self {
                Self::Server(server) => server.delete(name).await,
                Self::Local(local) => local.delete(name).await,
            }
        })
        .await
    }

    /// The documents behind the alias that hold every word; `None` if there is no such alias.
    /// No word has a special meaning.
    pub async fn query(&self, spec: &Spec, alias: &str, words: &[&str], limit: u32) -> Result<Option<Hits>> {
        match self {
            Self::Server(server) => server.query(spec, alias, words, limit).await,
            Self::Local(local) => local.query(alias, words, limit).await,
        }
    }

    /// Hands over every document of an index, a page at a time, in no particular order.
    pub async fn scan(&self, name: &str, visit: impl AsyncFnMut(Vec<Hit>) -> Result<()>) -> Result<()> {
        match self {
            Self::Server(server) => server.scan(name, visit).await,
            Self::Local(local) => local.scan(name, visit).await,
        }
    }
}

/// Makes a write that no transaction covers, between the fault points of `step`.
async fn outside<T>(step: &str, write: impl Future<Output = Result<T>>) -> Result<T> {
    crate::faults::point(step, "before_write");
    let written = write.await?;
    crate::faults::point(step, "after_write");
    Ok(written)
}
