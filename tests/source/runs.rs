//! What the readers' verdicts mean for stored rows.

use super::server::Server;
use super::*;
use crate::support::{Bed, Engine};

const FORMATS: [&str; 4] = ["csv", "jsonl", "json", "xml"];

fn bed(url: &str) -> Bed {
    let bed = Bed::new(Engine::Sqlite);
    let columns = "columns: { id: {}, price: { type: integer } }";
    let records = if url.ends_with("json") || url.ends_with("xml") { ", records: item" } else { "" };
    bed.write("feed.yaml", format!("name: t\ntable: t\nkey: [id]\nsource: {{ url: '{url}'{records} }}\n{columns}"));
    bed
}

fn stored(bed: &Bed) -> String {
    bed.db.rows("select id || '=' || price from t order by id").join(" ")
}

/// A feed of records that are given as `id=price`.
fn written(format: &str, records: &str) -> String {
    let each = |write: fn(&str, &str) -> String| -> Vec<String> {
        records.split(' ').filter_map(|record| record.split_once('=')).map(|(id, price)| write(id, price)).collect()
    };
    let objects = each(|id, price| format!(r#"{{"id":"{id}","price":"{price}"}}"#));
    match format {
        "csv" => format!("id,price\n{}", each(|id, price| format!("{id},{price}\n")).concat()),
        "jsonl" => objects.join("\n") + "\n",
        "json" => format!(r#"{{"item":[{}]}}"#, objects.join(",")),
        _ => {
            format!("<f>{}</f>", each(|id, price| format!("<item><id>{id}</id><price>{price}</price></item>")).concat())
        }
    }
}

#[test]
fn the_last_record_of_a_key_decides_in_every_format() {
    for format in FORMATS {
        let (name, bed) = (format!("f.{format}"), bed(&format!("f.{format}")));
        for (records, rows) in [("a=1 b=1 a=2", "a=2 b=1"), ("a=3 b=4 a=2 b=x", "a=2 b=1")] {
            bed.write(&name, written(format, records));
            bed.run().succeeds();
            assert_eq!(stored(&bed), rows, "{format}");
        }
    }
}

#[test]
fn a_cut_or_partial_delivery_changes_nothing_in_any_format() {
    for format in FORMATS {
        let (name, bed) = (format!("1.{format}"), bed(&format!("?.{format}")));
        let whole = written(format, "a=1 b=1 c=1");
        bed.write(&name, &whole);
        let other = bed.write(&format!("2.{format}"), written(format, "d=1"));
        bed.run().succeeds();

        let (changed, shorter) = (written(format, "a=2 b=2 c=2"), written(format, "a=2 b=2"));
        let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 1].to_vec();
        for bytes in
            [cut(shorter.into()), cut(gzip(&changed)), cut(zstd(&changed)), cut(zip(&[(&name, changed.as_bytes())]))]
        {
            bed.write(&name, bytes);
            bed.run().fails(65, &name);
        }
        bed.write(&name, changed);
        std::fs::remove_file(other).unwrap();
        bed.run().fails(65, "is missing");
        assert_eq!(stored(&bed), "a=1 b=1 c=1 d=1", "{format}");
    }
}

#[test]
fn a_record_that_hides_a_key_delays_its_deletion_in_every_format() {
    let breaks = [
        ("csv", "b,1\nc", "b,1,,,c"),
        ("jsonl", "\"1\"}\n{\"id\":\"c", "{\"id\":\"c"),
        ("json", "\"id\":\"c\",", ""),
        ("xml", ">c<", ">&c;<"),
    ];
    for (format, sound, broken) in breaks {
        let (name, bed) = (format!("f.{format}"), bed(&format!("f.{format}")));
        let whole = written(format, "a=1 b=1 c=1");
        for (text, rows) in [
            (whole.clone(), "a=1 b=1 c=1"),
            (whole.replace(sound, broken), "a=1 b=1 c=1"),
            (written(format, "a=1 b=1"), "a=1 b=1"),
        ] {
            bed.write(&name, text);
            bed.run().succeeds();
            assert_eq!(stored(&bed), rows, "{format}");
        }
    }
}

#[test]
fn a_run_starts_a_changed_file_over_and_gives_up_on_one_that_never_arrives() {
    let priced = |price| items(30_000, "Cup").replace(",5\n", price);
    let (old, new) = (priced(",1\n"), priced(",2\n"));
    let server = Server::start(move |mut exchange| match exchange.earlier {
        0 => exchange.serve(&old, "\"old\"", 60),
        1..=2 => exchange.serve(&new, "\"new\"", 100),
        3..=5 => exchange.serve(&old, "W/\"weak\"", 60),
        _ => {
            exchange.serve(&old, "W/\"weak\"", 60);
            exchange.fall_silent();
        }
    });
    let bed = bed(&format!("{}/f.csv", server.url));
    assert_eq!(bed.run().succeeds().totals(), "30000 inserted");
    bed.run().env("RETRY_SECONDS", 0.1).fails(75, "broke off");
    bed.run().env("RETRY_SECONDS", 0.1).env("TIMEOUT_SECONDS", 1).fails(75, "timed out");
    assert_eq!(bed.db.rows("select count(*) from t where price = 2"), ["30000"]);
}
