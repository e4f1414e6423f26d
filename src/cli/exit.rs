//! The end of the process: its last words, also after a panic or a signal.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::log;
use super::output::Output;
use super::summary::Summary;
use crate::error::{Error, Kind, Result};

/// Cloud Run kills a task ten seconds after telling it to stop. These two fit in that.
const TIME_TO_STOP: Duration = Duration::from_secs(7);
const TIME_FOR_LAST_WORDS: Duration = Duration::from_secs(1);

static OWED: Mutex<Option<Summary>> = Mutex::new(None);

/// Sets the summary with which the process will end, however it ends.
pub fn owe(summary: &Summary) {
    *OWED.lock().unwrap_or_else(PoisonError::into_inner) = Some(summary.clone());
}

/// Prints the summary that is owed, and then the failure, so that the last lines explain it.
pub fn last_words(failure: Option<&Error>) {
    let owed = OWED.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(summary) = owed {
        if let Some(path) = &summary.termination_log {
            // The same words are in the log, so nothing is lost if this fails.
            write_termination_log(path, &summary.brief(failure)).ok();
        }
        let text = if Output::is_terminal() { summary.table(failure) } else { summary.json(failure) };
        // The exit code tells what became of the data, whatever becomes of the summary.
        if let Err(error) = Output::print(text) {
            tracing::warn!("{error}");
        }
    }
    if let Some(failure) = failure {
        log::failure(failure);
    }
}

/// Kubernetes mounts its own file; where it has not, `/dev` is no place to make one.
fn write_termination_log(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = std::fs::File::options().write(true).truncate(true).create(!path.starts_with("/dev")).open(path)?;
    file.write_all(text.as_bytes())
}

/// Ends the process now, even if its output is blocked.
fn abort(error: Error) -> ! {
    let (code, (speaking, spoken)) = (error.kind.exit_code(), mpsc::channel());
    let speak = move || {
        last_words(Some(&error));
        speaking.send(())
    };
    if std::thread::Builder::new().spawn(speak).is_ok() {
        spoken.recv_timeout(TIME_FOR_LAST_WORDS).ok();
    }
    std::process::exit(code.into())
}

/// A thread that dies alone would leave the others waiting, and their heartbeat would keep its claim alive.
pub fn on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        abort(Error::bug(format!("panic{place}: {}", panic.payload_as_str().unwrap_or("no message"))));
    }));
}

/// Gives a token that SIGTERM and SIGINT cancel. If the process then does not end in time, or a
/// second Ctrl-C comes, it is ended from here.
pub fn on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let listening = || {
        // A runtime and a thread of its own, because whatever hangs may hold up the main ones.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut terminate, mut interrupt) = {
            let _inside = runtime.enter();
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
        };
        let stop = stop.clone();
        let watch = async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            stop.cancel();
            // Supervisors may repeat SIGTERM; only a person insists with a second Ctrl-C.
            tokio::time::timeout(TIME_TO_STOP, interrupt.recv()).await.ok();
            abort(
                Error::new(Kind::Stopped, "the task was told to stop, and did not get to hand its claims back")
                    .advise("Start it again with the same RUN_ID. Other tasks take over its work after a lease."),
            )
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))
    };
    listening().map_err(|error| Error::service(format!("cannot listen for signals: {error}")))?;
    Ok(stop)
}
