//! The start of a delivery, unpacked but not decoded or parsed, for drafting a spec.

use std::io::Read;

use super::fetch::Fetcher;
use super::window::Window;
use super::{Reading, decode, format_of, from_io, locate, unpack};
use crate::error::{Error, Result};
use crate::spec::Format;

/// The start of the first file or, of a zip, of its largest member.
#[derive(Default)]
pub struct Sample {
    /// The file's name, followed in a zip by `/` and the member's.
    pub name: String,
    /// The member, if the zip has others too.
    pub member: Option<String>,
    /// The bytes, in the file's encoding.
    pub bytes: Vec<u8>,
    /// Whether they are all that there is.
    pub is_whole: bool,
}

impl Sample {
    /// Takes at most `limit` bytes. Of a zip, the source's `member` must match some file.
    pub fn take(reading: &Reading, limit: usize) -> Result<Self> {
        let files = reading.block_on(locate::files(reading))?;
        let file = files.first().ok_or_else(|| Error::setup("the source has no URL"))?;
        let (mut best, mut texts) = (Self::default(), 0);
        let mut body = Fetcher::new(reading, &files).open(0)?;
        unpack::texts(&mut body, reading.source.member.as_ref(), &mut |name, input, _| {
            let mut bytes = Vec::new();
            input.take(limit as u64).read_to_end(&mut bytes).map_err(|error| from_io(name, &error))?;
            texts += 1;
            if texts == 1 || bytes.len() > best.bytes.len() {
                let is_whole = bytes.len() < limit && files.len() == 1;
                best = Self { name: name.to_owned(), member: None, bytes, is_whole };
            }
            Ok(())
        })?;
        best.member = best.name.get(file.name.len() + 1..).filter(|_| texts > 1).map(str::to_owned);
        Ok(best)
    }

    /// The format that the name gives.
    pub fn named_format(&self) -> Option<Format> {
        format_of(&self.name)
    }

    /// The text as a run would decode it, given `source.encoding`.
    pub fn decode(&self, encoding: Option<&'static encoding_rs::Encoding>, format: Format) -> Result<Vec<u8>> {
        let (mut text, mut bytes) = (Vec::new(), &self.bytes[..]);
        let decoded =
            decode::to_utf8(&mut bytes, encoding, format).and_then(|(mut input, _)| input.read_to_end(&mut text));
        decoded.map_err(|error| from_io(&self.name, &error))?;
        Window::new(&self.name, &mut &text[..]).refuse_unless_data(format)?;
        Ok(text)
    }
}
