//! A value is stored exactly, or its record is rejected.

use super::*;
use crate::support::{Database, Session, server_url};

on_every_database! {
    keys_that_look_alike_are_five_rows,
    awkward_values_and_names_are_exact,
    nothing_is_cut_or_rounded,
    a_table_can_have_two_hundred_text_columns,
}

const ALIKE: &str = "sku,title\nab,1\nAB,2\náb,3\nハハ,4\nパパ,5";

/// A column's SQL type, its type in the spec, and values with how each reads back.
type Case<'a> = (&'a str, &'a str, &'a [(&'a str, &'a str)]);

/// Loads each value into a column of its type, as a record of its own. It must read back as its
/// third part, or be rejected if that is empty.
#[track_caller]
fn assert_stored(bed: &Bed, cases: &[Case<'_>]) {
    let each = |part: &dyn Fn(usize) -> String| (0..cases.len()).map(part).collect::<Vec<_>>().join(",");
    products(bed, &each(&|n| format!("c{n} {}", cases[n].0)));
    app_spec(bed, &each(&|n| format!(" c{n}: {{ type: {} }}", cases[n].1)), "guards: { max_rejected: 100% }");
    let (mut feed, mut line, mut refused, mut stored) =
        (format!("sku,{}", each(&|n| format!("c{n}"))), 1, vec![], vec![]);
    for (column, (.., values)) in cases.iter().enumerate() {
        for &(given, shown) in *values {
            line += 1;
            let cell = |n| if n == column { format!("\"{}\"", given.replace('"', "\"\"")) } else { String::new() };
            feed += &format!("\n{line},{}", each(&cell));
            match shown {
                "" => refused.push(format!("{line}|c{column}")),
                _ => stored.push((format!("SELECT c{column} FROM products WHERE sku = '{line}'"), shown)),
            }
        }
    }
    load(bed, &feed);
    assert_eq!(rejects(bed, "line, field"), refused, "{:#?}", rejects(bed, "line, value, reason"));
    for (query, shown) in &stored {
        assert_eq!(bed.db.rows(query), [*shown]);
    }
    assert_eq!(bed.run().args(&["--full"]).succeeds().count("unchanged"), stored.len());
}

fn keys_that_look_alike_are_five_rows(bed: &Bed) {
    spec(bed, "columns: { sku: , title: }");
    assert_eq!(load(bed, &format!("{ALIKE}\n{},6", "k".repeat(3000))), "5 inserted, 1 rejected");
    assert_eq!(load(bed, &ALIKE.replace("AB,2\n", "").replace(",5", ",6")), "1 updated, 3 unchanged, 1 deleted");
    assert_eq!(bed.db.rows("SELECT sku, title FROM products ORDER BY title"), ["ab|1", "áb|3", "ハハ|4", "パパ|6"]);
}

fn awkward_values_and_names_are_exact(bed: &Bed) {
    let values = [r"a\new", r"dir\", r"\N", r"\.", "a\tb", "it's", "why? feedmill.runs", "{x}"];
    spec(bed, "columns: { sku: , order: , 'say \"when\"?': { from: order } }");
    for shift in 0..2 {
        let order = |n: usize| values[(n + shift) % values.len()];
        load(
            bed,
            &(0..values.len())
                .fold("sku,order".into(), |feed: String, n| format!("{feed}\n{},{}", values[n], order(n))),
        );
        let mut rows = bed.db.rows(r#"SELECT sku, "order", "say ""when""?" FROM products"#);
        rows.sort_by_key(|row| values.iter().position(|value| row.starts_with(value)));
        assert_eq!(rows, Vec::from_iter((0..values.len()).map(|n| format!("{}|{1}|{1}", values[n], order(n)))));
    }
    edit(bed, "order: ,", &format!("{}: ,", "x".repeat(64)));
    bed.run().fails(78, "longer than 63 bytes");
}

fn nothing_is_cut_or_rounded(bed: &Bed) {
    let (fits, too_long) = ("é".repeat(255), "x".repeat(300));
    assert_stored(
        bed,
        &[
            ("varchar(255)", "text", &[(&fits, &fits), (&too_long, "")]),
            ("char(2)", "text", &[("DE", "DE"), ("DEU", "")]),
            ("decimal(5,2)", "decimal", &[("-999.990", "-999.99"), ("1.005", ""), ("1000", "")]),
            ("integer", "decimal", &[("12.00", "12"), ("12.5", "")]),
            ("double precision", "decimal", &[("0.1", "0.1"), ("9007199254740993", "")]),
            ("datetime(3)", "timestamp", &[("2026-01-01T00:00:00.1234Z", "")]),
        ],
    );
}

fn a_table_can_have_two_hundred_text_columns(bed: &Bed) {
    let names = Vec::from_iter((0..200).map(|n| format!("c{n}")));
    spec(bed, &format!("columns: {{ sku: , {}: }}", names.join(": , ")));
    let feed = format!("sku,{0}\nA,{0}\nB,{1}", names.join(","), vec!["long ".repeat(50) + "text"; 200].join(","));
    assert_eq!(load(bed, &feed), "2 inserted");
    assert_eq!(load(bed, &feed.replace("A,c0", "A,new")), "1 updated, 1 unchanged");
    assert_eq!(bed.db.rows("SELECT c0, c199 FROM products WHERE sku = 'A'"), ["new|c199"]);
}

#[test]
fn sqlite_turns_no_text_into_a_number() {
    assert_stored(
        &Bed::new(Engine::Sqlite),
        &[
            ("string", "text", &[("7", "7"), ("007", ""), ("1e3", ""), ("nan", "nan")]),
            ("decimal", "decimal", &[("19.99", "19.99"), ("0.12345678901234567891", "")]),
            ("tinyint(1)", "boolean", &[("yes", "1")]),
        ],
    );
}

#[test]
#[ignore]
fn postgres_types_take_what_they_can_hold() {
    let bed = Bed::new(Engine::Postgres);
    bed.db.execute("CREATE TYPE size AS ENUM ('s', 'm'); CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad')");
    let uuid = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d";
    assert_stored(
        &bed,
        &[
            ("uuid", "text", &[(&uuid.to_uppercase(), uuid), ("0a1b", "")]),
            ("size", "text", &[("m", "m"), ("M", "")]),
            ("code", "text", &[("abc", "abc"), ("abcd", "")]),
            ("smallint", "integer", &[("32767", "32767"), ("32768", "")]),
            ("real", "float", &[("0.1", "0.1"), ("0.123456789", "")]),
            (
                "varchar(3)[]",
                "json",
                &[(r#"["a,b",12,null]"#, r#"{"a,b",12,NULL}"#), ("[]", "{}"), (r#"["abcd"]"#, "")],
            ),
            ("numeric(3,1)[]", "json", &[("[1.5]", "{1.5}"), ("[1.55]", ""), ("[[1]]", ""), ("1", "")]),
            ("size[]", "json", &[(r#"["s"]"#, "{s}")]),
            ("json", "json", &[(r#"{"a":1}"#, r#"{"a": 1}"#), ("[1e99999]", "")]),
            ("inet", "text", &[("10.0.0.0/8", "10.0.0.0/8")]),
        ],
    );
}

#[test]
#[ignore]
fn postgres_takes_two_spellings_of_a_uuid_for_one_key() {
    let bed = Bed::new(Engine::Postgres);
    bed.db.execute("CREATE TABLE products (sku uuid PRIMARY KEY, title text, host inet, codes varchar(2)[])");
    app_spec(&bed, "title: , host: , codes: ", "");
    let key = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4";
    let feed = format!("sku,title,host,codes\n{key}a,Cup,,\n{key}A,Mug,,\n{key}b,,nowhere,\n{key}c,,,{{abc}}\nx,,,");
    assert_eq!(load(&bed, &feed), "1 inserted, 1 duplicate, 3 rejected");
    assert_eq!(load(&bed, &feed.to_uppercase().replace("MUG", "Mug")), "1 unchanged, 1 duplicate, 3 rejected");
}

#[test]
#[ignore]
fn postgres_loses_no_row_when_its_key_becomes_a_uuid() {
    let bed = Bed::new(Engine::Postgres);
    spec(&bed, "columns: { sku: , title: }");
    let feed = |title| format!("sku,title\n0A1B2C3D4E5F4A6B8C7D9E0F1A2B3C4D,{title}\n");
    assert_eq!(load(&bed, &feed("Cup")), "1 inserted");
    bed.db.execute("ALTER TABLE products ALTER sku TYPE uuid USING sku::uuid");
    bed.write("feed.csv", feed("Mug"));
    bed.run().args(&["--allow-deletes"]).fails(78, "is now 0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d");
    assert_eq!(bed.db.rows("SELECT title FROM products"), ["Cup"]);

    bed.db.execute("DELETE FROM feedmill.feeds");
    assert_eq!(load(&bed, &feed("Mug")), "1 updated");
    assert_eq!(load(&bed, &feed("Pot")), "1 updated");
    assert_eq!(bed.db.rows("SELECT title FROM products"), ["Pot"]);
}

#[test]
#[ignore]
fn postgres_in_latin1_rejects_the_record_that_it_cannot_stage() {
    let database = Database::new(Engine::Postgres);
    let mut server = Session::open(Engine::Postgres, &server_url("POSTGRES")).unwrap();
    server.execute(&format!("DROP DATABASE {}", database.name));
    server.execute(&format!("CREATE DATABASE {} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0", database.name));
    let bed = Bed::on(database, None);
    spec(&bed, "columns: { sku: , title: }");
    assert_eq!(load(&bed, "sku,title\nA,Café\nB,Tea 🍵\nC,Mug"), "2 inserted, 1 rejected");
    assert_eq!(rejects(&bed, "line, record_key"), ["3|B"]);
    assert_eq!(bed.db.rows("SELECT title FROM products ORDER BY sku"), ["Café", "Mug"]);
}

fn assert_narrow_types(engine: Engine) {
    let bed = Bed::new(engine);
    assert_stored(
        &bed,
        &[
            ("varchar(9) CHARACTER SET utf8mb3", "text", &[("ハハ", "ハハ"), ("🍵", "")]),
            ("varchar(9) CHARACTER SET latin1", "text", &[("é€", "é€"), ("ő", "")]),
            ("varchar(9) CHARACTER SET latin2", "text", &[("ő", "ő"), ("ハ", "")]),
            ("tinytext", "text", &[(&"é".repeat(128), "")]),
            ("enum('s','it''s')", "text", &[("it's", "it's"), ("S", ""), ("1", "")]),
            ("tinyint unsigned", "integer", &[("255", "255"), ("256", ""), ("-1", "")]),
            ("float", "float", &[("0.1", "0.1"), ("1234567", "")]),
            ("double(8,2)", "decimal", &[("1.25", "1.25"), ("1.255", "")]),
            (
                "timestamp NULL",
                "timestamp",
                &[("2026-01-01T01:00:00+01:00", "2026-01-01 00:00:00"), ("1960-01-01T00:00Z", "")],
            ),
        ],
    );

    let bed = Bed::new(engine);
    bed.db.execute("CREATE TABLE products (sku varchar(255) COLLATE utf8mb4_unicode_ci PRIMARY KEY, title text)");
    app_spec(&bed, "title:", "");
    assert_eq!(load(&bed, ALIKE), "2 inserted, 3 rejected");
    assert_eq!(load(&bed, &ALIKE.replace("AB,2", "AB,9")), "2 unchanged, 3 rejected");
    assert_eq!(bed.db.rows("SELECT sku, title FROM products ORDER BY title"), ["ab|1", "ハハ|4"]);
    bed.db.execute("ALTER TABLE products ENGINE = MyISAM, DROP PRIMARY KEY");
    bed.run().fails(78, "ENGINE = InnoDB");
}

#[test]
#[ignore]
fn mysql_types_and_collations_take_what_they_can_hold() {
    assert_narrow_types(Engine::MySql);
}

#[test]
#[ignore]
fn mariadb_types_and_collations_take_what_they_can_hold() {
    assert_narrow_types(Engine::MariaDb);
}
