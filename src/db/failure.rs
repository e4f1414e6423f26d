//! Turns a driver's error into a kind, a place and advice.

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;
use sqlx::sqlite::SqliteError;

use super::link::Server;
use crate::error::{Error, Kind};

const CREDENTIALS: &str = "Check the user, the password and the database's name in DATABASE_URL.";
const GRANTS: &str = "Give the database user the grants listed in docs/app-tables.md.";
const REACH: &str = "Check that the database is running and that DATABASE_URL names it, then run again.";
const DISK: &str = "Free disk space on the database server, then run again.";
const TOO_WIDE: &str = "a row would be wider than InnoDB allows; docs/app-tables.md tells how many text columns fit";
const CERTIFICATE: &str = "Check the TLS options in DATABASE_URL, and that they name the server's authority.";

/// For [`Kind::Refused`], the message is the cause alone and the advice holds the offending values.
pub(super) fn explain(error: &sqlx::Error, server: &Server) -> Error {
    let (kind, cause, advice) = match error {
        sqlx::Error::Database(error) => match classify(error.as_ref()) {
            (Kind::Refused, _) => return refusal(error.as_ref()),
            (kind, advice) => (kind, error.message().to_owned(), advice),
        },
        sqlx::Error::Io(error) if error.to_string().contains("certificate") => {
            (Kind::Setup, error.to_string(), Some(CERTIFICATE))
        }
        // A socket may still appear; a certificate's file will not.
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::NotFound && !server.is_socket() => {
            (Kind::Setup, "a certificate or key file does not exist".into(), Some(CERTIFICATE))
        }
        sqlx::Error::Tls(error) => (Kind::Setup, error.to_string(), Some(CERTIFICATE)),
        sqlx::Error::Configuration(error) => (Kind::Setup, error.to_string(), None),
        sqlx::Error::Io(error) => (Kind::Service, error.to_string(), Some(REACH)),
        other => (Kind::Service, other.to_string(), Some(REACH)),
    };
    Error { advice: advice.map(String::from), ..Error::new(kind, format!("{server}: {cause}")) }
}

/// Whether another process holds SQLite's write lock.
pub(super) fn is_busy(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(sqlite_code) == Some(5)
}

fn sqlite_code(error: &dyn DatabaseError) -> Option<u32> {
    error.try_downcast_ref::<SqliteError>()?;
    Some(error.code()?.parse::<u32>().ok()? & 0xff)
}

fn classify(error: &dyn DatabaseError) -> (Kind, Option<&'static str>) {
    if let Some(code) = sqlite_code(error) {
        return match code {
            13 => (Kind::Service, Some(DISK)),
            5 | 6 | 7 | 10 | 15 => (Kind::Service, None),
            18..=20 => (Kind::Refused, None),
            8 | 14 => (Kind::Setup, Some("Check that the file's folder exists and is writable.")),
            _ => (Kind::Setup, None),
        };
    }
    match error.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number) {
        Some(1044 | 1045 | 1046 | 1049 | 1698) => return (Kind::Setup, Some(CREDENTIALS)),
        Some(1142 | 1143 | 1227) => return (Kind::Setup, Some(GRANTS)),
        Some(3 | 1021 | 1114) => return (Kind::Service, Some(DISK)),
        // Another feed has just added the same column or index; the next try will see it.
        Some(1060 | 1061) => return (Kind::Service, None),
        Some(1203 | 1205 | 1226 | 1290 | 1317 | 1412 | 1836 | 1927 | 1969 | 3024 | 4031) => {
            return (Kind::Service, None);
        }
        Some(1118 | 1265 | 1364 | 1366 | 1442 | 1644 | 3140 | 3819 | 3854 | 3988 | 4025) => {
            return (Kind::Refused, None);
        }
        _ => {}
    }
    // What is left goes by SQLSTATE, which PostgreSQL and MySQL share.
    match error.code().unwrap_or_default().as_ref() {
        "53100" => (Kind::Service, Some(DISK)),
        "42501" => (Kind::Setup, Some(GRANTS)),
        "54000" => (Kind::Refused, None),
        "55P03" => (Kind::Service, Some("Another session holds a lock on the table; run again when it has ended.")),
        state => match state.get(..2).unwrap_or_default() {
            "28" | "3D" => (Kind::Setup, Some(CREDENTIALS)),
            "08" if error.message().contains("authentication failed") => (Kind::Setup, Some(CREDENTIALS)),
            "08" | "25" | "40" | "53" | "57" | "58" | "XX" => (Kind::Service, Some(REACH)),
            "22" | "23" | "44" | "45" | "P0" => (Kind::Refused, None),
            _ => (Kind::Setup, None),
        },
    }
}

fn refusal(error: &dyn DatabaseError) -> Error {
    let duplicate = error.message().strip_prefix("Duplicate entry ").and_then(|rest| rest.rsplit_once(" for key "));
    let (cause, values) = match duplicate {
        Some((values, key)) => (format!("duplicate entry for the unique key {key}"), Some(values)),
        None if error.message().starts_with("Row size too large") => (TOO_WIDE.into(), None),
        None => (error.message().into(), error.try_downcast_ref::<PgDatabaseError>().and_then(PgDatabaseError::detail)),
    };
    Error { advice: values.map(String::from), ..Error::new(Kind::Refused, cause) }
}
