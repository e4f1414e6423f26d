//! Failures, and the one table that turns their kind into an exit code.
//!
//! A bad record is not a failure: it is a [`crate::model::Reject`], which is counted.

use std::fmt;
use std::time::Duration;

/// The result of anything that can end a task.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault a failure is, which decides whether trying again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The delivery is bad.
    Delivery,
    /// A later run took over.
    Superseded,
    /// A bug in feedmill.
    Bug,
    /// A service failed, and may recover.
    Service,
    /// A service kept failing until the retries ran out.
    Outage,
    /// Another task took over the work unit, so this try at it is void.
    ClaimLost,
    /// The spec, the environment or a table's schema is wrong.
    Setup,
    /// The database refused a value, by a type or a constraint.
    Refused,
    /// The task was told to stop.
    Stopped,
}

impl Kind {
    /// The process exit code.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Delivery => 65,
            Self::Superseded => 69,
            Self::Bug => 70,
            Self::Service | Self::Outage | Self::ClaimLost => 75,
            Self::Setup | Self::Refused => 78,
            Self::Stopped => 143,
        }
    }

    /// The kind of a failure that the ledger recorded by its exit code.
    pub fn from_exit_code(code: u8) -> Self {
        [Self::Delivery, Self::Superseded, Self::Outage, Self::Setup, Self::Stopped]
            .into_iter()
            .find(|kind| kind.exit_code() == code)
            .unwrap_or(Self::Bug)
    }

    /// Whether a retry of the same run would fail in the same way.
    pub fn is_permanent(self) -> bool {
        match self {
            Self::Delivery | Self::Superseded | Self::Bug | Self::Setup | Self::Refused => true,
            Self::Service | Self::Outage | Self::ClaimLost | Self::Stopped => false,
        }
    }
}

/// A failure as the operator reads it. It never holds a secret.
#[derive(Clone, Debug)]
pub struct Error {
    /// Whose fault it is.
    pub kind: Kind,
    /// The place and the cause.
    pub message: String,
    /// What to do next.
    pub advice: Option<String>,
    /// How long the service asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// A failure of the given kind.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), advice: None, retry_after: None }
    }

    /// The delivery is bad.
    pub fn delivery(message: impl Into<String>) -> Self {
        Self::new(Kind::Delivery, message)
    }

    /// A service failed, and may recover.
    pub fn service(message: impl Into<String>) -> Self {
        Self::new(Kind::Service, message)
    }

    /// The spec, the environment or a table's schema is wrong.
    pub fn setup(message: impl Into<String>) -> Self {
        Self::new(Kind::Setup, message)
    }

    /// Something that feedmill holds to be impossible happened.
    pub fn bug(message: impl Into<String>) -> Self {
        Self::new(Kind::Bug, message).advise("This is a bug in feedmill; please report it.")
    }

    /// Adds what to do next.
    #[must_use]
    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice = Some(advice.into());
        self
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.advice {
            Some(advice) => write!(f, "{}. {advice}", self.message.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// An error and its causes on one line, without the repeats that wrappers add.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The candidate that `name` is most likely a misspelling or a renaming of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_part = candidate.len() > 1 && (candidate.contains(&name) || name.contains(&candidate));
        strsim::jaro_winkler(&name, &candidate).max(if is_part { 0.8 } else { 0.0 })
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(score, _)| *score >= 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
