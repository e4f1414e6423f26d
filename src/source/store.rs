//! A bucket or a folder, behind one small interface.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::buffered::BufWriter;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attribute, ClientOptions, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::io::AsyncWriteExt;

use super::fetch::{Download, version, within};
use crate::error::{Error, Result, with_causes};

/// A part of an upload shows no sign of life until all of it is sent, so it gets this many time-outs.
const TIMEOUTS_PER_PART: u32 = 5;

/// Named files under one prefix. A failure that may pass is [`crate::error::Kind::Service`], and
/// every operation is safe to repeat.
#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    address: Arc<str>,
    timeout: Duration,
}

impl Store {
    /// Opens an `s3`, `gs` or `az` URL with the credentials in the environment, or a folder.
    pub fn open(url: &str, timeout: Duration) -> Result<Self> {
        let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| *scheme != "file") else {
            return Self::folder(url.strip_prefix("file://").unwrap_or(url), timeout);
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if !matches!(scheme, "s3" | "gs" | "az") || bucket.contains(['@', ':']) || rest.contains('?') {
            return Err(Error::setup("a bucket's URL is s3://, gs:// or az:// with a bucket and a path, and no more")
                .advise("Give credentials in the environment."));
        }
        let address = url.trim_end_matches('/');
        let wrong = |error: &dyn std::error::Error| Error::setup(format!("{address}: {}", with_causes(error)));
        // Plain HTTP is used only if the environment names such an endpoint.
        let client = ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_connect_timeout(timeout);
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        macro_rules! build {
            ($builder:ty) => {{
                let builder = <$builder>::from_env().with_url(format!("{scheme}://{bucket}"));
                Arc::new(builder.with_client_options(client).with_retry(retry).build().map_err(|error| wrong(&error))?)
            }};
        }
        let objects: Arc<dyn ObjectStore> = match scheme {
            "s3" => build!(AmazonS3Builder),
            "gs" => build!(GoogleCloudStorageBuilder),
            _ => build!(MicrosoftAzureBuilder),
        };
        let prefix = Path::parse(prefix).map_err(|error| wrong(&error))?;
        Ok(Self { objects, prefix, address: address.into(), timeout })
    }

    fn folder(path: &str, timeout: Duration) -> Result<Self> {
        let wrong = |error: &dyn std::error::Error| Error::setup(format!("cannot use the folder {path}: {error}"));
        std::fs::create_dir_all(path).map_err(|error| wrong(&error))?;
        let objects = LocalFileSystem::new_with_prefix(path).map_err(|error| wrong(&error))?;
        let objects = Arc::new(objects.with_automatic_cleanup(true));
        Ok(Self { objects, prefix: Path::default(), address: path.trim_end_matches('/').into(), timeout })
    }

    /// Writes a file, whole or not at all. A `/` in its name parts folders.
    pub async fn put(&self, name: &str, content: Bytes) -> Result<()> {
        let seconds_to_send = Duration::from_secs(content.len() as u64 >> 20);
        let stored = within(self.timeout + seconds_to_send, self.objects.put(&self.path(name)?, content.into())).await;
        stored.map_err(|error| error.context(self))?.map(drop).map_err(|error| self.failure(&error))
    }

    /// Reads a file, if it exists.
    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let Some(found) = self.request(self.objects.get(&self.path(name)?)).await? else { return Ok(None) };
        self.request(found.bytes()).await
    }

    /// Whether a file exists.
    pub async fn has(&self, name: &str) -> Result<bool> {
        Ok(self.head(name).await?.is_some())
    }

    /// Starts a file that is sent in parts of `part_bytes`, and that a bucket will serve as `media_type`.
    pub fn upload(&self, name: &str, media_type: Option<&'static str>, part_bytes: usize) -> Result<Upload> {
        let writer =
            BufWriter::with_capacity(self.objects.clone(), self.path(name)?, part_bytes).with_max_concurrency(2);
        // A folder has no place for it.
        let media_type =
            media_type.filter(|_| self.address.contains("://")).map(|media| (Attribute::ContentType, media));
        Ok(Upload { store: self.clone(), writer: writer.with_attributes(media_type.into_iter().collect()) })
    }

    /// Removes a file, if it exists.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.request(self.objects.delete(&self.path(name)?)).await.map(drop)
    }

    /// The names that start with `prefix`, sorted, as [`Store::get`] takes them.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let folder = prefix.rsplit_once('/').map_or("", |(folder, _)| folder);
        let names = self.objects(folder).await?.into_iter().map(|(name, _)| name);
        Ok(names.filter(|name| name.starts_with(prefix)).collect())
    }

    /// Everything under a folder, sorted by name.
    pub(super) async fn objects(&self, folder: &str) -> Result<Vec<(String, ObjectMeta)>> {
        let mut listing = self.objects.list(Some(&self.path(folder)?));
        let mut objects = Vec::new();
        while let Some(object) = self.request(listing.try_next()).await?.flatten() {
            let name = object.location.as_ref().strip_prefix(self.prefix.as_ref()).unwrap_or_default();
            objects.push((name.trim_start_matches('/').to_owned(), object));
        }
        objects.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(objects)
    }

    pub(super) async fn head(&self, name: &str) -> Result<Option<ObjectMeta>> {
        self.request(self.objects.head(&self.path(name)?)).await
    }

    pub(super) fn version(&self, object: &ObjectMeta) -> Option<String> {
        let etag = object.e_tag.as_ref().filter(|etag| !etag.starts_with("W/"));
        let tag = etag.or(object.version.as_ref())?;
        Some(version(&format!("{self} {}", object.location), tag.trim_matches('"')))
    }

    /// Streams an object from `offset`. `None` if it is no longer the one that was listed.
    pub(super) async fn download(&self, object: &ObjectMeta, offset: u64) -> Result<Option<Download>> {
        let range = (offset > 0).then_some(GetRange::Offset(offset));
        let options = GetOptions { if_match: object.e_tag.clone(), range, ..GetOptions::default() };
        let found = match self.objects.get_opts(&object.location, options).await {
            Ok(found) => found,
            Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => return Ok(None),
            Err(error) => return Err(self.failure(&error)),
        };
        let store = self.clone();
        Ok(Some(Download {
            size: Some(object.size),
            version: self.version(object),
            resume_by: object.e_tag.clone(),
            chunks: found.into_stream().map_err(move |error| store.failure(&error)).boxed(),
        }))
    }

    fn path(&self, name: &str) -> Result<Path> {
        let name = Path::parse(name).map_err(|error| Error::setup(format!("{self}: {error}")))?;
        Ok(self.prefix.parts().chain(name.parts()).collect())
    }

    /// Awaits a request, for which a missing file is `None`.
    async fn request<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        match within(self.timeout, request).await.map_err(|error| error.context(self))? {
            Ok(answer) => Ok(Some(answer)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// Awaits a step of an upload.
    async fn send(&self, step: impl Future<Output = Result<(), impl std::error::Error>>) -> Result<()> {
        let sent = within(self.timeout * TIMEOUTS_PER_PART, step).await.map_err(|error| error.context(self))?;
        sent.map_err(|error| self.failure(&error))
    }

    /// Goes by the text, since object_store reports most refusals as its generic error.
    fn failure(&self, error: &dyn std::error::Error) -> Error {
        const LASTING: [&str; 6] = [
            "401 Unauthorized",
            "403 Forbidden",
            "404 Not Found",
            "peer certificate",
            "Permission denied",
            "Read-only",
        ];
        let cause = with_causes(error);
        // A URL's query may be a signature, and a server's XML reply may echo a session token.
        let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
        let words = cause.split('<').next().unwrap_or_default().split_whitespace().chain(code);
        let words: Vec<_> = words.filter_map(|word| word.split('?').next()).collect();
        let message = format!("{self}: {}", words.join(" "));
        if LASTING.iter().any(|sign| cause.contains(sign)) {
            Error::setup(message).advise("Check that it exists, and the credentials and their rights.")
        } else {
            Error::service(message)
        }
    }
}

/// A file that is being written, and appears only when it is finished.
pub struct Upload {
    store: Store,
    writer: BufWriter,
}

impl Upload {
    /// Appends to the file.
    pub async fn write(&mut self, piece: Bytes) -> Result<()> {
        self.store.send(self.writer.put(piece)).await
    }

    /// Makes the file appear.
    pub async fn finish(mut self) -> Result<()> {
        self.store.send(self.writer.shutdown()).await
    }

    /// Frees the parts that were sent, if the store answers soon. One that stays behind is never a file.
    pub async fn abort(mut self) {
        within(Duration::from_secs(2), self.writer.abort()).await.ok();
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}
