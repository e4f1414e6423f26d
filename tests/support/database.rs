//! A fresh database, queried without any of the product's code.

use std::sync::{LazyLock, Mutex};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::{DEADLINE, server_url, unique_name};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
    MariaDb,
}

impl Engine {
    /// The one of three spellings that this database takes.
    pub fn pick<T>(self, postgres: T, mysql: T, sqlite: T) -> T {
        match self {
            Self::Postgres => postgres,
            Self::MySql | Self::MariaDb => mysql,
            Self::Sqlite => sqlite,
        }
    }
}

/// An empty database, dropped at the end. See [`Session`] for the SQL that it takes.
pub struct Database {
    pub engine: Engine,
    pub name: String,
    pub url: String,
    home: Home,
    session: Mutex<Option<Session>>,
}

enum Home {
    Server(String),
    Folder { _kept: TempDir },
}

impl Database {
    pub fn new(engine: Engine) -> Self {
        if engine != Engine::Sqlite {
            return Self::on_server(engine, &server_url(&format!("{engine:?}").to_uppercase()));
        }
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}/test.db", folder.path().display());
        Self { engine, name: "main".into(), url, home: Home::Folder { _kept: folder }, session: Mutex::default() }
    }

    pub fn on_server(engine: Engine, server: &str) -> Self {
        let (name, mut url) = (unique_name(), Url::parse(server).unwrap());
        Session::open(engine, server).unwrap().execute(&format!("CREATE DATABASE {name}"));
        url.set_path(&name);
        Self { engine, name, url: url.into(), home: Home::Server(server.into()), session: Mutex::default() }
    }

    /// Another empty database on the same server.
    pub fn sibling(&self) -> Self {
        match &self.home {
            Home::Server(server) => Self::on_server(self.engine, server),
            Home::Folder { .. } => Self::new(self.engine),
        }
    }

    /// A connection of its own, for a transaction or another thread.
    pub fn session(&self) -> Session {
        Session::open(self.engine, &self.url).unwrap()
    }

    /// Connects anew after a failure, so it outlives a restart of the server.
    pub fn try_cells(&self, sql: &str) -> sqlx::Result<Vec<Vec<Option<String>>>> {
        let kept = self.session.lock().unwrap().take();
        let mut session = kept.map_or_else(|| Session::open(self.engine, &self.url), Ok)?;
        let cells = session.try_cells(sql)?;
        *self.session.lock().unwrap() = Some(session);
        Ok(cells)
    }

    /// Runs one statement or several.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// Each row as the server's own text, such as `a|1|NULL`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        lines(sql, self.try_cells(sql))
    }

    /// The whole number that a query gives.
    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.rows(sql).concat().parse().unwrap()
    }

    /// `SELECT COUNT(*) FROM` this.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.number(&format!("SELECT COUNT(*) FROM {from}")) as usize
    }

    /// The names of all tables, in order. Those of the ledger start with `feedmill_`.
    pub fn tables(&self) -> Vec<String> {
        let mut names = self.rows(self.engine.pick(
            "SELECT CASE schemaname WHEN 'public' THEN '' ELSE schemaname || '_' END || tablename FROM pg_tables \
             WHERE schemaname NOT IN ('pg_catalog', 'information_schema')",
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'VIEW'",
            "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name NOT LIKE 'sqlite%'",
        ));
        names.sort();
        names
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.session = Mutex::default();
        // A test may have crashed its own server.
        if let Home::Server(server) = &self.home
            && let Ok(mut session) = Session::open(self.engine, server)
        {
            let _ = session.try_cells(&format!("DROP DATABASE {} {}", self.name, self.engine.pick("(FORCE)", "", "")));
        }
    }
}

/// One connection. Everywhere, `"` quotes a name and `feedmill.runs` is a table of the ledger.
pub struct Session(Link);

enum Link {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Session {
    pub fn open(engine: Engine, url: &str) -> sqlx::Result<Self> {
        let connecting = async {
            Ok::<_, sqlx::Error>(match engine {
                Engine::Postgres => Link::Postgres(PgConnection::connect(url).await?),
                Engine::MySql | Engine::MariaDb => Link::MySql(MySqlConnection::connect(url).await?),
                Engine::Sqlite => {
                    let options = url.parse::<SqliteConnectOptions>()?.create_if_missing(true).busy_timeout(DEADLINE);
                    Link::Sqlite(SqliteConnection::connect_with(&options).await?)
                }
            })
        };
        let mut session = Self(RUNTIME.block_on(connecting)?);
        if let Link::MySql(_) = session.0 {
            session.try_cells("SET SESSION sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')")?;
        }
        Ok(session)
    }

    /// Every cell as the server's own text, or as its bytes in hexadecimal.
    pub fn try_cells(&mut self, sql: &str) -> sqlx::Result<Vec<Vec<Option<String>>>> {
        macro_rules! fetch {
            ($link:expr, $sql:expr) => {{
                let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe($sql)).fetch_all($link))?;
                rows.iter()
                    .map(|row| {
                        let bytes = |column| {
                            row.try_get_unchecked::<Vec<u8>, _>(column).map(|bytes| Some(format!("{bytes:x?}")))
                        };
                        (0..row.len()).map(|column| row.try_get_unchecked(column).or_else(|_| bytes(column))).collect()
                    })
                    .collect()
            }};
        }
        let prefixed = || sql.replace("feedmill.", "feedmill_");
        match &mut self.0 {
            Link::Postgres(link) => fetch!(link, sql.to_owned()),
            Link::MySql(link) => fetch!(link, prefixed()),
            Link::Sqlite(link) => fetch!(link, prefixed()),
        }
    }

    /// Runs one statement or several.
    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        lines(sql, self.try_cells(sql));
    }
}

#[track_caller]
fn lines(sql: &str, cells: sqlx::Result<Vec<Vec<Option<String>>>>) -> Vec<String> {
    let line = |row: Vec<Option<String>>| {
        row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
    };
    match cells {
        Ok(rows) => rows.into_iter().map(line).collect(),
        Err(error) => panic!("{error}\nin: {sql}"),
    }
}
