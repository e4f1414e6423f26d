//! Runs the real binary.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_until;

/// A command line, and an environment that holds nothing but what the test sets.
#[derive(Clone)]
#[must_use]
pub struct Runner {
    folder: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(String, String)>,
}

impl Runner {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), arguments: Vec::new(), variables: Vec::new() }
    }

    pub fn args(mut self, arguments: &[impl AsRef<OsStr>]) -> Self {
        self.arguments.extend(arguments.iter().map(Into::into));
        self
    }

    /// Sets a variable. The product takes an empty one as unset.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    /// Makes it task `index` of `count` in the run `id`.
    pub fn task(self, id: &str, index: usize, count: usize) -> Self {
        self.env("RUN_ID", id).env("TASK_INDEX", index).env("TASK_COUNT", count)
    }

    /// Every task of the run `id`.
    pub fn tasks(&self, id: &str, count: usize) -> Vec<Self> {
        (0..count).map(|index| self.clone().task(id, index, count)).collect()
    }

    pub fn spawn(&self) -> Process {
        // Files, because a full pipe would stall the process.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = Command::new(env!("CARGO_BIN_EXE_feedmill"))
            .current_dir(&self.folder)
            .args(&self.arguments)
            .env_clear()
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Process { child, stdout, stderr }
    }

    /// Runs it to its end, which must be exit 0.
    #[track_caller]
    pub fn succeeds(&self) -> Outcome {
        self.spawn().wait().succeeds()
    }

    /// Runs it to its end, which must be this exit code and a message with these words.
    #[track_caller]
    pub fn fails(&self, code: i32, words: &str) -> Outcome {
        self.spawn().wait().fails(code, words)
    }

    /// Runs it until it is killed at a fault point, such as `load.after_commit` or, for the third
    /// time there, `load.after_commit:3`.
    #[track_caller]
    pub fn crashes_at(&self, point: &str) {
        let outcome = self.clone().env("FEEDMILL_FAULT", format!("crash:{point}")).spawn().wait();
        assert_eq!(outcome.code, None, "it never reached {point} (is the `faults` feature on?)\n{outcome}");
    }

    /// Runs it until it stands still at a fault point. The signal `CONT` lets it go on.
    #[track_caller]
    pub fn frozen_at(&self, point: &str) -> Process {
        let mut process = self.clone().env("FEEDMILL_FAULT", format!("freeze:{point}")).spawn();
        wait_until(&format!("it freezes at {point}"), || {
            assert!(process.is_running(), "it never reached {point}\n{}", process.log());
            process.is_frozen()
        });
        process
    }
}

/// Starts all at once; each must exit 0.
#[track_caller]
pub fn together(runners: &[Runner]) -> Vec<Outcome> {
    let processes: Vec<Process> = runners.iter().map(Runner::spawn).collect();
    processes.into_iter().map(|process| process.wait().succeeds()).collect()
}

/// A started process, which is killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn is_frozen(&self) -> bool {
        let id = self.child.id().to_string();
        match std::fs::read_to_string(format!("/proc/{id}/status")) {
            Ok(status) => status.contains("State:\tT"),
            Err(_) => Command::new("ps").args(["-o", "state=", "-p", &id]).output().unwrap().stdout.starts_with(b"T"),
        }
    }

    /// Sends a signal, such as `KILL`, `TERM`, `STOP` or `CONT`, unless the process has ended.
    pub fn signal(&mut self, name: &str) {
        if self.is_running() {
            Command::new("/bin/sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status().unwrap();
        }
    }

    /// What it has written to stderr so far.
    pub fn log(&self) -> String {
        text(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_until(&format!("the log says {words:?}"), || self.log().contains(words));
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        wait_until("the process ends", || !self.is_running());
        Outcome { code: self.child.wait().unwrap().code(), stdout: text(&self.stdout), stderr: self.log() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() && std::thread::panicking() {
            eprintln!("log of the unfinished process {}:\n{}", self.child.id(), self.log());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into()
}

/// How a process ended.
pub struct Outcome {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The counts that add up to `read`.
    const FATES: [&str; 6] = ["inserted", "updated", "unchanged", "duplicate", "filtered", "rejected"];

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.fails(0, "")
    }

    #[track_caller]
    pub fn fails(self, code: i32, words: &str) -> Self {
        // A JSON log escapes the quotes in its messages.
        let says = |text: &str| text.contains(words) || text.replace("\\\"", "\"").contains(words);
        assert!(self.code == Some(code) && says(&self.stderr), "expected exit {code} and {words:?}\n{self}");
        self
    }

    /// The JSON on stdout.
    #[track_caller]
    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON: {error}\n{self}"))
    }

    /// A number in the summary, such as `read` or `task/loaded`.
    #[track_caller]
    pub fn count(&self, path: &str) -> usize {
        let number = self.summary().pointer(&format!("/{path}")).and_then(Value::as_u64);
        number.unwrap_or_else(|| panic!("the summary has no {path}\n{self}")) as usize
    }

    /// The counts that are not 0, such as `2 inserted, 1 rejected, 3 deleted`. They must add up.
    #[track_caller]
    pub fn totals(&self) -> String {
        assert_eq!(self.count("read"), Self::FATES.map(|fate| self.count(fate)).iter().sum::<usize>(), "{self}");
        let shown = Self::FATES.into_iter().chain(["deleted"]).filter(|name| self.count(name) > 0);
        shown.map(|name| format!("{} {name}", self.count(name))).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit: {:?}\nstdout: {}\nstderr: {}", self.code, self.stdout, self.stderr)
    }
}
