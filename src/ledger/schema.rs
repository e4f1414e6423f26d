//! The ledger's tables and their version.

use crate::db::{Database, Dialect, Mode, Tx};
use crate::error::{Error, Result};
use crate::model::Type;
use crate::params;

/// Covers the tables below, the JSON in them and the format of blocks and chunks.
const VERSION: u64 = 1;

/// Whether the database holds a ledger. One from a later release is an error.
pub async fn exists(tx: &mut Tx<'_>) -> Result<bool> {
    if !tx.has_table(&tx.dialect().own_table("versions")).await? {
        return Ok(false);
    }
    match tx.number("SELECT MAX(version) FROM feedmill.versions", &[]).await? {
        version if version > VERSION => {
            Err(Error::setup(format!("the ledger has version {version}, and this feedmill knows only {VERSION}"))
                .advise("Upgrade feedmill."))
        }
        version => Ok(version == VERSION),
    }
}

/// Makes the ledger unless it is there. Any number of tasks may do so at once.
pub async fn migrate(database: &Database) -> Result<()> {
    let mut tx = database.begin(Mode::Write).await?;
    if !exists(&mut tx).await? {
        tx.lock_schema().await?;
        tx.create_own_schema().await?;
        tx.execute(&first_version(tx.dialect()).join(";\n"), &[]).await?;
        tx.store_uncompressed("feedmill.spool", "data").await?;
        tx.store_uncompressed("feedmill.blocks", "data").await?;
        // Last, because MySQL commits each table by itself.
        tx.execute(&tx.dialect().upsert("feedmill.versions", &["version"], &[]), params![VERSION]).await?;
    }
    tx.commit().await
}

fn first_version(dialect: Dialect) -> Vec<String> {
    let (name, text, bytes) = (dialect.name_type(), dialect.sql_type(Type::Text), dialect.bytes_type());
    let tables = [
        ("versions", "version bigint PRIMARY KEY".into()),
        ("locks", format!("name {name} PRIMARY KEY")),
        ("feeds", format!("name {name} PRIMARY KEY, current_run {name}, state {text} NOT NULL")),
        (
            "runs",
            format!(
                "run {name} PRIMARY KEY, feed {name} NOT NULL, id {name} NOT NULL, seq bigint NOT NULL,
                 digest {text} NOT NULL, flags {text} NOT NULL, task_count bigint NOT NULL,
                 started_at bigint NOT NULL, outcome_at bigint, ended_at bigint,
                 exit_code bigint, message {text}, advice {text}, report {text} NOT NULL,
                 announced bigint, announce_failed bigint, is_tidied bigint NOT NULL DEFAULT 0,
                 UNIQUE (feed, id), UNIQUE (feed, seq)"
            ),
        ),
        (
            "tasks",
            format!(
                "holder {name} PRIMARY KEY, feed {name} NOT NULL, run {name} NOT NULL, task_index bigint NOT NULL,
                 beat bigint NOT NULL, beat_at bigint NOT NULL, activity {text} NOT NULL"
            ),
        ),
        (
            "units",
            format!(
                "run {name}, kind {name}, number bigint, step bigint NOT NULL, shard bigint NOT NULL,
                 size bigint NOT NULL, payload {bytes} NOT NULL, token {name} NOT NULL DEFAULT '', holder {name},
                 reserved_until bigint NOT NULL, task_index bigint, started_at bigint, ended_at bigint, result {text},
                 PRIMARY KEY (run, kind, number)"
            ),
        ),
        (
            "blocks",
            format!("feed {name}, list {name}, number bigint, data {bytes} NOT NULL, PRIMARY KEY (feed, list, number)"),
        ),
        (
            "spool",
            format!("feed {name}, name {name}, part bigint, data {bytes} NOT NULL, PRIMARY KEY (feed, name, part)"),
        ),
        (
            "files",
            format!(
                "feed {name}, name {name}, lane bigint NOT NULL, host {name} NOT NULL, url {text} NOT NULL,
                 mirror bigint NOT NULL, failure {text}, may_pass bigint,
                 PRIMARY KEY (name, feed), UNIQUE (feed, lane, host, name)"
            ),
        ),
        (
            "index_rejects",
            format!(
                "feed {name}, digest {name}, id {text} NOT NULL, record_key {text} NOT NULL, field {text} NOT NULL,
                 value {text} NOT NULL, reason {text} NOT NULL, PRIMARY KEY (feed, digest)"
            ),
        ),
        (
            "rejects",
            format!(
                "run {name}, stage {name}, record bigint, place bigint, file {text} NOT NULL, line bigint NOT NULL,
                 record_key {text}, field {text} NOT NULL, value {text} NOT NULL, reason {text} NOT NULL,
                 PRIMARY KEY (run, stage, record, place)",
            ),
        ),
    ];
    let create = |(table, columns): (&str, String)| {
        dialect.create_table(&format!("feedmill.{table}"), &[columns], table == "spool")
    };
    tables.into_iter().map(create).collect()
}
