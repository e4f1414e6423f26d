//! The status for people: a line per feed, then whatever needs explaining.

use std::time::Duration;

use console::Style;

use super::facts::{Feed, Run, State, Status};
use crate::cli::table::Table;
use crate::cli::{phase, text};
use crate::human::{self, count};
use crate::ledger::{Stage, Work};

pub fn render(status: &Status, with_history: bool) -> String {
    if status.feeds.is_empty() {
        return text::fit(&format!("No feed has had a run in {}. DATABASE_URL says where to look.", status.database));
    }
    let mut parts = vec![overview(&status.feeds)];
    for feed in &status.feeds {
        parts.extend(feed.live_runs().map(|run| live(feed, run)));
        let last = feed.last_run().filter(|run| run.state != State::Superseded);
        parts.extend(last.and_then(|run| trouble(feed, run)));
        if with_history {
            parts.push(history(feed));
        }
    }
    parts.join("\n\n")
}

fn overview(feeds: &[Feed]) -> String {
    let mut table = Table::new(["FEED", "STATE", "LAST SUCCESS", ">TOOK", ">ROWS", ">REJECTED"]);
    for feed in feeds {
        let Some(run) = feed.live_runs().next().or(feed.last_run()) else { continue };
        let age = feed.age_seconds.map_or("never".into(), |age| format!("{} ago", time(age)));
        let age = if feed.stale { format!("{age}, stale") } else { age };
        table.row([feed.name.clone(), state(run), age, time(run.seconds), count(feed.rows), rejected(run)]);
        table.style(1, colour(run.state));
        table.style(2, if feed.stale { Style::new().red() } else { Style::new() });
    }
    table.to_string()
}

fn live(feed: &Feed, run: &Run) -> String {
    let (Some(work), head) = (&run.work, feed.live_runs().next().unwrap_or(run)) else { return String::new() };
    if let Some(place) = run.place {
        let ahead = head.work.iter().flat_map(|work| work.phases.first()).map(phase::words).collect::<String>();
        let title = title(feed, run, &format!("has waited {} and is number {place} in line", time(run.seconds)));
        return format!("{title}\n{}", text::labelled("  ", &format!("behind run {}: {ahead}", head.id)));
    }
    let tasks = format!("{} of {} tasks", work.tasks.len(), run.task_count);
    let mut lines = vec![title(feed, run, &format!("began {} ago and has {tasks}", time(run.seconds)))];
    lines.extend(work.phases.iter().map(|phase| text::labelled("  ", &phase::bar(phase))));
    if run.state == State::Silent {
        let advice = "No task has shown a sign of life for a lease. They were killed, and a retry or the next run \
                      takes over; or a long SQLite transaction holds up their heartbeats.";
        lines.push(text::labelled("  ", advice));
    }
    lines.extend(run.error.iter().map(|error| text::labelled("  a task ended early: ", error)));
    lines.push(format!("\n{}", shards(work)));
    lines.join("\n")
}

/// Shard I is the work that task I takes first, so one row shows both.
fn shards(work: &Work) -> String {
    let mut table = Table::new([">SHARD", ">LOADED", ">SYNCED", "HELD BY", "ITS OWN TASK"]);
    let indexes = work.shards.iter().map(|shard| shard.shard).chain(work.tasks.iter().map(|task| task.index));
    for index in indexes.collect::<std::collections::BTreeSet<_>>() {
        let shard = work.shards.iter().find(|shard| shard.shard == index).cloned().unwrap_or_default();
        let part = |done, total| if total == 0 { "-".into() } else { format!("{}/{}", count(done), count(total)) };
        let holders = shard.holders.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let task = match work.tasks.iter().find(|task| task.index == index) {
            None => "absent".into(),
            // A live task beats every second.
            Some(task) if task.silent_seconds >= 5.0 => format!("silent for {}", time(task.silent_seconds)),
            Some(task) if task.doing.is_empty() => "idle".into(),
            Some(task) => task.doing.join(", "),
        };
        let holders = if holders.is_empty() { "-".into() } else { format!("task {holders}") };
        table.row([
            index.to_string(),
            part(shard.loaded, shard.to_load),
            part(shard.synced, shard.to_sync),
            holders,
            task,
        ]);
    }
    table.to_string()
}

/// Why a run failed or left something out, and what to do about it.
fn trouble(feed: &Feed, run: &Run) -> Option<String> {
    let mut lines: Vec<_> = run.error.iter().chain(&run.advice).map(|line| text::labelled("  ", line)).collect();
    // A failure's own message has the example that matters.
    if run.state == State::Done && !run.first_rejects.is_empty() {
        let firsts =
            Stage::FAULTS.iter().filter_map(|stage| Some((stage.effect(), run.first_rejects.get(stage.name())?)));
        lines.extend(firsts.map(|(effect, reject)| text::labelled("  ", &format!("first {effect}: {reject}"))));
        lines.push(text::labelled("  ", &format!("`feedmill rejects {}` lists them all.", feed.name)));
    }
    let outcome = match (run.state, run.exit_code) {
        (State::Done, _) => "is done, with rejects".into(),
        (State::Failed, Some(code)) => format!("failed with exit {code}"),
        (state, _) => format!("was {}", <&str>::from(state)),
    };
    (!lines.is_empty()).then(|| format!("{}\n{}", title(feed, run, &outcome), lines.join("\n")))
}

fn history(feed: &Feed) -> String {
    let mut table = Table::new(["RUN", "STARTED UTC", "STATE", ">TOOK", ">READ", ">CHANGED", ">REJECTED"]);
    for run in &feed.runs {
        let changed = ["inserted", "updated", "deleted"].map(|name| run.counts[name]).iter().sum();
        let changed = if run.published { count(changed) } else { "-".into() };
        let started = run.started_at.strftime("%m-%d %H:%M").to_string();
        let read = count(run.counts["read"]);
        table.row([run.id.clone(), started, state(run), time(run.seconds), read, changed, rejected(run)]);
        table.style(2, colour(run.state));
    }
    table.to_string()
}

fn title(feed: &Feed, run: &Run, what: &str) -> String {
    let flags = if run.flags.is_empty() { String::new() } else { format!(" ({})", run.flags) };
    Style::new().bold().apply_to(text::fit(&format!("{}: run {}{flags} {what}", feed.name, run.id))).to_string()
}

fn state(run: &Run) -> String {
    match (run.state, run.exit_code) {
        (State::Failed, Some(code)) => format!("failed {code}"),
        (state, _) => <&str>::from(state).into(),
    }
}

fn rejected(run: &Run) -> String {
    count(run.counts["rejected"] + run.counts["index_rejected"])
}

fn colour(state: State) -> Style {
    match state {
        State::Done => Style::new().green(),
        State::Running | State::Waiting => Style::new().cyan(),
        State::Silent | State::Stopped | State::Superseded => Style::new().yellow(),
        State::Failed => Style::new().red(),
    }
}

fn time(seconds: f64) -> String {
    human::duration(Duration::from_secs_f64(seconds))
}
