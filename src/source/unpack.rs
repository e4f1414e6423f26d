//! Undoes gzip, zstd and zip, which are told by their first bytes and never by a name or header.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use glob::{MatchOptions, Pattern};
use tokio_util::sync::CancellationToken;

use super::fetch::Body;
use super::{damaged, from_io};
use crate::error::{Error, Result};

const BLOCK_BYTES: usize = 256 << 10;
const MAX_LAYERS: usize = 3;
/// Past `FREE_BYTES`, a file may unpack to no more than this many times the bytes delivered.
const MAX_RATIO: u64 = 250;
const FREE_BYTES: u64 = 256 << 20;
/// Short lines and records cost far more than their bytes, so each has a limit of its own.
const MAX_LINES_PER_BYTE: u64 = 30;
const FREE_LINES: u64 = 2_000_000;
const MAX_RECORDS_PER_BYTE: u64 = 10;
const FREE_RECORDS: u64 = 200_000;

pub type Input<'a> = &'a mut (dyn Read + Send);
/// Takes a text's name, its bytes, and whether they are being decompressed.
type Consumer<'a> = &'a mut dyn FnMut(&str, Input, bool) -> Result<()>;

/// Hands each text in `body` to `consumer`.
pub fn texts(body: &mut Body, member: Option<&Pattern>, consumer: Consumer) -> Result<()> {
    let (file, delivered) = (body.file, &body.reading.progress.bytes_read);
    let budget =
        Budget { delivered, delivered_before: delivered.load(Ordering::Relaxed), unpacked: 0.into(), lines: 0.into() };
    Unpacker { path: body.path(), member, budget: &budget, consumer }.unpack(&file.name, body, 0)
}

struct Unpacker<'a, 'c> {
    path: Option<&'a Path>,
    member: Option<&'a Pattern>,
    budget: &'a Budget<'a>,
    consumer: Consumer<'c>,
}

impl Unpacker<'_, '_> {
    fn unpack(&mut self, name: &str, input: Input, layers: usize) -> Result<()> {
        if layers > MAX_LAYERS {
            return Err(Error::delivery(format!("{name} is compressed more than {MAX_LAYERS} times over")));
        }
        let failed = |error| from_io(name, &error);
        let (magic, mut input) = peek(input, 6).map_err(failed)?;
        let buffered = |input| BufReader::with_capacity(64 << 10, input);
        match magic[..] {
            [0x1f, 0x8b, ..] => self.inner(name, flate2::bufread::MultiGzDecoder::new(buffered(input)), layers),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                self.inner(name, zstd::Decoder::with_buffer(buffered(input)).map_err(failed)?, layers)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                let file = seekable(name, &mut buffered(input), self.path.filter(|_| layers == 0))?;
                self.unzip(name, file, layers)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A'] => Err(unsupported(name, "compressed with bzip2")),
            [0xfd, b'7', b'z', b'X', b'Z', 0] => Err(unsupported(name, "compressed with xz")),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Err(unsupported(name, "an Excel workbook")),
            _ => (self.consumer)(name, &mut input, layers > 0),
        }
    }

    fn inner(&mut self, name: &str, input: impl Read + Send, layers: usize) -> Result<()> {
        self.unpack(name, &mut Metered { name, input, budget: self.budget }, layers + 1)
    }

    fn unzip(&mut self, name: &str, file: File, layers: usize) -> Result<()> {
        let failed = |error| match error {
            zip::result::ZipError::UnsupportedArchive(_) | zip::result::ZipError::CompressionMethodNotSupported(_) => {
                unsupported(name, &format!("a zip that cannot be read ({error})"))
            }
            _ => damaged(name, &error),
        };
        let mut zip = zip::ZipArchive::new(BufReader::new(file)).map_err(failed)?;
        let names =
            zip.file_names().map(|name| name.map(String::from)).collect::<Result<Vec<_>, _>>().map_err(failed)?;
        for index in choose(name, &names, self.member)? {
            let member = format!("{name}/{}", names[index].replace(char::is_control, ""));
            self.inner(&member, zip.by_index(index).map_err(failed)?, layers)?;
        }
        Ok(())
    }
}

/// A zip's table of contents is at its end, so one that is not a local file is first saved.
fn seekable(name: &str, input: &mut impl Read, path: Option<&Path>) -> Result<File> {
    let saved = match path {
        Some(path) => io::copy(input, &mut io::sink()).and_then(|_| File::open(path)),
        None => tempfile::tempfile().and_then(|mut file| io::copy(input, &mut file).map(|_| file)),
    };
    saved.map_err(|error| match error.raw_os_error() {
        Some(_) => Error::setup(format!("cannot save {name} to unzip it: {error}"))
            .advise("Set TMPDIR to a writable folder with room for it."),
        None => from_io(name, &error),
    })
}

/// The indexes of the members to read, by name.
fn choose(zip: &str, names: &[String], member: Option<&Pattern>) -> Result<Vec<usize>> {
    if names.iter().any(|name| name == "xl/workbook.xml") {
        return Err(unsupported(zip, "an Excel workbook"));
    }
    let is_hidden = |step: &str| (step.starts_with('.') && step != ".") || step == "__MACOSX";
    let is_file = |name: &str| !name.ends_with(['/', '\\']) && !name.split(['/', '\\']).any(is_hidden);
    let mut files: Vec<usize> = (0..names.len()).filter(|&index| is_file(&names[index])).collect();
    files.sort_by_key(|&index| &names[index]);
    let held: Vec<&str> = files.iter().take(10).map(|&index| names[index].as_str()).collect();
    let Some(pattern) = member else {
        return match files.len() {
            0 => Err(Error::delivery(format!("{zip} holds no file"))),
            1 => Ok(files),
            count => Err(Error::delivery(format!("{zip} holds {count} files: {held:?}"))
                .advise("Choose among them with source.member, a name or a glob.")),
        };
    };
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let matches = |name: &str| pattern.matches_with(name, options);
    files.retain(|&index| matches(&names[index]) || names[index].rsplit('/').next().is_some_and(matches));
    if files.is_empty() {
        return Err(Error::delivery(format!("no file in {zip} matches source.member, {pattern}; it holds {held:?}")));
    }
    Ok(files)
}

fn unsupported(name: &str, what: &str) -> Error {
    Error::delivery(format!("{name} is {what}"))
        .advise("Supply CSV, JSON or XML: plain, or as gzip, zstd or a deflated zip with no password.")
}

type Rewound<R> = io::Chain<Cursor<Vec<u8>>, R>;

/// The first bytes of `input`, and all of it to read.
pub fn peek<R: Read>(mut input: R, count: u64) -> io::Result<(Vec<u8>, Rewound<R>)> {
    let mut start = Vec::new();
    input.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

struct Budget<'a> {
    delivered: &'a AtomicU64,
    delivered_before: u64,
    unpacked: AtomicU64,
    lines: AtomicU64,
}

/// Stops a decompression bomb.
struct Metered<'a, R> {
    name: &'a str,
    input: R,
    budget: &'a Budget<'a>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let unpacked = self.budget.unpacked.fetch_add(count as u64, Ordering::Relaxed);
        let delivered = self.budget.delivered.load(Ordering::Relaxed).saturating_sub(self.budget.delivered_before);
        let lines = memchr::memchr_iter(b'\n', &buffer[..count]).count() as u64;
        let lines = self.budget.lines.fetch_add(lines, Ordering::Relaxed);
        if unpacked > FREE_BYTES.max(delivered * MAX_RATIO) || lines > FREE_LINES.max(delivered * MAX_LINES_PER_BYTE) {
            return Err(io::Error::other(bomb(self.name, delivered, format!("{unpacked}, in {lines} lines"))));
        }
        Ok(count)
    }
}

/// Stops a bomb of tiny records. So few bytes cannot even hold their keys, unless those repeat.
pub fn refuse_flood(name: &str, records: u64, delivered: u64) -> Result<()> {
    match records > FREE_RECORDS.max(delivered * MAX_RECORDS_PER_BYTE) {
        true => Err(bomb(name, delivered, format!("{records} records"))),
        false => Ok(()),
    }
}

fn bomb(name: &str, delivered: u64, unpacked: String) -> Error {
    Error::delivery(format!("{name} looks like a decompression bomb: {delivered} bytes gave {unpacked}"))
        .advise("If it is genuine, supply it unpacked.")
}

/// Reads `input` on a thread of its own, a few blocks ahead of `consumer`.
pub fn read_ahead<T>(
    input: Input,
    abandon: &CancellationToken,
    consumer: impl FnOnce(Input) -> Result<T>,
) -> Result<T> {
    let (sender, blocks) = mpsc::sync_channel(4);
    let (recycle, spare) = mpsc::channel::<Vec<u8>>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let mut block = spare.try_recv().unwrap_or_default();
                block.resize(BLOCK_BYTES, 0);
                let filled = fill(input, &mut block).map(|()| block);
                let is_last = filled.as_ref().map_or(true, Vec::is_empty);
                if sender.send(filled).is_err() || is_last {
                    break;
                }
            }
        });
        // On a failure the thread may be waiting for a silent server, and the scope for the thread.
        consumer(&mut Blocks { blocks, recycle, block: Cursor::default() }).inspect_err(|_| abandon.cancel())
    })
}

fn fill(input: Input, block: &mut Vec<u8>) -> io::Result<()> {
    let mut filled = 0;
    while filled < block.len() {
        match input.read(&mut block[filled..])? {
            0 => block.truncate(filled),
            count => filled += count,
        }
    }
    Ok(())
}

struct Blocks {
    blocks: mpsc::Receiver<io::Result<Vec<u8>>>,
    recycle: mpsc::Sender<Vec<u8>>,
    block: Cursor<Vec<u8>>,
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64
            && let Ok(next) = self.blocks.recv()
        {
            let _ = self.recycle.send(std::mem::replace(&mut self.block, Cursor::new(next?)).into_inner());
        }
        self.block.read(buffer)
    }
}
