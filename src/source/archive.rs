//! Keeps each file of a delivery as it was received.

use std::time::Duration;

use bytes::Bytes;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::fetch::within;
use super::{Reading, Store};
use crate::error::Result;
use crate::spec::Location;

/// The folder of one delivery.
pub struct Archive {
    store: Store,
    folder: String,
    timeout: Duration,
}

/// One file on its way to the archive.
pub struct Upload {
    store: Store,
    writer: BufWriter,
    timeout: Duration,
}

impl Archive {
    /// Opens the folder, if this reading keeps its delivery, and clears what an earlier try left.
    pub async fn open(reading: &Reading<'_>) -> Result<Option<Self>> {
        let (Some(location), Some(folder)) = (&reading.source.archive, reading.archive_as) else { return Ok(None) };
        let store = match location {
            Location::Path(path) => Store::open(&path.to_string_lossy(), reading.timeout),
            Location::Url(url) => Store::open(url, reading.timeout),
        }?;
        let folder = folder.split('/').map(plain_name).collect::<Vec<_>>().join("/");
        for name in store.list(&format!("{folder}/")).await? {
            store.delete(&name).await?;
        }
        tracing::info!("keeping the delivery; --source '{store}/{folder}/*' replays it");
        // A part of an upload is 10 MiB, and shows no sign of life until all of it is sent.
        Ok(Some(Self { store, folder, timeout: reading.timeout * 5 }))
    }

    /// Starts file `index` of `count`. A number in front makes a glob give them in their order.
    pub fn upload(&self, name: &str, index: usize, count: usize) -> Result<Upload> {
        let width = count.to_string().len();
        let number = if count > 1 { format!("{:0width$}-", index + 1) } else { String::new() };
        let writer = self.store.writer(&format!("{}/{number}{}", self.folder, plain_name(name)))?;
        Ok(Upload { store: self.store.clone(), writer, timeout: self.timeout })
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = within(self.timeout, self.writer.put(Bytes::copy_from_slice(bytes))).await;
        written.map_err(|error| error.context(&self.store))?.map_err(|error| self.store.failure(&error))
    }

    pub async fn finish(mut self) -> Result<()> {
        let written = within(self.timeout, self.writer.shutdown()).await;
        written.map_err(|error| error.context(&self.store))?.map_err(|error| self.store.failure(&error))
    }

    /// Discards the parts sent so far, as far as the store answers soon.
    pub async fn abort(mut self) {
        let _ = within(Duration::from_secs(2), self.writer.abort()).await;
    }
}

/// A name that stays in its folder and that a glob neither skips nor reads as a pattern.
fn plain_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}
