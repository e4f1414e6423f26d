//! `feedmill completions`: a completion script for a shell.

use std::process::ExitCode;

use clap::CommandFactory;

use super::output::Output;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(feedmill completions bash)
  feedmill completions zsh > \"${fpath[1]}/_feedmill\"
  feedmill completions fish > ~/.config/fish/completions/feedmill.fish")]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "feedmill", &mut script);
    Output::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(ExitCode::SUCCESS)
}
