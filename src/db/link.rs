//! One connection, to any of the three databases.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Arguments, AssertSqlSafe, ConnectOptions, Connection};

use super::copy::Copied;
use super::{Dialect, Fetched, Mode, Settings, failure};
use crate::error::{Error, Result};

/// A writer waits this many time-outs for SQLite's lock, which a large publish holds for minutes.
const SQLITE_LOCK_TIMEOUTS: u32 = 30;

/// A statement's parameter.
#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    /// A whole number.
    Number(i64),
    /// Text without NUL.
    Text(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
}

macro_rules! param_from {
    ($($from:ty => |$value:ident| $param:expr;)*) => {$(
        impl<'a> From<$from> for Param<'a> {
            fn from($value: $from) -> Self {
                $param
            }
        }
    )*};
}

param_from! {
    i64 => |number| Param::Number(number);
    u64 => |number| Param::Number(number as i64);
    u32 => |number| Param::Number(number.into());
    &'a str => |text| Param::Text(text);
    &'a String => |text| Param::Text(text);
    &'a [u8] => |bytes| Param::Bytes(bytes);
}

/// Where the database is. It holds the password, so only `Display` may show it.
pub(super) enum Server {
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

impl Server {
    pub fn parse(url: &str, settings: &Settings) -> Result<Self> {
        let server = match url.split(':').next().unwrap_or_default() {
            // libpq allows a user before an empty host, as in Cloud SQL's socket URLs; `url` does not.
            "postgres" | "postgresql" => {
                PgConnectOptions::from_str(&url.replacen("@/", "@localhost/", 1)).map(|options| {
                    let options = options.application_name(&session_name(&settings.holder)).extra_float_digits(None);
                    Self::Postgres(options.disable_statement_logging().into())
                })
            }
            "mysql" | "mariadb" => MySqlConnectOptions::from_str(&url.replacen("@/", "@localhost/", 1))
                .map(|options| Self::MySql(options.charset("utf8mb4").disable_statement_logging().into())),
            "sqlite" => SqliteConnectOptions::from_str(url).map(|options| Self::sqlite(options, settings)),
            _ => return Err(Error::setup("DATABASE_URL must start with postgres://, mysql:// or sqlite://")),
        };
        // The parser's message may quote a part of the password.
        server.map_err(|_| {
            Error::setup("DATABASE_URL is not a valid URL, or one of its options has a wrong value")
                .advise("Percent-encode characters such as @, / and # in the password.")
        })
    }

    fn sqlite(options: SqliteConnectOptions, settings: &Settings) -> Self {
        let options = match (settings.read_only, options.get_filename().exists()) {
            (true, true) => options.pragma("query_only", "ON"),
            (true, false) => options.in_memory(true),
            (false, _) => options
                .create_if_missing(true)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Normal),
        };
        let options = options.busy_timeout(Duration::from_secs(1)).row_buffer_size(1024);
        Self::Sqlite(options.pragma("journal_size_limit", "67108864").disable_statement_logging().into())
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Postgres(_) => Dialect::Postgres,
            Self::MySql(_) => Dialect::MySql,
            Self::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub fn is_socket(&self) -> bool {
        match self {
            Self::Postgres(options) => options.get_socket().is_some() || options.get_host().starts_with('/'),
            Self::MySql(options) => options.get_socket().is_some(),
            Self::Sqlite(_) => false,
        }
    }

    pub async fn connect(&self, settings: &Settings) -> Result<Link> {
        let connecting = async {
            Ok(match self {
                Self::Postgres(options) => Link::Postgres(options.connect().await?),
                Self::Sqlite(options) => Link::Sqlite(options.connect().await?),
                Self::MySql(options) => {
                    let mut link = Link::MySql(options.connect().await?);
                    let seconds = settings.lease.as_secs().max(2);
                    // The mode is set whole, since literals rely on backslash escapes.
                    let session = format!(
                        "SET SESSION sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
                         wait_timeout = {seconds}, net_read_timeout = {seconds}, net_write_timeout = {seconds}, \
                         lock_wait_timeout = 2, innodb_lock_wait_timeout = 86400, sort_buffer_size = 16777216; \
                         SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
                    );
                    link.execute(session, &[]).await?;
                    link
                }
            })
        };
        match tokio::time::timeout(settings.timeout, connecting).await {
            Ok(link) => link.map_err(|error| failure::explain(&error, self)),
            Err(_) => Err(failure::explain(&sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()), self)),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (product, socket, host, port) = match self {
            Self::Sqlite(options) => return write!(f, "SQLite file {}", options.get_filename().display()),
            Self::Postgres(options) => ("PostgreSQL", options.get_socket(), options.get_host(), options.get_port()),
            Self::MySql(options) => ("MySQL", options.get_socket(), options.get_host(), options.get_port()),
        };
        match socket {
            Some(path) => write!(f, "{product} at {}", path.display()),
            None => write!(f, "{product} at {host}:{port}"),
        }
    }
}

pub(super) fn session_name(holder: &str) -> String {
    format!("feedmill {holder}")
}

pub(super) enum Link {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Link {
    pub async fn begin(&mut self, mode: Mode, settings: &Settings) -> sqlx::Result<()> {
        let statement = match (&self, mode) {
            (Self::Postgres(_), _) => {
                let begin = match mode {
                    Mode::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                    Mode::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
                    Mode::Scratch | Mode::Heartbeat => {
                        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off"
                    }
                };
                let lease = settings.lease.as_millis().max(2000);
                // Without keepalives, a gateway drops a connection that is quiet during a long statement.
                format!(
                    "{begin}; SET LOCAL idle_in_transaction_session_timeout = {lease}; \
                     SET LOCAL statement_timeout = 0; SET LOCAL jit = off; SET LOCAL tcp_keepalives_idle = 60"
                )
            }
            (Self::MySql(_), Mode::Read) => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY".into()
            }
            (Self::Sqlite(_), Mode::Write | Mode::Scratch | Mode::Heartbeat) => "BEGIN IMMEDIATE".into(),
            _ => "BEGIN".into(),
        };
        let deadline = Instant::now() + settings.timeout * SQLITE_LOCK_TIMEOUTS;
        loop {
            match self.execute(statement.clone(), &[]).await {
                Err(error) if failure::is_busy(&error) && Instant::now() < deadline => {}
                begun => return begun.map(drop),
            }
        }
    }

    pub async fn execute(&mut self, sql: String, params: &[Param<'_>]) -> sqlx::Result<u64> {
        let sql = AssertSqlSafe(sql);
        Ok(match self {
            Self::Postgres(link) if params.is_empty() => sqlx::raw_sql(sql).execute(link).await?.rows_affected(),
            Self::Postgres(link) => {
                let query = sqlx::query_with(sql, bind::<PgArguments>(params)?);
                query.persistent(false).execute(link).await?.rows_affected()
            }
            Self::MySql(link) => sqlx::raw_sql(sql).execute(link).await?.rows_affected(),
            Self::Sqlite(link) => {
                let query = sqlx::query_with(sql, bind::<SqliteArguments>(params)?);
                query.persistent(false).execute(link).await?.rows_affected()
            }
        })
    }

    pub async fn fetch(&mut self, sql: String, params: &[Param<'_>]) -> sqlx::Result<Vec<Fetched>> {
        let sql = AssertSqlSafe(sql);
        Ok(match self {
            // Unnamed statements, because PgBouncer before 1.21 cannot track named ones.
            Self::Postgres(link) => {
                let query = sqlx::query_with(sql, bind::<PgArguments>(params)?).persistent(false);
                query.fetch_all(link).await?.into_iter().map(Fetched::Postgres).collect()
            }
            Self::MySql(link) => sqlx::raw_sql(sql).fetch_all(link).await?.into_iter().map(Fetched::MySql).collect(),
            Self::Sqlite(link) => {
                let query = sqlx::query_with(sql, bind::<SqliteArguments>(params)?).persistent(false);
                query.fetch_all(link).await?.into_iter().map(Fetched::Sqlite).collect()
            }
        })
    }

    pub async fn each(&mut self, sql: String, mut visit: impl FnMut(&Fetched)) -> sqlx::Result<()> {
        let mut rows = match self {
            // For each row of a plain query, the driver allocates and enters a span.
            Self::Postgres(link) => {
                let mut messages = link.copy_out_raw(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)")).await?;
                let mut row = Fetched::Copied(Copied::default());
                while let Some(message) = messages.try_next().await? {
                    if let Fetched::Copied(copied) = &mut row
                        && copied.advance(message).is_some()
                    {
                        visit(&row);
                    }
                }
                return Ok(());
            }
            Self::MySql(link) => sqlx::raw_sql(AssertSqlSafe(sql)).fetch(link).map_ok(Fetched::MySql).boxed(),
            Self::Sqlite(link) => sqlx::raw_sql(AssertSqlSafe(sql)).fetch(link).map_ok(Fetched::Sqlite).boxed(),
        };
        while let Some(row) = rows.try_next().await? {
            visit(&row);
        }
        Ok(())
    }

    /// A failure to say goodbye changes nothing.
    pub async fn close(self) {
        let _ = match self {
            Self::Postgres(link) => link.close().await,
            Self::MySql(link) => link.close().await,
            Self::Sqlite(link) => link.close().await,
        };
    }
}

fn bind<A: Arguments>(params: &[Param<'_>]) -> sqlx::Result<A>
where
    for<'v> i64: sqlx::Encode<'v, A::Database> + sqlx::Type<A::Database>,
    for<'v> &'v str: sqlx::Encode<'v, A::Database> + sqlx::Type<A::Database>,
    for<'v> &'v [u8]: sqlx::Encode<'v, A::Database> + sqlx::Type<A::Database>,
{
    let mut arguments = A::default();
    for param in params {
        match *param {
            Param::Number(number) => arguments.add(number),
            Param::Text(text) => arguments.add(text),
            Param::Bytes(bytes) => arguments.add(bytes),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}
