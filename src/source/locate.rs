//! From the spec's URLs and globs to a list of files.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use object_store::ObjectMeta;

use super::http::Http;
use super::{Reading, Store};
use crate::error::{Error, Result};
use crate::spec::Location;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell: `*` stays within a folder and passes over hidden files.
const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// One file of the delivery.
#[derive(Clone)]
pub struct File {
    /// Its name for messages. The rest of a URL may hold secrets.
    pub name: String,
    pub size: Option<u64>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    Local(PathBuf),
    Remote(Remote),
}

#[derive(Clone)]
pub enum Remote {
    Http(Http),
    Object(Store, ObjectMeta),
}

/// The files in the order of the spec, those of one glob by name.
pub async fn files(reading: &Reading<'_>) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut client = None;
    for location in &reading.source.urls {
        match location {
            Location::Path(path) => files.extend(local(path)?),
            Location::Url(url) if url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http")) => {
                let http = Http::new(url, &reading.source.headers, &mut client)?;
                files.push(File { name: http.file_name(), size: None, place: Place::Remote(Remote::Http(http)) });
            }
            Location::Url(url) => files.extend(objects(url, reading).await?),
        }
    }
    Ok(files)
}

fn local(path: &Path) -> Result<Vec<File>> {
    let folder = path.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let within = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        return Err(Error::setup(format!("{} is a folder", path.display()))
            .advise(format!("Name its files with a glob, such as {}", path.join("*.csv").display())));
    }
    if !path.exists() && within(path).contains(WILDCARDS) {
        let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(within(path));
        let found = glob::glob_with(&pattern.to_string_lossy(), AS_A_SHELL).map_err(bad_glob)?;
        paths = found.collect::<Result<_, _>>().map_err(|error| Error::setup(error.to_string()))?;
        paths.retain(|path| !path.is_dir());
    }
    if !paths.first().is_some_and(|first| first.exists()) {
        return Err(nothing_at(path.display()));
    }
    let size = |path: &Path| path.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
    Ok(paths
        .into_iter()
        .map(|path| File { name: within(&path), size: size(&path), place: Place::Local(path) })
        .collect())
}

async fn objects(url: &str, reading: &Reading<'_>) -> Result<Vec<File>> {
    let fixed = &url[..url.find(WILDCARDS).unwrap_or(url.len())];
    let (folder, name) = match fixed.rfind('/') {
        Some(slash) if !fixed[..slash].ends_with('/') && slash + 1 < url.len() => (&url[..slash], &url[slash + 1..]),
        _ => return Err(Error::setup("source.url must name a bucket and an object, as in s3://bucket/feed.csv")),
    };
    let store = Store::open(folder, reading.timeout)?;
    let found = if name.contains(WILDCARDS) {
        let pattern = Pattern::new(name).map_err(bad_glob)?;
        let mut listed = reading.patience.retry(async || store.objects("").await).await?;
        listed.retain(|(name, _)| pattern.matches_with(name, AS_A_SHELL));
        listed
    } else {
        let object = reading.patience.retry(async || store.head(name).await).await?;
        object.map(|object| (name.to_owned(), object)).into_iter().collect()
    };
    if found.is_empty() {
        return Err(nothing_at(format_args!("{store}/{}", name.split('?').next().unwrap_or(name))));
    }
    let file = |(name, object): (String, ObjectMeta)| File {
        name,
        size: Some(object.size),
        place: Place::Remote(Remote::Object(store.clone(), object)),
    };
    Ok(found.into_iter().map(file).collect())
}

fn bad_glob(error: glob::PatternError) -> Error {
    Error::setup(format!("source.url is not a valid glob: {}", error.msg))
}

fn nothing_at(place: impl std::fmt::Display) -> Error {
    Error::delivery(format!("no file matches {place}")).advise("Check source.url, and that the feed was delivered.")
}
