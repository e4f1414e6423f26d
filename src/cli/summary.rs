//! What `run` says at its end: JSON for programs, a table for people, and a few lines for Kubernetes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use console::style;
use serde_json::{Map, Value, json};

use super::table::Table;
use super::{forecast, text};
use crate::error::{Error, Kind};
use crate::human;
use crate::job::Forecast;
use crate::ledger::RunSummary;

/// Leaves room for the advice in the 4,096 bytes that Kubernetes keeps of a termination log.
const MOST_MESSAGE_COLUMNS: usize = 1400;

/// So many counts of several millions fit 80 columns.
const COUNTS_PER_ROW: usize = 7;

/// All that is known about a run so far.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The feed's name, once the spec is read.
    pub feed: Option<String>,
    /// The run's id, once it is known.
    pub run: Option<String>,
    /// The totals, this task's share and the time per phase.
    pub totals: RunSummary,
    /// What a dry run foresees.
    pub forecast: Option<Forecast>,
    /// Where Kubernetes looks for the outcome.
    pub termination_log: Option<PathBuf>,
    /// When this process began.
    pub started: Instant,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            feed: None,
            run: None,
            totals: RunSummary::default(),
            forecast: None,
            termination_log: None,
            started: Instant::now(),
        }
    }
}

impl Summary {
    /// One JSON object on one line.
    pub fn json(&self, failure: Option<&Error>) -> String {
        let RunSummary { report, task, seconds } = &self.totals;
        let counts = report.named_counts().into_iter().map(|(name, count)| (name, count.into()));
        let rest = [
            ("task", json!(task)),
            ("seconds", json!(seconds)),
            ("feed", json!(self.feed)),
            ("run", json!(self.run)),
            ("published", report.is_published.into()),
            ("source_unchanged", report.is_source_unchanged.into()),
            ("index_rebuilt", report.is_rebuilt.into()),
            ("exit_code", failure.map_or(0, |error| error.kind.exit_code()).into()),
        ];
        let failure = failure.map(|error| ("error", error.to_string().into()));
        let object: Map<_, _> = counts
            .chain(rest)
            .chain(self.forecast.iter().flat_map(forecast::json))
            .chain(failure)
            .map(|(name, value)| (name.into(), value))
            .collect();
        text::safe_json(&Value::Object(object).to_string()).into()
    }

    /// The form for a terminal. The failure's message is not part of it, since it follows as a log line.
    pub fn table(&self, failure: Option<&Error>) -> String {
        let RunSummary { report, task, seconds } = &self.totals;
        let headline = style(text::fit(&self.headline(failure))).bold();
        let mut lines = vec![if failure.is_some() { headline.red() } else { headline.green() }.to_string()];
        if report.counts.read > 0 {
            if !report.is_published {
                lines.push("\nThe tables are unchanged. The delivery would have given:".into());
            }
            let is_shown =
                |&(name, count): &(&str, u64)| count > 0 || ["inserted", "updated", "deleted"].contains(&name);
            let counts: Vec<_> = report.named_counts().into_iter().filter(is_shown).collect();
            for counts in counts.chunks(COUNTS_PER_ROW) {
                let heading = |name: &str| format!(">{}", name.replace('_', " ").to_uppercase());
                let headings: Vec<_> = counts.iter().map(|(name, _)| heading(name)).collect();
                let mut table = Table::new(headings.iter().map(String::as_str));
                table.row(counts.iter().map(|(_, count)| human::count(*count)));
                lines.push(format!("\n{table}"));
            }
        }
        lines.push(String::new());
        if let Some(forecast) = self.forecast.as_ref().filter(|_| report.counts.read > 0) {
            lines.push(forecast::text(forecast));
        } else if failure.is_none() {
            let phases = seconds.iter().filter(|(_, seconds)| **seconds > 0.0);
            let phases = phases
                .map(|(phase, seconds)| format!("{phase} {}", human::duration(Duration::from_secs_f64(*seconds))));
            let (loaded, synced) = (human::count(task.loaded), human::count(task.synced));
            let share = format!("Share of task {}: {loaded} loaded, {synced} synced.", task.index);
            for line in [format!("Phases: {}.", phases.collect::<Vec<_>>().join(", ")), share] {
                lines.push(style(text::fit(&line)).dim().to_string());
            }
            lines.extend(self.hint().map(|hint| text::fit(&hint)));
        }
        lines.join("\n")
    }

    /// The form for the termination log, which `kubectl describe pod` shows.
    pub fn brief(&self, failure: Option<&Error>) -> String {
        let report = &self.totals.report;
        let mut lines = vec![self.headline(failure)];
        if let Some(error) = failure {
            lines.push(text::clip(&text::safe(&error.message), MOST_MESSAGE_COLUMNS).into());
            lines.extend(error.advice.as_deref().map(|advice| text::safe(advice).into()));
        }
        if report.is_published {
            lines.push(human::counts(&report.named_counts()));
        }
        let mut brief = lines.join("\n");
        brief.truncate(brief.floor_char_boundary(4095));
        brief + "\n"
    }

    fn headline(&self, failure: Option<&Error>) -> String {
        let took = human::duration(self.started.elapsed());
        let outcome = match failure.map(|error| error.kind) {
            None => format!("done in {took}"),
            Some(Kind::Stopped) => format!("stopped after {took}"),
            Some(kind) => format!("failed with exit {} after {took}", kind.exit_code()),
        };
        let run = self.run.as_ref().map(|id| format!(" (run {})", text::safe(id))).unwrap_or_default();
        let dry = if self.forecast.is_some() { "dry run " } else { "" };
        format!("{}: {dry}{outcome}{run}", self.feed.as_deref().unwrap_or("feedmill"))
    }

    fn hint(&self) -> Option<String> {
        let (feed, report) = (self.feed.as_ref()?, &self.totals.report);
        (report.counts.rejected + report.index_rejected + report.files_failed > 0)
            .then(|| format!("`feedmill rejects {feed}` shows what was rejected, and why."))
    }
}
