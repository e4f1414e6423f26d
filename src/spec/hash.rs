//! Hashes of what a spec says, whatever its comments, layout and quoting.

use serde_json::{Value as Json, json};

use super::file::Feed;
use super::{Location, Source};

/// Raise this when the same record and spec start to give another row: every feed then reloads once.
const NORMALIZATION_VERSION: u32 = 1;

/// The filter is part of it because the manifest remembers which records it dropped.
pub fn shape(feed: &Feed) -> u64 {
    let parts = json!({
        "version": NORMALIZATION_VERSION,
        "table": feed.table,
        "key": feed.key,
        "filter": feed.filter,
        "columns": feed.columns,
        "children": feed.children,
        "timestamps": feed.timestamps,
    });
    hash(parts, &["on_missing", "per_host"])
}

pub fn digest(feed: &Feed, source: &Source) -> u64 {
    let files = source.urls.iter().map(|location| match location {
        // The same spec may be mounted at another place in each task.
        Location::Path(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        Location::Url(url) => url::Url::parse(url)
            .map(|url| url[url::Position::BeforeHost..url::Position::AfterPath].to_owned())
            .unwrap_or_default(),
    });
    hash(json!({ "version": NORMALIZATION_VERSION, "feed": feed, "files": files.collect::<Vec<_>>() }), &[])
}

fn hash(mut json: Json, ignored: &[&str]) -> u64 {
    prune(&mut json, ignored);
    json.sort_all_objects();
    xxhash_rust::xxh3::xxh3_64(json.to_string().as_bytes())
}

/// Drops options that are not set, so that a release that adds one leaves hashes as they are.
/// Maps with the user's names are lists of pairs here, so no name is taken for an option.
fn prune(json: &mut Json, ignored: &[&str]) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(|item| prune(item, ignored)),
        Json::Object(options) => options.retain(|name, value| {
            prune(value, ignored);
            !(value.is_null() || value.as_array().is_some_and(Vec::is_empty) || ignored.contains(&name.as_str()))
        }),
        _ => {}
    }
}
