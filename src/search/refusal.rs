//! What the server's "no" means, to a whole request or to one document.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use crate::error::Error;
use crate::model::Problem;

/// A status, and the cause if it failed. This is also the form of a bulk reply's items.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Refusal {
    #[serde(default)]
    pub status: u16,
    error: Option<Box<Cause>>,
    #[serde(skip)]
    retry_after: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
struct Cause {
    #[serde(rename = "type", default)]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

/// What became of one change.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// The index holds a later version.
    Superseded,
    /// The index does not exist.
    Gone,
    /// The server cannot take it now, or not from us; the document is not to blame.
    Failed,
    Rejected(Problem),
}

impl Refusal {
    pub fn of_request(status: u16, body: &[u8], retry_after: Option<Duration>) -> Self {
        Self { status, retry_after, ..serde_json::from_slice(body).unwrap_or_default() }
    }

    /// Whether the server named this kind of exception.
    pub fn is(&self, kind: &str) -> bool {
        self.error.as_ref().is_some_and(|cause| cause.kind == kind)
    }

    /// Whether the index does not exist. A removal tries to make one, under a name that none can have.
    pub fn is_gone(&self) -> bool {
        self.is("index_not_found_exception") || self.is("invalid_index_name_exception")
    }

    /// Reads it as an item of a bulk reply.
    pub fn outcome(&self) -> Outcome {
        match self.status {
            200..300 | 404 if self.error.is_none() => Outcome::Accepted,
            409 => Outcome::Superseded,
            _ if self.is_gone() => Outcome::Gone,
            400 if !self.is("index_closed_exception") => Outcome::Rejected(self.problem()),
            413 => Outcome::Rejected(too_large()),
            _ => Outcome::Failed,
        }
    }

    /// The failure, with whether trying again can help.
    pub fn error(&self) -> Error {
        let (status, cause) = (self.status, self.cause());
        let answer = format!("status {status}{}{cause}", if cause.is_empty() { "" } else { ", " });
        // OpenSearch puts up its block on new indexes when every disk is past the high watermark.
        let is_about_disk = ["disk", "read-only / allow delete", "create-index"].iter().any(|it| cause.contains(it));
        let is_blocked = self.is("cluster_block_exception") || self.is("index_create_block_exception");
        let error = match status {
            _ if is_blocked && is_about_disk => Error::service(format!("its disk is full ({cause})"))
                .advise("Free or add disk space there, then run again. The index's changes stay queued."),
            _ if is_blocked || self.is("index_closed_exception") => {
                Error::service(answer).advise("Lift the block or open the index, then run again.")
            }
            _ if self.is("unavailable_shards_exception") => Error::service(answer)
                .advise("`GET _cluster/allocation/explain` tells why; a lost node and full disks are common causes."),
            401 => Error::setup("status 401, the credentials are missing or wrong")
                .advise("Check the user and password in ELASTICSEARCH_URL, or ELASTICSEARCH_API_KEY."),
            403 => {
                Error::setup(answer).advise("Grant `manage`, `read` and `write` on names that start with search.index.")
            }
            408 | 429 | 500.. => Error::service(answer),
            _ if self.is_gone() => Error::service(answer),
            _ if self.error.is_none() => Error::setup(answer).advise("Check ELASTICSEARCH_URL."),
            _ => Error::setup(answer),
        };
        Error { retry_after: self.retry_after, ..error }
    }

    /// The reasons, outermost first, without repeats.
    fn cause(&self) -> String {
        let mut text = String::new();
        for cause in std::iter::successors(self.error.as_deref(), |cause| cause.caused_by.as_deref()) {
            let reason = cause.reason.as_deref().unwrap_or(&cause.kind);
            if !text.contains(reason) {
                text = if text.is_empty() { reason.into() } else { format!("{text}: {reason}") };
            }
        }
        text.chars().take(1000).collect()
    }

    /// Takes field and value out of the common messages, so that equal causes read the same.
    fn problem(&self) -> Problem {
        static FORMS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
            [
                (
                    r"(?s)failed to parse field \[(?<field>.*?)\] of type \[(?<type>\w+)\](?:.*?field's value: '(?<value>.*)')?",
                    "it does not fit its mapping, of type $type; change search.mappings",
                ),
                (
                    r#"immense term in field="(?<field>.*?)""#,
                    "it is over the 32,766 bytes of a keyword; set ignore_above in search.mappings",
                ),
                (
                    r"object mapping for \[(?<field>.*?)\] tried to parse",
                    "it does not fit its mapping, of type object; change search.mappings",
                ),
            ]
            .map(|(pattern, reason)| (Regex::new(pattern).expect("a valid pattern"), reason))
        });
        let message = self.error.as_ref().and_then(|cause| cause.reason.as_deref()).unwrap_or_default();
        let known = FORMS.iter().find_map(|(pattern, template)| {
            let (found, mut reason) = (pattern.captures(message)?, String::new());
            found.expand(template, &mut reason);
            let field = found["field"].replace('\0', "");
            Some(Problem::new(field, found.name("value").map_or("", |value| value.as_str()), reason))
        });
        known.unwrap_or_else(|| Problem::new("", "", format!("the search server refused it: {}", self.cause())))
    }
}

/// The problem of a document that the server does not take even by itself.
pub fn too_large() -> Problem {
    Problem::new("", "", "the document is larger than the search server takes (status 413)")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::Kind;

    fn item(status: u16, kind: &str, reason: &str) -> Refusal {
        serde_json::from_value(json!({ "status": status, "error": { "type": kind, "reason": reason } })).unwrap()
    }

    #[test]
    fn only_a_documents_own_fault_rejects_it() {
        assert_eq!(Refusal { status: 404, ..Refusal::default() }.outcome(), Outcome::Accepted);
        for (status, kind, outcome) in [
            (404, "index_not_found_exception", Outcome::Gone),
            (400, "invalid_index_name_exception", Outcome::Gone),
            (400, "index_closed_exception", Outcome::Failed),
            (403, "security_exception", Outcome::Failed),
            (409, "version_conflict_engine_exception", Outcome::Superseded),
            (429, "rejected_execution_exception", Outcome::Failed),
            (503, "unavailable_shards_exception", Outcome::Failed),
        ] {
            assert_eq!(item(status, kind, "").outcome(), outcome, "{kind}");
        }
    }

    #[test]
    fn a_mapping_conflict_names_field_and_value_apart_from_the_reason() {
        let reason = "[1:9] failed to parse field [stock] of type [long] in document with id 'a'. \
                      Preview of field's value: 'it's many'";
        let expected =
            Problem::new("stock", "it's many", "it does not fit its mapping, of type long; change search.mappings");
        assert_eq!(item(400, "document_parsing_exception", reason).outcome(), Outcome::Rejected(expected));
    }

    #[test]
    fn a_full_disk_is_named_and_worth_waiting_for() {
        let reason = "index [a] blocked by: [TOO_MANY_REQUESTS/12/disk usage exceeded flood-stage watermark];";
        let error = item(429, "cluster_block_exception", reason).error();
        assert_eq!(error.kind, Kind::Service);
        assert!(error.message.starts_with("its disk is full"));
    }
}
