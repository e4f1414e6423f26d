//! Named points at which the tests make a task crash or freeze.
//!
//! Without the `faults` feature a point is an empty function. With it, `FEEDMILL_FAULT` is
//! `ACTION:POINT[:N]`: on reaching POINT for the Nth time (default 1), the process is killed
//! (`crash`) or stopped until SIGCONT (`freeze`). `FEEDMILL_FAULT_TRACE` names a file to which
//! every point reached is appended, so that a test can list them.

/// Marks the moment `{step}.{moment}`, such as `load.before_commit`.
#[cfg(not(feature = "faults"))]
#[inline]
pub fn point(_step: &str, _moment: &str) {}

/// Marks the moment `{step}.{moment}`, such as `load.before_commit`.
#[cfg(feature = "faults")]
pub fn point(step: &str, moment: &str) {
    use std::io::Write;
    use std::sync::atomic::{AtomicU32, Ordering};

    static REACHED: AtomicU32 = AtomicU32::new(0);
    let name = format!("{step}.{moment}");
    if let Ok(path) = std::env::var("FEEDMILL_FAULT_TRACE") {
        let mut trace = std::fs::File::options().create(true).append(true).open(path).expect("trace file");
        trace.write_all(format!("{name}\n").as_bytes()).expect("trace file");
    }
    let fault = std::env::var("FEEDMILL_FAULT").unwrap_or_default();
    let mut parts = fault.split(':');
    let (action, point, nth) = (parts.next(), parts.next(), parts.next().unwrap_or("1"));
    if point != Some(&name) || (REACHED.fetch_add(1, Ordering::SeqCst) + 1).to_string() != nth {
        return;
    }
    let signal = if action == Some("freeze") { "STOP" } else { "KILL" };
    // On Linux it is aimed at this thread, which could otherwise run on until the main one has woken up.
    let thread = std::fs::read_link("/proc/thread-self").unwrap_or_else(|_| std::process::id().to_string().into());
    let command = format!("kill -{signal} {}", thread.file_name().unwrap_or_default().display());
    std::process::Command::new("/bin/sh").args(["-c", &command]).status().expect("a shell");
}
