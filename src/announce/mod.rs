//! Tells others how a run ended: people through a webhook, Prometheus through a Pushgateway.
//!
//! Nothing here can fail a load. Each message gets one short try, and a failure is a warning.

mod metrics;
mod webhook;

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{Client, RequestBuilder, Url, redirect};

pub use metrics::push;
pub use webhook::notify;

use crate::error::{Error, with_causes};

/// How long one message may take, from connecting to the answer.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Ending {
    /// The feed's name.
    pub feed: String,
    /// The run's id.
    pub run: String,
    /// Why it failed, if it did.
    pub failure: Option<Error>,
    /// When it ended.
    pub time: Timestamp,
    /// How long it took.
    pub duration: Duration,
    /// The summary's counts, under their names.
    pub counts: Vec<(&'static str, u64)>,
    /// Whether the counts were applied to the tables, rather than refused.
    pub is_published: bool,
    /// The commonest causes of rejects, with how many records each had.
    pub causes: Vec<(String, u64)>,
}

/// Posts to the URL that `variable` holds, and says whether the server took it. The URL is a secret.
async fn post(variable: &str, url: &str, path: &[&str], fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> bool {
    let sending = async {
        let mut url = Url::parse(url).map_err(|error| format!("it is not a URL: {error}"))?;
        if let (Ok(mut segments), false) = (url.path_segments_mut(), path.is_empty()) {
            segments.pop_if_empty().extend(path);
        }
        let explain = |error: reqwest::Error| with_causes(&error.without_url());
        // A redirect would turn the POST into a GET, and a login page would pass for success.
        let client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build().map_err(explain)?;
        let status = fill(client.post(url)).send().await.map_err(explain)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("the server answered {status}")) }
    };
    sending.await.inspect_err(|cause| tracing::warn!("cannot post to {variable}: {cause}")).is_ok()
}

#[cfg(test)]
fn example(failure: Option<Error>) -> Ending {
    Ending {
        feed: "acme".into(),
        run: "r1".into(),
        is_published: failure.is_none(),
        failure,
        time: Timestamp::from_second(1_800_000_000).unwrap(),
        duration: Duration::from_secs(75),
        counts: vec![("read", 1200), ("inserted", 1197), ("deleted", 0), ("rejected", 3)],
        causes: vec![("price: expected a decimal".into(), 3)],
    }
}
