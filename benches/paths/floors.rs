//! The least that a path can cost: a bare parser, or a bulk load of rows that are ready.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::process::Command;

use feedmill::db::{Bulk, Dialect, Mode, quote};
use feedmill::model::{Entity, Value};
use feedmill::normalize::Normalizer;
use feedmill::source::{self, Progress, Reading};
use feedmill::spec::Spec;
use serde::de::IgnoredAny;

use crate::rig::{Rig, open, seconds};

/// Walks a file with the crates that feedmill uses for its format and compression.
pub fn parse_file(rig: &Rig, name: &str) -> f64 {
    let (file, format) =
        (BufReader::with_capacity(1 << 18, File::open(rig.path(name)).unwrap()), name.split('.').nth(1).unwrap());
    seconds(|| match name.rsplit('.').next().unwrap() {
        "gz" => parse(format, flate2::bufread::GzDecoder::new(file)),
        "zst" => parse(format, zstd::Decoder::with_buffer(file).unwrap()),
        "zip" => parse(format, zip::ZipArchive::new(file).unwrap().by_index(0).unwrap()),
        _ => parse(format, file),
    })
}

pub fn parse(format: &str, input: impl Read) {
    let mut input = BufReader::with_capacity(1 << 18, input);
    let mut buffer = Vec::new();
    match format {
        "csv" | "tsv" => {
            let mut reader =
                csv::ReaderBuilder::new().delimiter(if format == "csv" { b',' } else { b'\t' }).from_reader(input);
            let mut record = csv::ByteRecord::new();
            while reader.read_byte_record(&mut record).unwrap() {}
        }
        "jsonl" => {
            while input.read_until(b'\n', &mut buffer).unwrap() > 0 {
                serde_json::from_slice::<IgnoredAny>(&buffer).unwrap();
                buffer.clear();
            }
        }
        "json" => drop(serde_json::from_reader::<_, IgnoredAny>(input).unwrap()),
        _ => {
            let mut reader = quick_xml::Reader::from_reader(input);
            while reader.read_event_into(&mut buffer).unwrap() != quick_xml::events::Event::Eof {
                buffer.clear();
            }
        }
    }
}

/// How the ready rows reach the tables that a run has made.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Straight in.
    Direct,
    /// Into tables without keys, which are built afterwards.
    KeysAfter,
    /// Into staging, then `INSERT … SELECT` in key order.
    Staged,
}

/// A table of the current spec: its quoted name, its columns, and its key.
struct Table(String, Vec<String>, &'static str);

/// Empties the spec's tables, and fills them again over one connection from rows encoded beforehand.
pub fn load(rig: &Rig, url: &str, route: Route) -> f64 {
    let (spec, database) = (Spec::load(&rig.path("feed.yaml"), None).unwrap(), open(url));
    let (tables, dialect) = (tables(&spec), database.dialect());
    let into = |table: &str| if route == Route::Direct { table.into() } else { format!("\"ready_{}", &table[1..]) };
    let mut ready: Vec<Vec<Bulk>> = tables.iter().map(|_| Vec::new()).collect();
    each_row(rig, &spec, |index, row| {
        let (Table(name, columns, _), parts) = (&tables[index], &mut ready[index]);
        if parts.last().is_none_or(|part| part.rows() >= 20_000) {
            parts.push(Bulk::new(dialect, &into(name), columns));
        }
        parts.last_mut().unwrap().push(row);
    });
    for Table(name, ..) in tables.iter().rev() {
        rig.execute(url, &empty(dialect, name));
        if route != Route::Direct {
            rig.execute(url, &format!("CREATE TABLE {} AS SELECT * FROM {name}", into(name)));
        }
    }
    let loading = async {
        let mut tx = database.begin(Mode::Write).await?;
        for (Table(name, _, key), parts) in tables.iter().zip(ready) {
            for part in parts {
                tx.insert(part).await?;
            }
            match route {
                Route::Direct => 0,
                Route::KeysAfter => {
                    tx.execute(&format!("ALTER TABLE {} ADD PRIMARY KEY ({key})", into(name)), &[]).await?
                }
                Route::Staged => {
                    tx.execute(&format!("INSERT INTO {name} SELECT * FROM {} ORDER BY {key}", into(name)), &[]).await?
                }
            };
        }
        tx.commit().await
    };
    seconds(|| rig.runtime.block_on(loading).unwrap())
}

/// Changes every parent row on PostgreSQL, from a table that holds the new rows already.
pub fn update(rig: &Rig, url: &str) -> f64 {
    rig.execute(url, "CREATE UNLOGGED TABLE ready AS SELECT * FROM products");
    rig.settle(url);
    let update = "SET LOCAL work_mem = '128MB'; UPDATE products AS t SET price = s.price + 1, stock = s.stock + 1 \
                  FROM ready AS s WHERE t.sku = s.sku";
    seconds(|| rig.execute(url, update))
}

/// The same rows by MySQL's `LOAD DATA`, which feedmill's driver lacks.
pub fn load_data(rig: &Rig, url: &str) -> f64 {
    let spec = Spec::load(&rig.path("feed.yaml"), None).unwrap();
    let tables = tables(&spec);
    let path = |index: usize| rig.path(&format!("rows-{index}.txt"));
    let mut files: Vec<_> =
        (0..tables.len()).map(|index| std::io::BufWriter::new(File::create(path(index)).unwrap())).collect();
    each_row(rig, &spec, |index, row| {
        let literals: Vec<String> = row.iter().map(|value| Dialect::MySql.literal(value)).collect();
        writeln!(files[index], "{}", literals.join("\t")).unwrap();
    });
    drop(files);
    let mut client = Command::new("mariadb");
    let port = url::Url::parse(url).unwrap().port().unwrap();
    let mut statements = String::new();
    for (index, Table(name, ..)) in tables.iter().enumerate() {
        rig.execute(url, &empty(Dialect::MySql, name));
        let (file, name) = (path(index), name.trim_matches('"'));
        statements += &format!(
            "LOAD DATA LOCAL INFILE '{}' INTO TABLE {name} CHARACTER SET utf8mb4 FIELDS OPTIONALLY ENCLOSED BY \"'\";",
            file.display()
        );
    }
    client.args([
        "--no-defaults",
        "--local-infile",
        "-h127.0.0.1",
        &format!("-P{port}"),
        "-uroot",
        "bench",
        "-e",
        &statements,
    ]);
    let taken = rig.time(&mut client).seconds;
    (0..tables.len()).for_each(|index| std::fs::remove_file(path(index)).unwrap());
    taken
}

fn empty(dialect: Dialect, table: &str) -> String {
    match dialect {
        Dialect::Postgres => format!("TRUNCATE {table} CASCADE"),
        Dialect::MySql => format!("TRUNCATE {table}"),
        Dialect::Sqlite => format!("DELETE FROM {table}"),
    }
}

fn tables(spec: &Spec) -> Vec<Table> {
    let own =
        |table: &feedmill::spec::Table| table.columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>();
    let children = spec.children.iter().map(|child| {
        Table(
            child.table.name.quoted(),
            [vec!["sku".into(), "position".into()], own(&child.table)].concat(),
            "sku, position",
        )
    });
    [Table(spec.table.name.quoted(), own(&spec.table), "sku")].into_iter().chain(children).collect()
}

/// Gives every row of every table, with the table's index. The key is the first column.
fn each_row(rig: &Rig, spec: &Spec, mut sink: impl FnMut(usize, &[Value<'_>])) {
    let (normalizer, progress, stop) = (Normalizer::new(spec), Progress::default(), Default::default());
    let reading = Reading {
        source: &spec.source,
        fields: &spec.fields,
        runtime: rig.runtime.handle(),
        patience: feedmill::retry::Patience(Default::default()),
        timeout: std::time::Duration::from_secs(60),
        progress: &progress,
        previous: None,
        skip_if_unchanged: false,
        archive_as: None,
        stop: &stop,
    };
    let read = source::read(&reading, |batch| {
        for record in batch.records() {
            let Entity { row, children } = normalizer.entity(&record).unwrap();
            sink(0, &row);
            for (index, rows) in (1..).zip(children) {
                (1_i64..)
                    .zip(rows)
                    .for_each(|(position, own)| sink(index, &[vec![row[0].clone(), position.into()], own].concat()));
            }
        }
        ControlFlow::Continue(())
    });
    read.unwrap();
}
