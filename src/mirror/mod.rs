//! Copies files from URLs that a stranger chose into a bucket or folder.
//!
//! A file's name follows from its URL, so the store itself says what has been copied, for every
//! row, run and feed.

mod address;
mod copier;
mod host;

use url::Url;

pub use copier::{Copier, Outcome};
pub use host::Host;

use crate::spec::Mirror;

/// Extensions that a name keeps, with their media types. None of them runs in a browser.
const MEDIA: [(&str, &str); 14] = [
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("gif", "image/gif"),
    ("heic", "image/heic"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("tif", "image/tiff"),
    ("tiff", "image/tiff"),
    ("webm", "video/webm"),
    ("webp", "image/webp"),
];
const LONGEST_URL: usize = 8192;

/// A file that a record needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    /// Its path in the store.
    pub name: String,
    /// The server's name and port, by which requests are limited.
    pub host: String,
    /// Where it is.
    pub url: String,
    /// Which of the spec's mirrors asks for it.
    pub mirror: u32,
}

/// Why a file could not be copied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The cause, worded as [`crate::model::Problem::reason`].
    pub reason: String,
    /// Whether a later run may succeed.
    pub may_pass: bool,
}

impl Failure {
    fn lasting(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), may_pass: false }
    }

    fn passing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), may_pass: true }
    }
}

impl Want {
    /// Names the file at `url` for the spec's mirror at `index`.
    pub fn new(url: &str, mirror: &Mirror, index: u32) -> Result<Self, Failure> {
        let mut url = web_url(Url::parse(url).ok())?;
        url.set_fragment(None);
        // With the store in the hash, a stored path proves that the file is in that store.
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("{}\n{url}", mirror.to).as_bytes());
        let hash = digest.as_ref()[..16].iter().fold(0_u128, |hash, byte| hash << 8 | u128::from(*byte));
        let extension = media_of(url.path()).map(|(extension, _)| format!(".{extension}")).unwrap_or_default();
        let name = format!("{:02x}/{hash:032x}{extension}", hash >> 120);
        Ok(Self { name, host: host_and_port(&url), url: url.into(), mirror: index })
    }

    /// Which of so many even parts of all files it belongs to.
    pub fn lane(&self, lanes: u32) -> u32 {
        (xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()) % u64::from(lanes)) as u32
    }
}

fn web_url(url: Option<Url>) -> Result<Url, Failure> {
    let is_sound =
        |url: &Url| url.as_str().len() <= LONGEST_URL && url.host_str().is_some_and(|host| host.len() <= 255);
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && is_sound(url));
    url.ok_or_else(|| Failure::lasting("is not an http or https URL"))
}

fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

fn media_of(path: &str) -> Option<(&'static str, &'static str)> {
    let (_, extension) = path.rsplit_once('.')?;
    MEDIA.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_feed_cannot_steer_a_name() {
        let mirror = Mirror { to: "files".into(), max_size: 1, allow_hosts: Vec::new(), per_host: 1 };
        let name = |url| Want::new(url, &mirror, 0).map(|want| want.name);
        let shape = regex::Regex::new(r"^[0-9a-f]{2}/[0-9a-f]{32}(\.jpg)?$").unwrap();
        for url in
            ["http://a.example/../../x.JPG?w=1", "http://a.example/%2e%2e%2fx.html", "https://a.example/x.jpg/.."]
        {
            assert!(shape.is_match(&name(url).unwrap()), "{url}");
        }
        assert_eq!(name("HTTP://A.example:80/x#top"), name("http://a.example/x"));
        assert!(name("file:///x.jpg").is_err() && name("x.jpg").is_err());
    }
}
