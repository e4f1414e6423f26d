//! The command line: one file per command, which parses and prints.
//!
//! A command is an `Args` struct, a variant of [`Command`] and a function. It prints its result through
//! [`output::Output`], logs through `tracing`, and returns its failure for [`main`] to report.

mod check;
mod completions;
mod exit;
mod feeds;
mod forecast;
mod init;
pub mod log;
mod looking;
pub mod output;
mod phase;
mod preview;
mod rejects;
mod run;
mod search;
mod status;
mod summary;
pub mod table;
pub mod text;
mod verify;

use std::mem::ManuallyDrop;
use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Runtime;

use crate::config::Config;
use crate::db::{Database, Settings};
use crate::error::{Error, Result};

/// Tokio's workers only move bytes; parsing and normalizing have threads of their own.
const MOST_WORKERS: usize = 4;

/// Keeps relational tables and a search index equal to a vendor's feed.
#[derive(Parser)]
#[command(name = "feedmill", version, max_term_width = 100, after_help = include_str!("help.txt"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Load a feed into its tables and its index, alone or as one of N tasks
    Run(run::Args),
    /// Show each feed's last outcome, and the progress of live runs
    Status(status::Args),
    /// Show the records that a run rejected, and why
    Rejects(rejects::Args),
    /// Compare the feed, the tables and the index, row by row
    Verify(verify::Args),
    /// Print a draft spec for a feed, with a comment on every guess
    Init(init::Args),
    /// Validate a spec and, with --connect, try its servers
    Check(check::Args),
    /// Print the documents that a feed becomes; needs no database
    Preview(preview::Args),
    /// Find documents in the index
    Search(search::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    /// A command that needs the environment or a runtime takes `&Context::from_env()?` too.
    fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Status(args) => status::run(args, &Context::from_env()?),
            Self::Rejects(args) => rejects::run(args, &Context::from_env()?),
            Self::Verify(args) => verify::run(args, &Context::from_env()?),
            Self::Init(args) => init::run(args, &Context::from_env()?),
            Self::Check(args) => check::run(args),
            Self::Preview(args) => preview::run(args, &Context::from_env()?),
            Self::Search(args) => search::run(args, &Context::from_env()?),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// What a command that talks to servers works with.
pub struct Context {
    /// The environment.
    pub config: Config,
    /// Never dropped, because that would wait for blocking threads, and one of them may hang.
    runtime: ManuallyDrop<Runtime>,
}

impl Context {
    /// Reads the environment and starts the runtime.
    pub fn from_env() -> Result<Self> {
        let config = Config::from_env()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(config.threads.min(MOST_WORKERS))
            .enable_all()
            .build()
            .map_err(|error| Error::service(format!("cannot start threads: {error}")))?;
        Ok(Self { config, runtime: ManuallyDrop::new(runtime) })
    }

    /// The database, for a command that only looks.
    pub fn read_only_database(&self) -> Result<Database> {
        let Config { timeout, lease, .. } = self.config;
        let settings = Settings { connections: 1, timeout, lease, holder: "onlooker".into(), read_only: true };
        Database::open(self.config.database_url()?, settings)
    }

    /// Runs `future` on this thread, so it need not be `Send`.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }
}

/// Runs the command that the process arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    log::init();
    exit::on_panic();
    let outcome = cli.command.execute();
    exit::last_words(outcome.as_ref().err());
    outcome.unwrap_or_else(|error| error.kind.exit_code().into())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_commands_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
