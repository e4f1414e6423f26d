//! `preview` and offline `check`, which need no database.

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Runner};

const SPEC: &str = "name: shop
source: { url: feed.csv }
table: products
key: [vendor, sku]
filter: price != '0'
columns:
  vendor: { value: acme }
  sku: {}
  price: { type: decimal }
";

struct Folder(TempDir);

impl Folder {
    fn new(spec: &str, feed: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("feed.yaml", spec);
        folder.write("feed.csv", feed);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn command(&self, name: &str, flags: &[&str]) -> Runner {
        Runner::new(self.0.path()).args(&[name, "feed.yaml"]).args(flags)
    }

    fn preview(&self, flags: &[&str]) -> Outcome {
        self.command("preview", flags).succeeds()
    }
}

fn numbered(records: usize) -> String {
    (1..=records).fold("sku,price\n".to_owned(), |feed, number| feed + &format!("{number},{number}\n"))
}

fn skus(outcome: &Outcome) -> Vec<String> {
    let sku = |line| serde_json::from_str::<Value>(line).unwrap()["sku"].as_str().unwrap().to_owned();
    outcome.stdout.lines().map(sku).collect()
}

#[test]
fn documents_go_to_stdout_and_located_rejects_to_stderr() {
    let folder = Folder::new(SPEC, "sku,price\na,\"1,299.00\"\nb,n/a\nc,0\nd,1,2\na,2\n");
    let outcome = folder.preview(&[]);
    let documents = [r#"{"vendor":"acme","sku":"a","price":1299.00}"#, r#"{"vendor":"acme","sku":"a","price":2}"#];
    assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), documents);
    let log: Vec<Value> = outcome.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [bad_price, too_wide, totals] = &log[..] else { panic!("{log:?}") };
    let shown = ["line", "key", "field", "value"].map(|name| bad_price[name].to_string());
    assert_eq!(shown.join(" "), r#"3 "acme:b" "price" "n/a""#);
    assert_eq!(too_wide["line"], 5);
    assert_eq!(totals["message"], "2 shown, 1 filtered, 2 rejected");
    assert!(!folder.0.path().join("feedmill.db").exists());
}

#[test]
fn a_key_a_limit_and_shards_choose_the_records() {
    let folder = Folder::new(SPEC, &numbered(50));
    assert_eq!(skus(&folder.preview(&["--key", "acme:7"])), ["7"]);
    assert!(folder.preview(&["--key", "7"]).stderr.contains("no record has that key"));
    assert_eq!(skus(&folder.preview(&["--limit", "2"])), ["1", "2"]);
    let shards = ["0/3", "1/3", "2/3"].map(|shard| skus(&folder.preview(&["--shard", shard])));
    assert!(shards.iter().all(|shard| !shard.is_empty()));
    let mut together = shards.concat();
    together.sort_by_key(|sku| sku.parse::<u32>().unwrap());
    assert_eq!(together, skus(&folder.preview(&[])));
}

#[test]
fn damage_fails_a_preview_unless_it_lies_beyond_the_limit() {
    let folder = Folder::new(SPEC, "");
    folder.write("other.csv", numbered(50_000) + "\"never closed,1\n");
    assert_eq!(skus(&folder.preview(&["--source", "other.csv", "--limit", "1"])), ["1"]);
    folder.command("preview", &["--source", "other.csv"]).fails(65, "quote");
}

#[test]
fn control_codes_stay_text() {
    let outcome = Folder::new(SPEC, "sku,price\n\u{1b}[2J\u{9b}\u{202e},1\nb,\u{1b}[2J\n").preview(&[]);
    assert_eq!(skus(&outcome), ["\u{1b}[2J\u{9b}\u{202e}"]);
    assert!(!(outcome.stdout + &outcome.stderr).contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[test]
fn check_needs_no_feed_and_reads_a_spec_saved_as_utf16() {
    let folder = Folder::new("", "");
    let spec = format!("\u{feff}{}", SPEC.replace("feed.csv", "absent.csv"));
    folder.write("feed.yaml", spec.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert!(folder.command("check", &[]).succeeds().stdout.contains("vendor, sku"));
}

#[test]
fn check_names_the_file_and_line_of_a_mistake() {
    let check = |from, to: &str| Folder::new(&SPEC.replace(from, to), "");
    check("type:", "tpye:")
        .command("check", &[])
        .fails(78, "feed.yaml, line 9: unknown key `tpye`. Did you mean `type`?");
    check("price != '0'", &"(".repeat(4000)).command("check", &[]).fails(78, "feed.yaml, line 5");
    let folder = check("feed.csv", "'${FEED_URL}'");
    let outcome = folder.command("check", &[]).env("FEED_URL", "ftp://user:hunter2@127.0.0.1/feed").fails(78, "line 2");
    assert!(!outcome.stderr.contains("hunter2"));
}
