//! The feed that most tests load. Records, rows and documents all read as `sku,title,price,tag|tag`,
//! so a test says what the tables and the index must hold by giving the lines of a delivery.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use super::{Bed, Runner, Session, Web};

const HEADER: &str = "sku,title,price,tags\n";
const SPEC: &str = r#"name: shop
source: { url: "${FEED}", format: csv }
table: products
key: [sku]
filter: title != "draft"
columns:
  sku: {}
  title: {}
  price: { type: integer }
children:
  product_tags:
    each: { from: tags, split: "|" }
    columns:
      tag: { from: . }
"#;

/// A record for each number, with 0 to 3 tags. Another `version` has other prices and tags.
pub fn products(numbers: Range<usize>, version: usize) -> Vec<String> {
    let line = |number: usize| {
        let tags: Vec<_> = (0..(number + version) % 4).map(|tag| format!("t{}", number + tag)).collect();
        format!("p{number:04},Product {number},{},{}", 100 * version + number, tags.join("|"))
    };
    numbers.map(line).collect()
}

/// The file that holds these records.
pub fn csv(records: &[impl AsRef<str>]) -> String {
    records.iter().fold(HEADER.into(), |text: String, record| text + record.as_ref() + "\n")
}

/// A bed with the spec in `feed.yaml`, and the vendor's server.
pub struct Shop<'a> {
    pub bed: &'a Bed,
    pub web: Web,
}

impl<'a> Shop<'a> {
    /// For [`Shop::with`], and checked by [`Shop::assert_rolled_up`].
    pub const ROLLUPS: &'static str = "rollups:
  dearest: { by: [title], combinations: true, top: 2, order: [price desc] }
  by_price: { by: [price], measures: { n: count } }
";

    pub fn new(bed: &'a Bed) -> Self {
        let shop = Self { bed, web: Web::new() };
        shop.respec(|spec| spec);
        shop
    }

    /// With more top-level keys in the spec.
    pub fn with(bed: &'a Bed, more: &str) -> Self {
        let shop = Self::new(bed);
        shop.respec(|spec| spec + more);
        shop
    }

    /// Replaces the spec with a variation of the usual one.
    pub fn respec(&self, change: impl FnOnce(String) -> String) {
        let search = if self.bed.has_index() { "search: { index: \"${INDEX}\" }\n" } else { "" };
        self.bed.write("feed.yaml", change(format!("{SPEC}{search}")));
    }

    /// `feedmill run`, with chunks so small that every task gets several.
    pub fn run(&self) -> Runner {
        self.bed.run().env("FEED", self.web.url("feed.csv")).env("CHUNK_RECORDS", 16)
    }

    /// Serves this file from now on, and gives the command that loads it.
    pub fn serve(&self, file: impl AsRef<[u8]>) -> Runner {
        self.web.put("feed.csv", file);
        self.run()
    }

    pub fn deliver(&self, records: &[impl AsRef<str>]) -> Runner {
        self.serve(csv(records))
    }

    /// Delivers and loads the records, and gives the totals.
    #[track_caller]
    pub fn load(&self, records: &[impl AsRef<str>]) -> String {
        self.deliver(records).succeeds().totals()
    }

    /// The tables and the index must hold these records, and nothing else.
    #[track_caller]
    pub fn assert_holds(&self, records: &[impl AsRef<str>]) {
        let mut expected: Vec<String> = records.iter().map(|record| record.as_ref().into()).collect();
        expected.sort();
        assert_same("the tables", &self.stored(), &expected);
        if self.bed.has_index() {
            assert_same("the index", &self.indexed(), &expected);
        }
    }

    /// The rollups must be those of the stored records.
    #[track_caller]
    pub fn assert_rolled_up(&self) {
        let stored = self.stored();
        let mut records: Vec<Vec<&str>> = stored.iter().map(|line| line.split(',').collect()).collect();
        records.sort_by_key(|record| (std::cmp::Reverse(record[2].parse::<i64>().unwrap()), record[0]));
        let (mut ranks, mut counts, mut dearest) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for record in &records {
            *counts.entry(record[2]).or_insert(0) += 1;
            for group in [format!("0|{}", record[1]), "1|NULL".into()] {
                let rank = ranks.entry(group.clone()).and_modify(|rank| *rank += 1).or_insert(1);
                dearest.extend((*rank <= 2).then(|| format!("{group}|{rank}|{}|{}", record[0], record[2])));
            }
        }
        let rows = |query| sorted(self.bed.db.rows(query).into_iter());
        let ranked = rows(r#"SELECT grouping_id, title, "rank", sku, price FROM dearest"#);
        assert_same("the ranking", &ranked, &sorted(dearest.into_iter()));
        let counts = sorted(counts.iter().map(|(price, count)| format!("{price}|{count}")));
        assert_same("the counts", &rows("SELECT price, n FROM by_price"), &counts);
    }

    #[track_caller]
    pub fn stored(&self) -> Vec<String> {
        Self::snapshot(&mut self.bed.db.session()).unwrap()
    }

    /// Both tables in one statement, and so at one moment. Tables that are not there yet hold nothing.
    pub fn snapshot(session: &mut Session) -> sqlx::Result<Vec<String>> {
        let query = r#"SELECT 0, sku, title, price FROM products
                       UNION ALL SELECT "position", sku, tag, NULL FROM product_tags ORDER BY 1"#;
        let rows = match session.try_cells(query) {
            Err(error) if ["t exist", "no such table"].iter().any(|words| error.to_string().contains(words)) => vec![],
            rows => rows?,
        };
        let mut records = BTreeMap::<String, (String, Vec<String>)>::new();
        for row in rows {
            let [position, sku, text, price] = [0, 1, 2, 3].map(|at| row[at].clone().unwrap_or_default());
            // A doubled row, an orphan or a wrong position each make a line that no record has.
            let (parent, tags) = records.entry(sku).or_default();
            match position.parse::<usize>().unwrap() {
                0 => *parent += &format!("{text},{price}"),
                position if position == tags.len() + 1 => tags.push(text),
                position => tags.push(format!("{text} at {position}")),
            }
        }
        Ok(sorted(records.iter().map(|(sku, (parent, tags))| format!("{sku},{parent},{}", tags.join("|")))))
    }

    #[track_caller]
    pub fn indexed(&self) -> Vec<String> {
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        sorted(self.bed.documents().iter().map(|(id, document)| {
            assert_eq!(document["sku"], **id);
            let tags: Vec<_> =
                document["product_tags"].as_array().unwrap().iter().map(|row| text(&row["tag"])).collect();
            format!("{id},{},{},{}", text(&document["title"]), text(&document["price"]), tags.join("|"))
        }))
    }

    /// The last run's rejects, as `line|key|field|value|reason`.
    pub fn rejects(&self) -> Vec<String> {
        self.bed.db.rows(
            "SELECT line, record_key, field, value, reason FROM feedmill.rejects WHERE stage <> 'duplicate' \
             AND run = (SELECT run FROM feedmill.runs ORDER BY seq DESC LIMIT 1) ORDER BY line",
        )
    }
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

/// Shows only what differs.
#[track_caller]
pub fn assert_same(place: &str, found: &[String], expected: &[String]) {
    let only = |these: &[String], those: &[String]| -> Vec<String> {
        these.iter().filter(|line| !those.contains(line)).take(10).cloned().collect()
    };
    assert!(found == expected, "in {place}: wrong {:#?}, missing {:#?}", only(found, expected), only(expected, found));
}
