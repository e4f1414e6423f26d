//! The bytes of each file, exactly once and in order, however the connection behaves.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::archive::Archive;
use super::locate::{File, Place, Remote};
use super::{Reading, Upload, from_io, interrupted};
use crate::error::{Error, Kind, Result};
use crate::retry::Patience;

/// The chunks, of some hundred KiB at most, that a download may be ahead of the parser.
const CHUNKS_AHEAD: usize = 16;

/// A server's answer whose body is still to come.
pub struct Download {
    pub size: Option<u64>,
    pub version: Option<String>,
    /// The tag by which the rest of these very bytes can be asked for.
    pub resume_by: Option<String>,
    pub chunks: BoxStream<'static, Result<Bytes>>,
}

/// Opens the files of one delivery in turn.
pub struct Fetcher<'a> {
    reading: &'a Reading<'a>,
    files: &'a [File],
    sizes: Vec<Option<u64>>,
    /// The first file, if asking for its version already started its download.
    started: Option<Download>,
    archive: Option<Archive>,
}

impl<'a> Fetcher<'a> {
    pub fn new(reading: &'a Reading<'a>, files: &'a [File]) -> Self {
        Self { reading, files, sizes: files.iter().map(|file| file.size).collect(), started: None, archive: None }
    }

    /// Whether every file still has the given version.
    pub fn has_versions(&mut self, versions: &[Option<String>]) -> Result<bool> {
        if versions.len() != self.files.len() || versions.contains(&None) {
            return Ok(false);
        }
        for (index, (file, known)) in self.files.iter().zip(versions).enumerate() {
            let is_same = match &file.place {
                Place::Local(_) => false,
                Place::Remote(Remote::Object(store, object)) => store.version(object) == *known,
                Place::Remote(remote) => {
                    let download = self.request(file, remote, known.as_deref())?;
                    let is_same = download.is_none();
                    self.started = download.filter(|_| index == 0);
                    is_same
                }
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn open(&mut self, index: usize) -> Result<Body<'a>> {
        let (reading, file) = (self.reading, &self.files[index]);
        if index == 0 {
            self.archive = reading.block_on(reading.patience.retry(async || Archive::open(reading).await))?;
        }
        let abandon = reading.stop.child_token();
        let (origin, version) = match &file.place {
            Place::Local(path) => {
                let opened = fs::File::open(path);
                let opened =
                    opened.map_err(|error| Error::setup(format!("cannot open {}: {error}", path.display())))?;
                (Origin::Local { stamp: stamp(&opened), file: opened }, None)
            }
            Place::Remote(remote) => {
                let download = match self.started.take() {
                    Some(download) => download,
                    None => self.request(file, remote, None)?.ok_or_else(|| changed(&file.name))?,
                };
                self.sizes[index] = download.size;
                let version = download.version.clone();
                let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
                let pump =
                    Pump { remote: remote.clone(), sender, patience: reading.patience, timeout: reading.timeout };
                reading.runtime.spawn(abandon.clone().run_until_cancelled_owned(pump.run(download)));
                (Origin::Remote { chunks, chunk: Bytes::new(), has_ended: false }, version)
            }
        };
        let total: Option<u64> = self.sizes.iter().copied().sum();
        reading.progress.bytes_total.store(total.unwrap_or(0), Ordering::Relaxed);
        let upload = self.archive.as_ref().map(|archive| archive.upload(&file.name, index, self.files.len()));
        Ok(Body { reading, file, version, abandon, origin, upload: upload.transpose()? })
    }

    /// Keeps the rest of a refused delivery too: it is the one that somebody will want to see.
    pub fn archive_from(&mut self, first: usize) {
        if self.archive.is_some()
            && let Err(error) = (first..self.files.len()).try_for_each(|index| self.open(index)?.close(Ok(())))
        {
            tracing::warn!("the archive lacks a part of this delivery: {error}");
        }
    }

    fn request(&self, file: &File, remote: &Remote, known: Option<&str>) -> Result<Option<Download>> {
        let attempt = async || match remote {
            Remote::Http(http) => http.open(known).await,
            Remote::Object(store, object) => store.download(object, 0).await,
        };
        let Reading { patience, timeout, .. } = *self.reading;
        let attempt = async || within(timeout, attempt()).await.flatten().map_err(|error| error.context(&file.name));
        self.reading.block_on(patience.retry(attempt))
    }
}

/// One file being read.
pub struct Body<'a> {
    pub reading: &'a Reading<'a>,
    pub file: &'a File,
    pub version: Option<String>,
    /// Ends the download, and wakes whichever thread waits for it.
    pub abandon: CancellationToken,
    origin: Origin,
    upload: Option<Upload>,
}

enum Origin {
    Local { file: fs::File, stamp: Option<(u64, SystemTime)> },
    Remote { chunks: mpsc::Receiver<Result<Option<Bytes>>>, chunk: Bytes, has_ended: bool },
}

impl<'a> Body<'a> {
    /// Where the file is on this machine, if it can be opened a second time.
    pub fn path(&self) -> Option<&'a Path> {
        match &self.file.place {
            Place::Local(path) if self.file.size.is_some() => Some(path),
            _ => None,
        }
    }

    pub fn is_archived(&self) -> bool {
        self.upload.is_some()
    }

    /// Ends the file. The verdict on its content stands only if the file held still meanwhile.
    pub fn close(mut self, parsed: Result<()>) -> Result<()> {
        if parsed.as_ref().is_err_and(|error| error.kind != Kind::Delivery) {
            return parsed;
        }
        if self.is_archived() {
            io::copy(&mut self, &mut io::sink()).map_err(|error| from_io(&self.file.name, &error))?;
        }
        if matches!(&self.origin, Origin::Local { file, stamp: before } if stamp(file) != *before) {
            return Err(changed(&self.file.name));
        }
        if let Some(upload) = self.upload.take() {
            self.reading.block_on(upload.finish())?;
        }
        parsed
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.abandon.is_cancelled() {
            return Err(interrupted());
        }
        let name = &self.file.name;
        let count = match &mut self.origin {
            Origin::Local { file, .. } => {
                file.read(buffer).map_err(|error| Error::service(format!("cannot read {name}: {error}")))?
            }
            Origin::Remote { chunks, chunk, has_ended } => {
                while chunk.is_empty() && !*has_ended {
                    match chunks.blocking_recv().ok_or_else(interrupted)?.map_err(|error| error.context(name))? {
                        Some(next) => *chunk = next,
                        None => *has_ended = true,
                    }
                }
                let count = chunk.len().min(buffer.len());
                buffer[..count].copy_from_slice(&chunk.split_to(count));
                count
            }
        };
        self.reading.progress.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        if let Some(upload) = &mut self.upload {
            self.reading.block_on(upload.write(Bytes::copy_from_slice(&buffer[..count])))?;
        }
        Ok(count)
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill(buffer).map_err(io::Error::other)
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        self.abandon.cancel();
        if let Some(upload) = self.upload.take() {
            self.reading.runtime.block_on(upload.abort());
        }
    }
}

/// The task that downloads one file. It sends `None` at the end, so that its death is no end.
struct Pump {
    remote: Remote,
    sender: mpsc::Sender<Result<Option<Bytes>>>,
    patience: Patience,
    timeout: Duration,
}

impl Pump {
    async fn run(self, download: Download) {
        let end = self.send_all(download).await;
        let _ = self.sender.send(end.map(|()| None)).await;
    }

    async fn send_all(&self, mut download: Download) -> Result<()> {
        let size = download.size;
        let (mut offset, mut failed_at) = (0, 0);
        let mut backoff = self.patience.backoff();
        loop {
            let mut failure = match within(self.timeout, download.chunks.try_next()).await.flatten() {
                Ok(Some(chunk)) => {
                    offset += chunk.len() as u64;
                    self.sender.send(Ok(Some(chunk))).await.map_err(|_| interrupted())?;
                    continue;
                }
                Ok(None) if size.is_none_or(|size| offset >= size) => return Ok(()),
                Ok(None) => Error::service("the server ended it early"),
                Err(error) => error,
            }
            .context(format_args!("the download broke off after {offset} bytes"));
            let Some(tag) = download.resume_by.take() else { return Err(failure) };
            if std::mem::replace(&mut failed_at, offset) < offset {
                backoff = self.patience.backoff();
            }
            download = loop {
                backoff.wait(failure.clone()).await?;
                match within(self.timeout, self.resume(offset, &tag)).await.flatten() {
                    Ok(Some(rest)) => break rest,
                    Ok(None) => return Err(failure.context("the file changed, or its server cannot resume")),
                    Err(error) => failure = error,
                }
            };
        }
    }

    async fn resume(&self, offset: u64, tag: &str) -> Result<Option<Download>> {
        match &self.remote {
            Remote::Http(http) => http.resume(offset, tag).await,
            Remote::Object(store, object) => store.download(object, offset).await,
        }
    }
}

/// Awaits a server, but no longer than it may be silent.
pub async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T> {
    let silent = |_| Error::service(format!("timed out: the server was silent for {} s", timeout.as_secs_f32()));
    tokio::time::timeout(timeout, work).await.map_err(silent)
}

/// A tag means something only at its own address, which is hashed since it may hold secrets.
pub fn version(address: &str, tag: &str) -> String {
    format!("{:016x} {tag}", xxhash_rust::xxh3::xxh3_64(address.as_bytes()))
}

fn changed(name: &str) -> Error {
    Error::service(format!("{name} changed while it was being read"))
}

fn stamp(file: &fs::File) -> Option<(u64, SystemTime)> {
    let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((about.len(), about.modified().ok()?))
}
