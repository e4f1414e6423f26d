//! The feed's YAML, validated once into typed plans.

mod column;
mod expr;
mod file;
mod hash;
mod names;
mod options;
mod paths;
mod plan;
mod recipe;
mod rollup;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;

pub use expr::{Expression, Input};
pub use plan::*;
pub use recipe::{Each, Origin, Recipe};
pub use source::*;

use crate::error::{Error, Result};
use names::Names;
use paths::Paths;
use yaml::optional;

/// Far above any real spec, and far below a feed that was given in its place.
const MAX_BYTES: u64 = 4 << 20;

impl Spec {
    /// Reads and validates a spec. `source` replaces `source.url`, and starts at the working directory.
    pub fn load(path: &Path, source: Option<&str>) -> Result<Self> {
        use std::io::Read;
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| encoding_rs_io::DecodeReaderBytes::new(file).take(MAX_BYTES).read_to_string(&mut text))
            .map_err(|error| Error::setup(format!("cannot read the spec {}: {error}", path.display())))?;
        if text.len() as u64 == MAX_BYTES {
            return Err(Error::setup(format!("{} is over 4 MiB, too large for a spec", path.display()))
                .advise("Give the feed's YAML file; `feedmill init` drafts one from a feed."));
        }
        let base_dir = path.parent().unwrap_or(Path::new(""));
        let source = source.map(options::replacement_url).transpose()?;
        compile(&text, base_dir, source)
            .map_err(|error| Error { message: format!("{}, {}", path.display(), error.message), ..error })
    }

    /// Validates the text of a spec, whose relative paths start at `base_dir`.
    pub fn parse(text: &str, base_dir: &Path, source: Option<&str>) -> Result<Self> {
        compile(text, base_dir, source.map(options::replacement_url).transpose()?)
    }

    /// The JSON Schema of the YAML file, for editors.
    pub fn json_schema() -> serde_json::Value {
        let no_defaults = |schema: &mut schemars::Schema| drop(schema.remove("default"));
        let settings = schemars::generate::SchemaSettings::draft07()
            .with_transform(schemars::transform::RecursiveTransform(no_defaults));
        settings.into_generator().into_root_schema_for::<file::Feed>().to_value()
    }
}

fn compile(text: &str, base_dir: &Path, replacement: Option<Location>) -> Result<Spec> {
    let feed: file::Feed = yaml::read(text.trim_start_matches('\u{feff}'))?;
    let name = names::feed(&feed.name)?;
    let source = options::source(&feed, base_dir, replacement)?;
    let timestamps = optional(&feed.timestamps)?.unwrap_or(false);

    let mut tables = Names::new("table");
    let mut builder =
        table::Builder { paths: Paths::of_record(&source), lists: Vec::new(), source: &source, base_dir, timestamps };
    let table = builder.parent(&feed, &mut tables)?;
    let children = feed.children.0.iter().map(|(name, child)| builder.child(name, child, &table, &mut tables));
    let children = children.collect::<Result<Vec<_>>>()?;
    let filter = feed.filter.as_ref().map(|text| Expression::condition(text, &table.columns, &mut builder.paths));
    let filter = filter.transpose()?;
    let fields = Fields { paths: builder.paths.paths, needed: builder.paths.needed, lists: builder.lists };
    let rollups = feed.rollups.0.iter().map(|(name, rollup)| rollup::compile(name, rollup, &table, &mut tables));

    Ok(Spec {
        name,
        fields,
        filter,
        create: optional(&feed.create)?.unwrap_or(true),
        timestamps,
        guards: options::guards(feed.guards.as_ref())?,
        rollups: rollups.collect::<Result<_>>()?,
        search: feed.search.as_ref().map(|search| options::search(search, &feed, &table, &children)).transpose()?,
        shape: hash::shape(&feed),
        digest: hash::digest(&feed, &source),
        source,
        table,
        children,
    })
}
