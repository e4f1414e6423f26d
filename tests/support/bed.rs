//! Everything that one test has to itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{Database, Engine, Process, Runner, Search, server_url, wait_until};

/// A folder, an empty database and perhaps a search alias. All are removed at the end.
pub struct Bed {
    pub db: Database,
    pub search: Option<Search>,
    folder: TempDir,
}

impl Bed {
    pub fn new(engine: Engine) -> Self {
        Self::on(Database::new(engine), None)
    }

    pub fn with_search(engine: Engine) -> Self {
        Self::on(Database::new(engine), Some(Search::new(&server_url("SEARCH"))))
    }

    pub fn on(db: Database, search: Option<Search>) -> Self {
        Self { db, search, folder: TempDir::new().unwrap() }
    }

    /// Another empty bed on the same servers.
    pub fn twin(&self) -> Self {
        Self::on(self.db.sibling(), self.search.as_ref().map(|search| Search::new(&search.url)))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Replaces a file in one step, so that a running task sees the old one or the new.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (self.folder().join(".draft"), self.folder().join(name));
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path
    }

    /// The binary with these arguments, in this folder and on these servers. A spec gets its
    /// alias from `${INDEX}`.
    pub fn command(&self, arguments: &[&str]) -> Runner {
        let runner = Runner::new(self.folder()).args(arguments).env("DATABASE_URL", &self.db.url);
        match &self.search {
            Some(search) => runner.env("ELASTICSEARCH_URL", &search.url).env("INDEX", &search.alias),
            None => runner.env("INDEX", "catalog"),
        }
    }

    /// `feedmill run feed.yaml`.
    pub fn run(&self) -> Runner {
        self.command(&["run", "feed.yaml"])
    }

    /// Whether a spec may have `search`.
    pub fn has_index(&self) -> bool {
        self.search.is_some() || self.db.engine == Engine::Sqlite
    }

    /// The documents behind the alias by id, from the server or from SQLite's own index.
    #[track_caller]
    pub fn documents(&self) -> BTreeMap<String, Value> {
        if let Some(search) = &self.search {
            return search.documents();
        }
        let indexes = self.db.rows("SELECT name FROM feedmill.indexes WHERE is_aliased = 1");
        let rows =
            indexes.iter().flat_map(|index| self.db.try_cells(&format!("SELECT id, document FROM {index}")).unwrap());
        let parse = |json: &Option<String>| serde_json::from_str(json.as_ref().unwrap()).unwrap();
        rows.map(|row| (row[0].clone().unwrap(), parse(&row[1]))).collect()
    }

    /// Stops a task where it is. Nothing can take SQLite's write lock from a frozen process, so
    /// there it is stopped between two transactions.
    pub fn freeze(&self, task: &mut Process) {
        let mut session = self.db.session();
        session.execute(self.db.engine.pick("BEGIN", "BEGIN", "BEGIN IMMEDIATE"));
        task.signal("STOP");
        wait_until("the task is frozen", || task.is_frozen());
        session.execute("ROLLBACK");
    }

    /// Stops a task at a fault point that its retry reaches too, but not while its heartbeat has SQLite's lock.
    #[track_caller]
    pub fn freeze_at(&self, runner: &Runner, point: &str) -> Process {
        loop {
            let task = runner.frozen_at(point);
            let probe = "PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; ROLLBACK";
            if self.db.engine != Engine::Sqlite || self.db.session().try_cells(probe).is_ok() {
                return task;
            }
        }
    }

    /// After a whole run, nothing of any run's work in progress may be left.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let tables = self.db.tables();
        assert!(!tables.iter().any(|name| name.contains("_stage_")), "staging is left: {tables:?}");
        for rows in [
            "feedmill.spool",
            "feedmill.blocks WHERE list IN ('staged', 'queue')",
            "feedmill.runs WHERE ended_at IS NULL",
        ] {
            assert_eq!(self.db.count(rows), 0, "rows are left in {rows}");
        }
        let local = || tables.iter().filter(|name| name.ends_with("_words")).cloned().collect();
        let indexes = self.search.as_ref().map_or_else(local, Search::indexes);
        assert_eq!(indexes.len(), usize::from(self.has_index()), "stray indexes: {indexes:?}");
    }
}
