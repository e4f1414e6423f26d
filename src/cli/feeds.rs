//! Finds feeds in the ledger, for the commands that only look at it.

use std::path::Path;

use crate::db::{Database, Tx};
use crate::error::{Error, Result, nearest};
use crate::ledger::{self, FeedState};
use crate::spec::Spec;

/// Every feed that has had a run.
pub async fn all(tx: &mut Tx<'_>) -> Result<Vec<(String, FeedState)>> {
    if ledger::exists(tx).await? { FeedState::all(tx).await } else { Ok(Vec::new()) }
}

/// The feed with this name. Other commands take a spec, so its path will do too.
pub async fn named(database: &Database, tx: &mut Tx<'_>, name: &str) -> Result<(String, FeedState)> {
    let mut feeds = all(tx).await?;
    let is_spec =
        [".yaml", ".yml"].iter().any(|ending| name.ends_with(ending)) && !feeds.iter().any(|feed| feed.0 == name);
    let name = if is_spec { Spec::load(Path::new(name), None)?.name } else { name.into() };
    if let Some(at) = feeds.iter().position(|feed| feed.0 == name) {
        return Ok(feeds.swap_remove(at));
    }
    let advice = match nearest(&name, feeds.iter().map(|feed| feed.0.as_str())) {
        Some(other) => format!("Did you mean {other}?"),
        None => "`feedmill status` lists the feeds that have had a run; DATABASE_URL says where to look.".into(),
    };
    Err(Error::setup(format!("{} holds no feed named {name}", database.place())).advise(advice))
}
