//! What `status` knows, in the shape of its JSON.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::Args;
use crate::db::Tx;
use crate::error::{Kind, Result};
use crate::ledger::{self, Bookmark, FeedState, Stage, Work};
use crate::model::Reject;

#[derive(Serialize)]
pub struct Status {
    pub database: String,
    pub feeds: Vec<Feed>,
}

#[derive(Serialize)]
pub struct Feed {
    pub name: String,
    pub rows: u64,
    pub last_success_at: Option<Timestamp>,
    pub age_seconds: Option<f64>,
    /// Whether the last success is older than `--max-age`.
    pub stale: bool,
    /// Newest first.
    pub runs: Vec<Run>,
}

#[derive(Serialize)]
pub struct Run {
    pub id: String,
    pub state: State,
    pub flags: String,
    pub task_count: u64,
    pub started_at: Timestamp,
    pub seconds: f64,
    pub exit_code: Option<u8>,
    pub error: Option<String>,
    pub advice: Option<String>,
    pub published: bool,
    #[serde(flatten)]
    pub counts: IndexMap<&'static str, u64>,
    /// For the last run with an outcome: the first reject of each stage.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub first_rejects: IndexMap<&'static str, Reject>,
    /// For a waiting run: how many are ahead of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
    /// For a run with tasks.
    #[serde(flatten)]
    pub work: Option<Work>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum State {
    Waiting,
    Running,
    /// It has tasks, but none has shown a sign of life for a lease.
    Silent,
    /// Its tasks have left without a failure, and a retry can go on.
    Stopped,
    Failed,
    Superseded,
    Done,
}

impl From<State> for &str {
    fn from(state: State) -> Self {
        match state {
            State::Waiting => "waiting",
            State::Running => "running",
            State::Silent => "silent",
            State::Stopped => "stopped",
            State::Failed => "failed",
            State::Superseded => "superseded",
            State::Done => "done",
        }
    }
}

impl Feed {
    pub async fn look(tx: &mut Tx<'_>, name: String, state: &FeedState, args: &Args, lease: Duration) -> Result<Self> {
        let mut stored = ledger::Run::latest(tx, &name, args.runs).await?;
        // However long the line is, its head must show.
        if stored.last().is_some_and(|run| !run.is_over) {
            let open = ledger::Run::open(tx, &name).await?;
            stored.extend(
                open.into_iter().filter(|run| stored.iter().all(|known| known.key != run.key)).collect::<Vec<_>>(),
            );
        }
        let (mut runs, mut ahead) = (Vec::new(), 0);
        for run in stored.iter().rev() {
            let work = if run.is_over { None } else { Some(Work::of(tx, &run.key).await?) };
            runs.push(Run::new(run, work.filter(|work| !work.tasks.is_empty()), ahead, lease));
            ahead += usize::from(runs.last().is_some_and(|run| run.work.is_some()));
        }
        runs.reverse();
        if let Some((run, stored)) = runs.iter_mut().zip(&stored).find(|(run, _)| run.work.is_none()) {
            for stage in Stage::FAULTS {
                let first = stored.rejects(tx, stage, &mut Bookmark::default(), 1).await?.pop();
                run.first_rejects.extend(first.map(|reject| (stage.name(), reject)));
            }
        }

        let success_at = ledger::Run::last_success(tx, &name).await?.and_then(|run| run.outcome_at);
        let age = success_at.map(|time| ledger::between(time, ledger::now()));
        Ok(Self {
            name,
            rows: state.rows,
            last_success_at: success_at.map(ledger::instant),
            age_seconds: age.map(|age| age.as_secs_f64()),
            stale: args.max_age.is_some_and(|most| age.is_none_or(|age| age > most)),
            runs,
        })
    }

    /// The runs that have tasks, the head of the line first.
    pub fn live_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().rev().filter(|run| run.work.is_some())
    }

    /// The newest run that has none.
    pub fn last_run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.work.is_none())
    }
}

impl Run {
    fn new(run: &ledger::Run, work: Option<Work>, ahead: usize, lease: Duration) -> Self {
        let is_silent = |work: &Work| work.tasks.iter().all(|task| task.silent_seconds > lease.as_secs_f64());
        let state = match (&work, run.failure.as_ref().map(|error| error.kind)) {
            (Some(_), _) if ahead > 0 => State::Waiting,
            (Some(work), _) if is_silent(work) => State::Silent,
            (Some(_), _) => State::Running,
            (None, None) if run.is_over => State::Done,
            (None, None | Some(Kind::Stopped)) => State::Stopped,
            (None, Some(Kind::Superseded)) => State::Superseded,
            (None, Some(_)) => State::Failed,
        };
        let duration = if work.is_some() { ledger::between(run.started_at, ledger::now()) } else { run.duration() };
        let exit_code = run.failure.as_ref().map(|error| error.kind.exit_code()).or(run.is_over.then_some(0));
        Self {
            id: run.id.clone(),
            state,
            flags: run.flags.clone(),
            task_count: run.task_count,
            started_at: ledger::instant(run.started_at),
            seconds: duration.as_secs_f64(),
            exit_code: exit_code.filter(|_| work.is_none()),
            error: run.failure.as_ref().map(|error| error.message.clone()),
            advice: run.failure.as_ref().and_then(|error| error.advice.clone()),
            published: run.report.is_published,
            counts: run.report.named_counts().into_iter().collect(),
            first_rejects: IndexMap::new(),
            place: (state == State::Waiting).then_some(ahead),
            work,
        }
    }
}
