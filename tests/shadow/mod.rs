//! The commands that only look: `check --connect`, `run --dry-run` and `verify`. Also the runs
//! that need no download.

mod connect;
mod dry_run;
mod replay;
mod verify;

use crate::support::{Bed, Runner, Shop};

/// A command on the shop's spec, with chunks so small that every worker gets several.
fn command(shop: &Shop, name: &str, flags: &[&str]) -> Runner {
    shop.bed.command(&[name, "feed.yaml"]).args(flags).env("FEED", shop.web.url("feed.csv")).env("CHUNK_RECORDS", 16)
}

/// Every row of every table, the ledger's too, and every file in the bed's folder.
fn everything(bed: &Bed) -> Vec<String> {
    // FTS5 gives back no text, and keeps what it knows in tables of its own.
    let tables = bed.db.tables().into_iter().filter(|table| !table.ends_with("_words"));
    let rows = tables.flat_map(|table| {
        let rows = bed.db.rows(&format!("SELECT * FROM {}", table.replacen("feedmill_", "feedmill.", 1)));
        rows.into_iter().chain([String::new()]).map(move |row| format!("{table}: {row}"))
    });
    let files = std::fs::read_dir(bed.folder()).unwrap().map(|file| format!("{:?}", file.unwrap().file_name()));
    let mut all: Vec<String> = rows.chain(files).collect();
    all.sort();
    all
}
