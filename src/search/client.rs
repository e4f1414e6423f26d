//! One HTTP exchange with the search server: credentials, TLS and the time-out.

use std::time::Duration;

use bytes::Bytes;
use elasticsearch::Elasticsearch;
use elasticsearch::auth::Credentials;
use elasticsearch::cert::{Certificate, CertificateValidation};
use elasticsearch::http::Method;
use elasticsearch::http::headers::HeaderMap;
use elasticsearch::http::transport::{SingleNodeConnectionPool, TransportBuilder};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use url::Url;

use super::refusal::Refusal;
use crate::config::SearchServer;
use crate::error::{Error, Result, with_causes};

/// A connection pool. It has no `Debug`, which would show the credentials.
pub struct Client {
    transport: Elasticsearch,
    /// The server's scheme, host and port.
    place: String,
    timeout: Duration,
}

impl Client {
    pub fn new(server: &SearchServer, timeout: Duration) -> Result<Self> {
        let url = Url::parse(&server.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        // An unencoded `/`, `?` or `#` in a password would make part of it pass for the host.
        let mut url = url.filter(|url| !url[url::Position::BeforePath..].contains('@')).ok_or_else(|| {
            Error::setup("ELASTICSEARCH_URL is not an http or https URL")
                .advise("Write it as https://user:password@host:9200, with the password percent-encoded.")
        })?;
        let credentials = credentials(&url, server.api_key.as_deref())?;
        let place = url.origin().ascii_serialization();
        url.set_username("").and(url.set_password(None)).expect("an http URL has a host");

        let mut builder = TransportBuilder::new(SingleNodeConnectionPool::new(url)).timeout(timeout);
        if let Some(credentials) = credentials {
            builder = builder.auth(credentials);
        }
        if let Some(path) = &server.ca {
            let pem = std::fs::read(path).map_err(elasticsearch::Error::from);
            let authority = pem.and_then(|pem| Certificate::from_pem(&pem)).map_err(|error| {
                Error::setup(format!("cannot read ELASTICSEARCH_CA: {error}")).advise("Give the path of a PEM file.")
            })?;
            builder = builder.cert_validation(CertificateValidation::Full(authority));
        }
        let transport = builder.build().map_err(|error| Error::setup(format!("ELASTICSEARCH_CA: {error}")))?;
        Ok(Self { transport: Elasticsearch::new(transport), place, timeout })
    }

    /// Sends one request. The outer error means that no whole answer came.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Bytes>,
    ) -> Result<Result<T, Refusal>> {
        let sent = self.transport.send(method, path, HeaderMap::new(), None::<&()>, body, None).await;
        let response = sent.map_err(|error| self.unreachable(&error))?;
        let (status, retry_after) = (response.status_code(), crate::retry::asked_for(response.headers()));
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        if !status.is_success() {
            return Ok(Err(Refusal::of_request(status.as_u16(), &body, retry_after)));
        }
        // The body is never quoted: a proxy's page may echo the request's headers.
        serde_json::from_slice(&body).map(Ok).map_err(|_| self.garbled())
    }

    /// The failure that a refusal amounts to.
    pub fn refused(&self, refusal: &Refusal) -> Error {
        refusal.error().context(format_args!("search server {}", self.place))
    }

    /// The failure of an answer that makes no sense.
    pub fn garbled(&self) -> Error {
        Error::service(format!("search server {}: the answer is not Elasticsearch's or OpenSearch's", self.place))
            .advise("Check ELASTICSEARCH_URL, and any proxy on the way.")
    }

    fn unreachable(&self, error: &elasticsearch::Error) -> Error {
        // The first two layers only repeat the URL.
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.take(3).last().map(with_causes).unwrap_or_default();
        let failure = if error.is_timeout() {
            Error::service(format!("no answer within {} s", self.timeout.as_secs_f64()))
                .advise("Check the server's load, or raise TIMEOUT_SECONDS.")
        } else if cause.contains("invalid peer certificate") {
            Error::setup(cause).advise("If a private authority signed it, name its PEM file in ELASTICSEARCH_CA.")
        } else {
            Error::service(cause).advise("Check that it is up, and ELASTICSEARCH_URL. The index's changes stay queued.")
        };
        failure.context(format_args!("search server {}", self.place))
    }
}

/// An API key wins over a user in the URL.
fn credentials(url: &Url, api_key: Option<&str>) -> Result<Option<Credentials>> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(match api_key {
        Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            return Err(Error::setup("ELASTICSEARCH_API_KEY holds a space, a line break or a character beyond ASCII")
                .advise("Give the key's `encoded` value, on one line."));
        }
        Some(key) => Some(match key.split_once(':') {
            Some((id, secret)) => Credentials::ApiKey(id.into(), secret.into()),
            None => Credentials::EncodedApiKey(key.into()),
        }),
        None if url.username().is_empty() => None,
        None => Some(Credentials::Basic(decode(url.username()), decode(url.password().unwrap_or_default()))),
    })
}
