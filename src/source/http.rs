//! Requests for a feed over HTTP.

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use url::Url;

use super::fetch::{Download, version};
use crate::error::{Error, Result, with_causes};
use crate::retry::asked_for;

const MAX_REDIRECTS: usize = 10;

/// A file on a web server.
#[derive(Clone)]
pub struct Http {
    client: Client,
    url: Url,
    headers: HeaderMap,
}

impl Http {
    /// Prepares the requests. The files of a delivery share `client`, which the first one makes.
    pub fn new(url: &str, headers: &[(String, String)], client: &mut Option<Client>) -> Result<Self> {
        let url = Url::parse(url).map_err(|error| Error::setup(format!("source.url is not a URL: {error}")))?;
        let header = |(name, value): &(String, String)| {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            parsed.ok_or_else(|| Error::setup(format!("source.headers: {name:?} is not a valid HTTP header")))
        };
        let headers = headers.iter().map(header).collect::<Result<_>>()?;
        let client = match client {
            Some(client) => client,
            None => client.insert(new_client()?),
        };
        Ok(Self { client: client.clone(), url, headers })
    }

    /// The last step of the URL's path. Vendors put keys in the steps before it.
    pub fn file_name(&self) -> String {
        let step = self.url.path().rsplit('/').find(|step| !step.is_empty()).or(self.url.host_str());
        percent_encoding::percent_decode_str(step.unwrap_or_default()).decode_utf8_lossy().replace(char::is_control, "")
    }

    /// Starts the download, unless the file still has the version `known`.
    pub async fn open(&self, known: Option<&str>) -> Result<Option<Download>> {
        let etag = known.and_then(|known| known.split_once(' ')).map(|(_, etag)| etag);
        let etag = etag.filter(|etag| known == Some(&self.version(etag)));
        let response = self.get(etag.map(|etag| (header::IF_NONE_MATCH, etag)).as_slice()).await?;
        match response.status() {
            StatusCode::NOT_MODIFIED if etag.is_some() => Ok(None),
            StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => {
                let download = self.download(response)?;
                Ok((known.is_none() || download.version.as_deref() != known).then_some(download))
            }
            _ => Err(self.refusal(&response)),
        }
    }

    /// Asks for the rest of the very same file. `None` if the server does not give just that.
    pub async fn resume(&self, offset: u64, etag: &str) -> Result<Option<Download>> {
        let response = self.get(&[(header::RANGE, &format!("bytes={offset}-")), (header::IF_RANGE, etag)]).await?;
        if is_transient(response.status()) {
            return Err(self.refusal(&response));
        }
        let is_the_rest = |range: &str| {
            let (last, total) = range.strip_prefix(&format!("bytes {offset}-"))?.split_once('/')?;
            Some(last.parse::<u64>().ok()?.checked_add(1)? == total.parse::<u64>().ok()?)
        };
        let fits = response.status() == StatusCode::PARTIAL_CONTENT
            && text(&response, header::CONTENT_RANGE).and_then(is_the_rest) == Some(true);
        if !fits {
            return Ok(None);
        }
        let download = self.download(response)?;
        Ok((download.resume_by.as_deref() == Some(etag)).then_some(download))
    }

    /// Follows redirects itself, because reqwest would hand a custom key header to another host.
    async fn get(&self, conditions: &[(HeaderName, &str)]) -> Result<Response> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client.get(url.clone()).header(header::ACCEPT_ENCODING, "identity");
            let is_upgrade = url.scheme() == "https" && url.host() == self.url.host() && url.port().is_none();
            if url.origin() == self.url.origin() || (is_upgrade && self.url.port().is_none()) {
                request = request.headers(self.headers.clone());
            }
            let request = conditions.iter().fold(request, |request, (name, value)| request.header(name, *value));
            let response = request.send().await.map_err(|error| failure(error).context(self.host()))?;
            let target = text(&response, header::LOCATION).filter(|_| response.status().is_redirection());
            match target.and_then(|target| url.join(target).ok()) {
                Some(target) => url = target,
                None => return Ok(response),
            }
        }
        Err(Error::setup(format!("{} redirects more than {MAX_REDIRECTS} times", self.host())))
    }

    fn download(&self, response: Response) -> Result<Download> {
        let coding = text(&response, header::CONTENT_ENCODING).map(str::to_ascii_lowercase);
        if let Some(coding @ ("br" | "deflate" | "compress")) = coding.as_deref() {
            return Err(Error::delivery(format!("{} sent Content-Encoding {coding} unasked", self.host()))
                .advise("Ask the vendor for a plain, gzip or zstd file."));
        }
        let etag = text(&response, header::ETAG).filter(|etag| etag.starts_with('"'));
        // A server that compresses as it sends need not give the same bytes twice.
        let is_stable = coding.is_none_or(|coding| coding == "identity");
        Ok(Download {
            size: response.content_length(),
            version: etag.map(|etag| self.version(etag)),
            resume_by: etag.filter(|_| is_stable).map(str::to_owned),
            chunks: response.bytes_stream().map_err(failure).boxed(),
        })
    }

    fn version(&self, etag: &str) -> String {
        version(&self.url[url::Position::BeforeHost..], etag)
    }

    fn host(&self) -> &str {
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    fn refusal(&self, response: &Response) -> Error {
        let status = response.status();
        let message = format!("{} answered {status}", self.host());
        match status.as_u16() {
            _ if is_transient(status) => {
                Error { retry_after: asked_for(response.headers()), ..Error::service(message) }
            }
            401 | 403 | 407 => Error::setup(message).advise("Check the credentials in source.url and source.headers."),
            204 | 404 | 410 => Error::delivery(message).advise("Check source.url, and that the feed was delivered."),
            _ => Error::setup(message).advise("Check source.url and source.headers."),
        }
    }
}

/// A client that takes bytes as they are, and leaves redirects to its caller.
pub fn http_client() -> reqwest::ClientBuilder {
    Client::builder()
        .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_gzip()
}

fn new_client() -> Result<Client> {
    http_client()
        .http2_adaptive_window(true)
        .build()
        .map_err(|error| Error::setup(format!("cannot set up HTTPS: {}", with_causes(&error))))
}

/// 202 is how a server says that it is still building the file.
fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 202 | 408 | 425 | 429)
}

fn text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn failure(error: reqwest::Error) -> Error {
    let is_ours = error.is_builder();
    let message = with_causes(&error.without_url());
    if message.contains("invalid peer certificate") {
        Error::setup(message).advise("For a private certificate authority, name its PEM file in SSL_CERT_FILE.")
    } else if is_ours {
        Error::setup(message)
    } else {
        Error::service(message)
    }
}
