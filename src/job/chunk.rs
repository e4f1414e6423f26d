//! A unit's worth of what the reader found changed.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::ledger::{from_json, to_json};
use crate::manifest::{Presence, Standing};
use crate::model::{Batch, Key, Reject};

/// Records of one file that may differ from their rows, and what else the reader settled.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    /// Its place among the attempt's chunks, from 1.
    pub number: u64,
    /// The raw records.
    #[serde(skip)]
    pub batch: Batch,
    /// For each record, whether its key has a row.
    pub before: Vec<Presence>,
    pub vanished: Vec<Vanished>,
    /// Earlier records whose key has come again.
    pub duplicates: Vec<Reject>,
}

/// A key of the manifest that the delivery lacks.
#[derive(Debug, Serialize, Deserialize)]
pub struct Vanished {
    pub key: Key,
    /// Numbered on from the last record.
    pub number: u32,
    pub before: Presence,
    pub after: Standing,
}

impl Chunk {
    /// How many things it holds.
    pub fn size(&self) -> usize {
        self.before.len() + self.vanished.len() + self.duplicates.len()
    }

    /// The form in which it is spooled: the records, then the rest, then the length of that.
    pub fn compress(&self) -> Bytes {
        let mut bytes = lz4_flex::block::compress_prepend_size(self.batch.bytes());
        let rest = to_json(&(&self.batch.file, self));
        bytes.reserve_exact(rest.len() + 4);
        bytes.extend(rest.as_bytes());
        bytes.extend((rest.len() as u32).to_le_bytes());
        bytes.into()
    }

    /// Takes back what [`Chunk::compress`] gave.
    pub fn decompress(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::setup("a chunk in the spool is damaged");
        let (bytes, length) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let start = bytes.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        let (file, chunk): (String, Self) = from_json(&bytes[start..])?;
        let records = lz4_flex::block::decompress_size_prepended(&bytes[..start]).map_err(|_| damaged())?;
        Ok(Self { batch: Batch::from_bytes(file, records), ..chunk })
    }
}
