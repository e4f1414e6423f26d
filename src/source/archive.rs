//! Keeps each file of a delivery as it was received.

use super::{Reading, Store, Upload};
use crate::error::Result;
use crate::spec::Location;

/// A bucket takes 10,000 parts, so a file may have 100 GB.
const PART_BYTES: usize = 10 << 20;

/// The folder of one delivery.
pub struct Archive {
    store: Store,
    folder: String,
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
        Ok(Some(Self { store, folder }))
    }

    /// Starts file `index` of `count`. A number in front makes a glob give them in their order.
    pub fn upload(&self, name: &str, index: usize, count: usize) -> Result<Upload> {
        let width = count.to_string().len();
        let number = if count > 1 { format!("{:0width$}-", index + 1) } else { String::new() };
        self.store.upload(&format!("{}/{number}{}", self.folder, plain_name(name)), None, PART_BYTES)
    }
}

/// A name that stays in its folder and that a glob neither skips nor reads as a pattern.
fn plain_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}
