//! Fetches one file and stores it.

use std::time::Duration;

use reqwest::{Client, Response, StatusCode, header};
use tokio::sync::Semaphore;
use url::Url;

use super::address::{PublicOnly, REFUSAL, is_public};
use super::{Failure, Host, MEDIA, Want, host_and_port, media_of, web_url};
use crate::error::{Error, Result, with_causes};
use crate::faults;
use crate::retry::{Patience, asked_for};
use crate::source::Store;
use crate::spec::Mirror;

const MOST_REDIRECTS: usize = 10;
/// Tries in one run at a file that fails, and at one whose server asks for less.
const TRIES: (u32, u32) = (3, 8);
/// A file may take so many time-outs in all, however steadily it drips.
const TIMEOUTS_PER_FILE: u32 = 10;
/// Any number of files may hold this much memory each. Larger ones share [`LARGE_FILES`].
const SMALL_BYTES: u64 = 128 << 10;
/// The least that a bucket takes as one part of a large file.
const PART_BYTES: usize = 5 << 20;
/// The most that an upload holds at once.
const UPLOAD_BYTES: u64 = 20 << 20;
static LARGE_FILES: Semaphore = Semaphore::const_new(64 << 20);

/// What became of a wanted file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was fetched and stored.
    Copied,
    /// The store had it.
    Present,
    /// It could not be fetched.
    Failed(Failure),
}

/// Why one try ended early.
enum Setback {
    Fetch(Failure),
    /// The server asked for less, perhaps saying for how long.
    Throttled(Failure, Option<Duration>),
    Store(Error),
}

/// Copies files for one of the spec's mirrors. It knows nothing of the feed's credentials.
pub struct Copier<'a> {
    mirror: &'a Mirror,
    store: Store,
    /// Connects to public addresses only.
    wary: Client,
    /// For the hosts that the spec allows.
    trusting: Client,
    timeout: Duration,
    patience: Patience,
}

impl<'a> Copier<'a> {
    /// Opens the store.
    pub fn new(mirror: &'a Mirror, timeout: Duration, patience: Patience) -> Result<Self> {
        // A proxy would resolve names out of sight.
        let client =
            || crate::source::http_client().no_proxy().http1_only().connect_timeout(timeout).read_timeout(timeout);
        let unusable = |error| Error::setup(format!("cannot set up HTTPS: {}", with_causes(&error)));
        let wary = client().dns_resolver(PublicOnly.into()).build().map_err(unusable)?;
        let trusting = client().build().map_err(unusable)?;
        Ok(Self { mirror, store: Store::open(&mirror.to, timeout)?, wary, trusting, timeout, patience })
    }

    /// Sees to it that the store has the file. Only a failure of the store is an error.
    pub async fn copy(&self, want: &Want, host: &Host) -> Result<Outcome> {
        if self.patience.retry(async || self.store.has(&want.name).await).await? {
            return Ok(Outcome::Present);
        }
        let (mut fetching, mut storing, mut tries) = (self.patience.backoff(), self.patience.backoff(), 0);
        let mut last = Failure::passing("was not fetched, because its host kept failing");
        while let Some(visit) = host.visit(self.patience.0).await {
            tries += 1;
            let limited = tokio::time::timeout(self.timeout * TIMEOUTS_PER_FILE, self.try_once(want)).await;
            match limited.unwrap_or_else(|_| Err(Setback::Fetch(timed_out()))) {
                Ok(()) => {
                    visit.answered();
                    return Ok(Outcome::Copied);
                }
                Err(Setback::Fetch(failure)) if !failure.may_pass => {
                    visit.answered();
                    return Ok(Outcome::Failed(failure));
                }
                Err(Setback::Fetch(failure)) => {
                    visit.failed(None);
                    if tries >= TRIES.0 || failure == timed_out() {
                        return Ok(Outcome::Failed(failure));
                    }
                    last = failure;
                    tokio::time::sleep(fetching.delay(None)).await;
                }
                Err(Setback::Throttled(failure, asked)) => {
                    visit.failed(Some(fetching.delay(asked)));
                    if tries >= TRIES.1 {
                        return Ok(Outcome::Failed(failure));
                    }
                    last = failure;
                }
                Err(Setback::Store(error)) => storing.wait(error).await?,
            }
        }
        Ok(Outcome::Failed(last))
    }

    async fn try_once(&self, want: &Want) -> Result<(), Setback> {
        let mut response = self.get(&want.url).await.map_err(Setback::Fetch)?;
        let (status, most) = (response.status(), self.mirror.max_size);
        let refusal = format!("could not be fetched: the server answered {status}");
        match status.as_u16() {
            200 | 203 => {}
            429 | 503 => return Err(Setback::Throttled(Failure::passing(refusal), asked_for(response.headers()))),
            202 | 408 | 425 | 500.. => return Err(Setback::Fetch(Failure::passing(refusal))),
            _ => return Err(Setback::Fetch(Failure::lasting(refusal))),
        }

        let told = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], |media| media.as_bytes());
        let told = MEDIA.into_iter().find(|(_, media)| told.starts_with(media.as_bytes()));
        let media = told.or(media_of(&want.name)).map_or("application/octet-stream", |(_, media)| media);
        let mut upload = self.store.upload(&want.name, Some(media), PART_BYTES).map_err(Setback::Store)?;
        let (announced, mut size, mut _room) = (response.content_length(), 0, None);
        let streamed = loop {
            if size.max(announced.unwrap_or_default()) > most {
                break Err(Setback::Fetch(Failure::lasting(format!("is larger than max_size ({most} bytes)"))));
            }
            // Taken once for the whole file, so that no two files wait for each other.
            if size > SMALL_BYTES && _room.is_none() {
                _room = LARGE_FILES.acquire_many(announced.unwrap_or(most).min(UPLOAD_BYTES) as u32).await.ok();
            }
            match response.chunk().await {
                Ok(Some(piece)) => {
                    size += piece.len() as u64;
                    upload.write(piece).await.map_err(Setback::Store)?;
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(Setback::Fetch(failure(error))),
            }
        };
        if streamed.is_err() {
            upload.abort().await;
            return streamed;
        }
        faults::point("file", "before_put");
        upload.finish().await.map_err(Setback::Store)?;
        faults::point("file", "after_put");
        Ok(())
    }

    /// Follows redirects itself, so that every step passes the same checks.
    async fn get(&self, url: &str) -> Result<Response, Failure> {
        let mut url = web_url(Url::parse(url).ok())?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.client_for(&url)?.get(url.clone()).send().await.map_err(failure)?;
            let is_redirect = response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED;
            let Some(target) = response.headers().get(header::LOCATION).filter(|_| is_redirect) else {
                return Ok(response);
            };
            url = web_url(url.join(&String::from_utf8_lossy(target.as_bytes())).ok())
                .map_err(|_| Failure::lasting("redirects to something that is not an http or https URL"))?;
        }
        Err(Failure::lasting(format!("redirects more than {MOST_REDIRECTS} times")))
    }

    fn client_for(&self, url: &Url) -> Result<&Client, Failure> {
        let (host, with_port) = (url.host_str().unwrap_or_default(), host_and_port(url));
        let spellings = [host, host.trim_matches(['[', ']']), &with_port];
        if self.mirror.allow_hosts.iter().any(|allowed| spellings.iter().any(|own| own.eq_ignore_ascii_case(allowed))) {
            return Ok(&self.trusting);
        }
        // An address in the URL never reaches the resolver.
        match spellings[1].parse() {
            Ok(address) if !is_public(address) => Err(Failure::lasting(REFUSAL)),
            _ => Ok(&self.wary),
        }
    }
}

fn failure(error: reqwest::Error) -> Failure {
    if error.is_timeout() {
        return timed_out();
    }
    match with_causes(&error.without_url()) {
        cause if cause.contains(REFUSAL) => Failure::lasting(REFUSAL),
        cause => Failure::passing(format!("could not be fetched: {cause}")),
    }
}

fn timed_out() -> Failure {
    Failure::passing("could not be fetched: it timed out")
}
