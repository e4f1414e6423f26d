//! The servers, the working folder and the stopwatch.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use feedmill::db::{Database, Mode, Settings};

use crate::feed::{self, Catalog, Record};

pub struct Rig {
    pub records: u64,
    pub catalog: Catalog,
    pub runtime: tokio::runtime::Runtime,
    folder: tempfile::TempDir,
}

/// What one command took.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub seconds: f64,
    peak_kib: u64,
    publish: f64,
}

impl Rig {
    pub fn new(records: u64) -> Self {
        let rig = Self {
            records,
            catalog: Catalog::new(),
            runtime: tokio::runtime::Runtime::new().unwrap(),
            folder: tempfile::tempdir().unwrap(),
        };
        rig.write("feed.csv", rig.delivery(|_| 0));
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Every record, in the edition that `edition` gives for its number.
    pub fn delivery(&self, edition: impl Fn(u64) -> u64) -> impl Iterator<Item = Record> {
        (0..self.records).map(move |number| self.catalog.record(number, edition(number)))
    }

    pub fn write(&self, name: &str, records: impl Iterator<Item = Record>) {
        feed::write(&self.path(name), &feed::FIELDS, records);
    }

    /// Writes the spec that commands use from now on. `source` is the inside of its `source`.
    pub fn spec(&self, source: &str, rest: &str) {
        std::fs::write(self.path("feed.yaml"), format!("name: bench\nsource: {{ {source} }}\ntable: products\n{rest}"))
            .unwrap();
    }

    /// An empty database on `POSTGRES`, `MYSQL` or `SQLITE`, by its URL.
    pub fn database(&self, server: &str) -> String {
        if server == "SQLITE" {
            ["", "-wal", "-shm"]
                .iter()
                .for_each(|end| drop(std::fs::remove_file(self.path(&format!("bench.db{end}")))));
            return format!("sqlite://{}", self.path("bench.db").display());
        }
        let url = server_url(server);
        self.administer(&url, &["DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench"]);
        format!("{}/bench", url.rsplit_once('/').unwrap().0)
    }

    /// Runs statements that no transaction may hold.
    fn administer(&self, url: &str, statements: &[&'static str]) {
        use sqlx::{Connection, MySqlConnection, PgConnection, raw_sql};
        for &statement in statements {
            let running = async {
                match url.starts_with("postgres") {
                    true => raw_sql(statement).execute(&mut PgConnection::connect(url).await?).await.map(drop),
                    false => raw_sql(statement).execute(&mut MySqlConnection::connect(url).await?).await.map(drop),
                }
            };
            self.runtime.block_on(running).unwrap();
        }
    }

    pub fn execute(&self, database: &str, sql: &str) {
        self.runtime
            .block_on(async {
                let database = open(database);
                let mut tx = database.begin(Mode::Write).await?;
                tx.execute(sql, &[]).await?;
                tx.commit().await
            })
            .unwrap();
    }

    /// Has a database do what it does between two deliveries.
    pub fn settle(&self, database: &str) {
        if database.starts_with("postgres") {
            self.administer(database, &["VACUUM ANALYZE", "CHECKPOINT"]);
        }
    }

    /// The command, for a settled database.
    pub fn feedmill(&self, database: &str, arguments: &str) -> Command {
        self.settle(database);
        let binary = std::env::var("FEEDMILL_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_feedmill").into());
        let mut command = Command::new(binary);
        command.args(arguments.split(' ')).current_dir(self.folder.path()).env_clear().env("DATABASE_URL", database);
        command
    }

    pub fn run(&self, database: &str) -> Timing {
        self.time(&mut self.feedmill(database, "run feed.yaml"))
    }

    pub fn time(&self, command: &mut Command) -> Timing {
        self.time_together(std::slice::from_mut(command))
    }

    /// Runs commands at once. They must all succeed.
    pub fn time_together(&self, commands: &mut [Command]) -> Timing {
        let file = |name: &str| Stdio::from(std::fs::File::create(self.path(name)).unwrap());
        flush_writes();
        let start = Instant::now();
        let mut children: Vec<Child> = commands
            .iter_mut()
            .map(|command| command.stdout(file("out")).stderr(file("log")).spawn().unwrap())
            .collect();
        let mut peak_kib = 0;
        for child in &mut children {
            while child.try_wait().unwrap().is_none() {
                peak_kib = peak_kib.max(peak_of(child.id()).unwrap_or_default());
                std::thread::sleep((start.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(20)));
            }
            assert!(child.wait().unwrap().success(), "{}", std::fs::read_to_string(self.path("log")).unwrap());
        }
        Timing {
            seconds: start.elapsed().as_secs_f64(),
            peak_kib,
            publish: publish_seconds(&self.path("out")).unwrap_or_default(),
        }
    }
}

pub fn server_url(server: &str) -> String {
    std::env::var(format!("FEEDMILL_TEST_{server}_URL")).expect("run benches/run")
}

pub fn open(url: &str) -> Database {
    let long = Duration::from_secs(600);
    Database::open(
        url,
        Settings { connections: 1, timeout: long, lease: long, holder: "bench".into(), read_only: false },
    )
    .unwrap()
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    flush_writes();
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn report(name: &str, timing: Timing, floor: f64) {
    let Timing { seconds, peak_kib, publish } = timing;
    let publish = if publish > 0.0 { format!("{:.0}%", 100.0 * publish / seconds) } else { String::new() };
    println!("| {name} | {seconds:.2} | {floor:.2} | {:.2} | {} | {publish} |", seconds / floor, peak_kib / 1024);
}

/// So that one case does not pay for the files of the last.
fn flush_writes() {
    Command::new("sync").status().unwrap();
}

fn peak_of(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn publish_seconds(summary: &Path) -> Option<f64> {
    let summary = std::io::BufReader::new(std::fs::File::open(summary).ok()?);
    serde_json::from_reader::<_, serde_json::Value>(summary).ok()?["seconds"]["publish"].as_f64()
}
