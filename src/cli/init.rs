//! `feedmill init`: a draft spec from a real file.

use std::path::Path;
use std::process::ExitCode;

use tokio_util::sync::CancellationToken;

use super::Context;
use super::output::Output;
use crate::error::{Error, Result};
use crate::source::{Progress, Reading};
use crate::spec::{Fields, Location, Source};

#[derive(clap::Args)]
#[command(after_help = "Every guess has a comment. One that starts with SETTLE needs your decision.

Examples:
  feedmill init products.csv.gz > feed.yaml
  feedmill init https://acme.example/feed.xml -H \"X-Api-Key: $KEY\" > feed.yaml")]
pub struct Args {
    /// The feed: a path, a glob, or an http, https, s3, gs or az URL
    source: String,
    /// An HTTP header to send; the draft names a variable in place of its value
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let url = Location::parse(&args.source, Path::new("")).map_err(|fault| Error::setup(format!("SOURCE {fault}")))?;
    let header = |text: &String| text.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    let headers = args.header.iter().map(header).collect::<Option<_>>();
    let headers = headers.ok_or_else(|| Error::setup("--header takes NAME: VALUE"))?;
    let source = Source { urls: vec![url], headers, member: glob::Pattern::new("*").ok(), ..Source::default() };
    let draft = crate::draft::draft(&Reading {
        source: &source,
        fields: &Fields::default(),
        runtime: context.runtime.handle(),
        patience: context.config.patience,
        timeout: context.config.timeout,
        progress: &Progress::default(),
        previous: None,
        skip_if_unchanged: false,
        archive_as: None,
        stop: &CancellationToken::new(),
    })?;
    Output::print(draft.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
