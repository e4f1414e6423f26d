//! The environment: which task this is, and where the servers are.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::retry::Patience;

/// Every variable as text, because envy's own parse errors echo the value.
#[derive(Deserialize)]
struct Variables {
    task_index: Option<String>,
    job_completion_index: Option<String>,
    cloud_run_task_index: Option<String>,
    task_count: Option<String>,
    cloud_run_task_count: Option<String>,
    run_id: Option<String>,
    cloud_run_execution: Option<String>,
    kubernetes_service_host: Option<String>,
    database_url: Option<String>,
    elasticsearch_url: Option<String>,
    elasticsearch_api_key: Option<String>,
    elasticsearch_ca: Option<PathBuf>,
    max_connections: Option<String>,
    spool_url: Option<String>,
    notify_url: Option<String>,
    pushgateway_url: Option<String>,
    termination_log: Option<PathBuf>,
    lease_seconds: Option<String>,
    retry_seconds: Option<String>,
    timeout_seconds: Option<String>,
    chunk_records: Option<String>,
}

/// The settings of this process. It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Config {
    /// This task's index, below `task_count`.
    pub task_index: u32,
    /// How many tasks the Job has.
    pub task_count: u32,
    run_id: Option<String>,
    database_url: Option<String>,
    is_orchestrated: bool,
    /// The search server, when one is named.
    pub search: Option<SearchServer>,
    /// The database connections that all tasks of the Job may hold together.
    pub max_connections: u32,
    /// A bucket or folder for chunks on their way between tasks, instead of the database.
    pub spool_url: Option<String>,
    /// The webhook that is told when a run ends.
    pub notify_url: Option<String>,
    /// The Prometheus Pushgateway that receives a run's metrics.
    pub pushgateway_url: Option<String>,
    /// The file from which Kubernetes shows a container's last words.
    pub termination_log: Option<PathBuf>,
    /// How long a task may be silent before others take over its work.
    pub lease: Duration,
    /// How long a service may keep failing.
    pub patience: Patience,
    /// How long a server may be silent before the request counts as failed.
    pub timeout: Duration,
    /// The most records in one work unit.
    pub chunk_records: usize,
    /// The cores that this process may use: the container's CPU quota, at least 1.
    pub threads: usize,
}

/// Where Elasticsearch or OpenSearch is, and how to get in.
#[derive(Clone)]
pub struct SearchServer {
    /// The URL, perhaps with a user and password.
    pub url: String,
    /// An encoded API key.
    pub api_key: Option<String>,
    /// A PEM file with a private certificate authority.
    pub ca: Option<PathBuf>,
}

impl Config {
    /// Reads the process environment.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        )
    }

    /// Reads the given variables. An empty one counts as unset.
    pub fn from_variables(variables: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let set = variables
            .filter(|(name, value)| !value.trim().is_empty() && !name.contains(char::is_lowercase))
            .map(|(name, value)| (name, value.trim().to_owned()));
        let env: Variables = envy::from_iter(set).map_err(|error| Error::setup(format!("environment: {error}")))?;

        let in_kubernetes = env.kubernetes_service_host.is_some() || env.job_completion_index.is_some();
        let is_orchestrated = in_kubernetes || env.cloud_run_execution.is_some() || env.cloud_run_task_index.is_some();
        let index = env.task_index.or(env.job_completion_index).or(env.cloud_run_task_index);
        let task_index = number("TASK_INDEX", index, 0, 0..=9_999)?;
        let task_count = number("TASK_COUNT", env.task_count.or(env.cloud_run_task_count), 1, 1..=10_000)?;
        if task_index >= task_count {
            return Err(Error::setup(format!(
                "task index {task_index} is not below TASK_COUNT, which is {task_count}"
            ))
            .advise("Set TASK_COUNT to the Job's completions."));
        }
        let seconds = |name, text, default| number(name, text, default, 0.1..=86_400.0).map(Duration::from_secs_f64);
        Ok(Self {
            task_index,
            task_count,
            run_id: env.run_id.or(env.cloud_run_execution),
            database_url: env.database_url,
            is_orchestrated,
            search: env.elasticsearch_url.map(|url| SearchServer {
                url,
                api_key: env.elasticsearch_api_key,
                ca: env.elasticsearch_ca,
            }),
            max_connections: number("MAX_CONNECTIONS", env.max_connections, 64, 2..=100_000)?,
            spool_url: env.spool_url,
            notify_url: env.notify_url,
            pushgateway_url: env.pushgateway_url,
            termination_log: env.termination_log.or_else(|| in_kubernetes.then(|| "/dev/termination-log".into())),
            lease: seconds("LEASE_SECONDS", env.lease_seconds, 20.0)?,
            patience: Patience(seconds("RETRY_SECONDS", env.retry_seconds, 60.0)?),
            timeout: seconds("TIMEOUT_SECONDS", env.timeout_seconds, 60.0)?,
            chunk_records: number("CHUNK_RECORDS", env.chunk_records, 5120, 1..=16_384)?,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
        })
    }

    /// The id that all tasks of the run share. A lone task makes one up, anew on each call.
    pub fn run_id(&self) -> Result<String> {
        match &self.run_id {
            Some(id) if id.len() > 200 => Err(Error::setup("RUN_ID is longer than 200 bytes")),
            Some(id) => Ok(id.clone()),
            None if self.task_count == 1 => {
                Ok(format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), &random_token()[..6]))
            }
            None => Err(Error::setup(format!("RUN_ID is not set, and TASK_COUNT is {}", self.task_count))
                .advise("Give all tasks of a run the same RUN_ID, such as the Job's controller-uid.")),
        }
    }

    /// The database. A container's files die with it, so there SQLite is no default.
    pub fn database_url(&self) -> Result<&str> {
        match &self.database_url {
            Some(url) => Ok(url),
            None if self.is_orchestrated => Err(Error::setup("DATABASE_URL is not set")
                .advise("Under Kubernetes or Cloud Run, name the database that all tasks share.")),
            None => Ok("sqlite://feedmill.db"),
        }
    }
}

fn number<T>(name: &str, text: Option<String>, default: T, range: std::ops::RangeInclusive<T>) -> Result<T>
where
    T: FromStr + PartialOrd + std::fmt::Display,
{
    let Some(text) = text else { return Ok(default) };
    let wrong = || Error::setup(format!("{name} must be a number from {} to {}", range.start(), range.end()));
    text.parse().ok().filter(|value| range.contains(value)).ok_or_else(wrong)
}

/// Sixteen random hexadecimal digits, for claims and for names that must never recur.
pub fn random_token() -> String {
    // A generator that is seeded from the clock could give two pods the same.
    let bytes = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new());
    format!("{:016x}", u64::from_le_bytes(bytes.expect("the system has a random source").expose()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> Result<Config> {
        Config::from_variables(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn cloud_run_names_the_task_and_needs_a_database() {
        let pairs = [("CLOUD_RUN_TASK_INDEX", "2"), ("CLOUD_RUN_TASK_COUNT", "3"), ("CLOUD_RUN_EXECUTION", "e-1")];
        let config = config(&pairs).unwrap();
        assert_eq!((config.task_index, config.task_count), (2, 3));
        assert_eq!(config.run_id().unwrap(), "e-1");
        assert!(config.database_url().is_err());
    }

    #[test]
    fn an_index_needs_a_count_above_it_and_a_count_needs_a_run_id() {
        assert!(config(&[("JOB_COMPLETION_INDEX", "1")]).is_err());
        assert!(config(&[("TASK_COUNT", "2"), ("RUN_ID", "")]).unwrap().run_id().is_err());
    }
}
