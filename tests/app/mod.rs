//! Loading into tables that an app owns.

mod changes;
mod children;
mod constraints;
mod frameworks;
mod ownership;
mod rails;
mod schema;
mod values;

use crate::support::{Bed, Engine, Outcome, on_every_database};

const ID: &str = "id integer PRIMARY KEY AUTOINCREMENT NOT NULL";

/// Runs statements in SQLite's spelling, with the types that Rails picks on this database.
fn migrate(bed: &Bed, sql: &str) {
    let engine = bed.db.engine;
    let sql = sql
        .replace(ID, engine.pick("id bigserial PRIMARY KEY", "id bigint AUTO_INCREMENT PRIMARY KEY", ID))
        .replace("datetime(", engine.pick("timestamp(", "datetime(", "datetime("))
        .replace("varchar ", engine.pick("varchar ", "varchar(255) ", "varchar "));
    bed.db.execute(&sql);
}

/// Makes the table `products` with an id, a unique `sku` and these further parts.
fn products(bed: &Bed, parts: &str) {
    migrate(bed, &format!("CREATE TABLE products ({ID}, sku varchar NOT NULL UNIQUE, {parts})"));
}

/// Writes the spec of a feed that loads `feed.csv` into `products` by `sku`.
fn spec(bed: &Bed, rest: &str) {
    bed.write("feed.yaml", format!("name: acme\nsource: {{ url: feed.csv }}\ntable: products\nkey: [sku]\n{rest}\n"));
}

/// The same for an app's table, with these further columns.
fn app_spec(bed: &Bed, columns: &str, rest: &str) {
    spec(bed, &format!("create: false\ncolumns: {{ sku: , {columns} }}\n{rest}"));
}

/// Replaces words of the spec.
#[track_caller]
fn edit(bed: &Bed, from: &str, to: &str) {
    let spec = std::fs::read_to_string(bed.folder().join("feed.yaml")).unwrap();
    assert!(spec.contains(from), "{spec}");
    bed.write("feed.yaml", spec.replace(from, to));
}

/// Loads a delivery, and gives its totals.
#[track_caller]
fn load(bed: &Bed, csv: &str) -> String {
    bed.write("feed.csv", format!("{csv}\n"));
    bed.run().succeeds().totals()
}

#[track_caller]
fn refuse(bed: &Bed, csv: &str, words: &str) -> Outcome {
    bed.write("feed.csv", format!("{csv}\n"));
    bed.run().fails(78, words)
}

/// These columns of the last run's rejects, in the feed's order.
#[track_caller]
fn rejects(bed: &Bed, columns: &str) -> Vec<String> {
    let run = "SELECT run FROM feedmill.runs ORDER BY started_at DESC LIMIT 1";
    bed.db.rows(&format!("SELECT {columns} FROM feedmill.rejects WHERE run = ({run}) ORDER BY record"))
}

/// Makes a trigger that runs one statement after each row of an event.
fn trigger(bed: &Bed, name: &str, event: &str, statement: &str) {
    let head = format!("CREATE TRIGGER {name} AFTER {event} FOR EACH ROW");
    bed.db.execute(&match bed.db.engine {
        Engine::Postgres => format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NULL; END $$;
             {head} EXECUTE FUNCTION {name}()"
        ),
        _ => format!("{head} BEGIN {statement}; END"),
    });
}

/// Makes a test for each database server from each function that takes an [`Engine`].
macro_rules! on_servers {
    ($($name:ident),+) => {$(
        mod $name {
            on_servers!(@test $name, postgres, Postgres);
            on_servers!(@test $name, mysql, MySql);
            on_servers!(@test $name, mariadb, MariaDb);
            use super::on_servers;
        }
    )+};
    (@test $name:ident, $test:ident, $engine:ident) => {
        #[test]
        #[ignore]
        fn $test() {
            super::$name($crate::support::Engine::$engine);
        }
    };
}
use on_servers;
