//! A unit's worth of what the reader found changed.

use bytes::{Buf, Bytes};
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

    /// The form in which it is spooled.
    pub fn compress(&self) -> Bytes {
        let head = to_json(&(&self.batch.file, self));
        let mut bytes = (head.len() as u32).to_le_bytes().to_vec();
        bytes.extend(head.as_bytes());
        bytes.extend(lz4_flex::block::compress_prepend_size(self.batch.bytes()));
        bytes.into()
    }

    /// Takes back what [`Chunk::compress`] gave.
    pub fn decompress(mut bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::setup("a chunk in the spool is damaged");
        let length = bytes.try_get_u32_le().map_err(|_| damaged())?;
        let (file, chunk): (String, Self) = from_json(bytes.split_off(..length as usize).ok_or_else(damaged)?)?;
        let records = lz4_flex::block::decompress_size_prepended(bytes).map_err(|_| damaged())?;
        Ok(Self { batch: Batch::from_bytes(file, records), ..chunk })
    }
}
