//! The one retry policy: jittered exponential backoff, up to a deadline.

use std::time::{Duration, Instant, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::error::{Error, Kind, Result};

/// Slow failures, such as time-outs, get this many tries even past the deadline.
const LEAST_TRIES: u32 = 3;

/// How long a service may keep failing before the task gives up.
#[derive(Clone, Copy, Debug)]
pub struct Patience(pub Duration);

impl Patience {
    /// Repeats `attempt` while a service fails. The caller vouches that repeating it is safe.
    pub async fn retry<T>(self, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Err(error) => backoff.wait(error).await?,
                done => return done,
            }
        }
    }

    /// The same policy for a loop that carries state between its tries.
    pub fn backoff(self) -> Backoff {
        let longest = (self.0 / 12).min(Duration::from_secs(5));
        let delays = ExponentialBuilder::new()
            .with_min_delay(longest.min(Duration::from_millis(50)))
            .with_max_delay(longest)
            .with_jitter()
            .without_max_times()
            .build();
        Backoff { patience: self.0, delays, first_failure: None, tries: 0 }
    }
}

/// A series of failures. Make a new one after progress.
#[derive(Debug)]
pub struct Backoff {
    patience: Duration,
    delays: ExponentialBackoff,
    first_failure: Option<Instant>,
    tries: u32,
}

impl Backoff {
    /// Sleeps before the next try, or returns `error` if it is lasting or time is up.
    pub async fn wait(&mut self, mut error: Error) -> Result<()> {
        if error.kind != Kind::Service {
            return Err(error);
        }
        self.tries += 1;
        let elapsed = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if elapsed >= self.patience && self.tries >= LEAST_TRIES {
            let (tries, seconds) = (self.tries, elapsed.as_secs());
            error.message = format!("{} (gave up after {tries} tries in {seconds} s)", error.message);
            error.kind = Kind::Outage;
            return Err(error);
        }
        if self.tries.is_power_of_two() {
            tracing::warn!(tries = self.tries, "{}; trying again", error.message);
        }
        tokio::time::sleep(self.delay(error.retry_after)).await;
        Ok(())
    }

    /// The pause before the next try, which is at least what the service `asked` for.
    pub fn delay(&mut self, asked: Option<Duration>) -> Duration {
        self.delays.next().unwrap_or_default().max(asked.unwrap_or_default().min(self.patience))
    }
}

/// How long an HTTP server asked to be left alone.
pub fn asked_for(headers: &reqwest::header::HeaderMap) -> Option<Duration> {
    let value = headers.get(reqwest::header::RETRY_AFTER)?.to_str().ok()?;
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn nested_retries_do_not_multiply() {
        let patience = Patience(Duration::ZERO);
        let mut tries = 0;
        let inner = async || {
            let failing = async || {
                tries += 1;
                Err::<(), _>(Error::service("down"))
            };
            patience.retry(failing).await
        };
        let error = patience.retry(inner).await.unwrap_err();
        assert_eq!((error.kind.exit_code(), tries), (75, LEAST_TRIES));
        assert!(error.message.starts_with("down (gave up after 3 tries"));
    }

    #[tokio::test]
    async fn a_lasting_failure_is_not_retried() {
        let mut backoff = Patience(Duration::from_secs(60)).backoff();
        assert_eq!(backoff.wait(Error::setup("wrong")).await.unwrap_err().message, "wrong");
    }
}
