//! `verify`, and the run that repairs what it finds.

use reqwest::Method;
use serde_json::{Value, json};

use super::{command, everything};
use crate::support::{Bed, Engine, Shop, assert_same, csv, on_every_database, products};

on_every_database! {
    children_are_compared_and_orphans_found,
    a_newer_delivery_is_counted_whole_and_named_in_part,
    another_feeds_rows_are_not_extra,
    what_a_constraint_refused_is_explained,
    a_file_that_could_not_be_mirrored_is_explained;
    with_search:
    it_finds_an_edited_a_deleted_and_an_extra_row_and_document,
    rejects_duplicates_and_marked_or_kept_rows_are_no_difference,
    documents_are_found_under_the_apps_id,
    a_queued_sync_is_a_difference_of_the_index,
}

/// The exit code must agree with the count.
#[track_caller]
fn verdict(shop: &Shop, flags: &[&str]) -> Value {
    let outcome = command(shop, "verify", flags).args(&["--json"]).spawn().wait();
    assert_eq!(outcome.code, Some(i32::from(outcome.count("differences") > 0)), "{outcome}");
    outcome.summary()
}

/// Each as `place fault key columns`.
#[track_caller]
fn findings(shop: &Shop) -> Vec<String> {
    let verdict = verdict(shop, &[]);
    let line = |finding: &Value| {
        let words = ["place", "fault", "key"].map(|name| &finding[name]).into_iter();
        let words = words.chain(finding["columns"].as_array().unwrap());
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let problems = verdict["problems"].as_array().unwrap().iter().map(|problem| problem.as_str().unwrap().into());
    verdict["findings"].as_array().unwrap().iter().map(line).chain(problems).collect()
}

/// Puts a document into the index behind feedmill's back, or with null deletes one.
fn tamper(bed: &Bed, id: &str, document: Value) {
    let Some(search) = &bed.search else {
        let index = bed.db.rows("SELECT name FROM feedmill.indexes").concat();
        bed.db.execute(&format!("DELETE FROM {index} WHERE id = '{id}'"));
        if !document.is_null() {
            bed.db.execute(&format!("INSERT INTO {index} (id, document, version) VALUES ('{id}', '{document}', 1)"));
        }
        return;
    };
    let method = if document.is_null() { Method::DELETE } else { Method::PUT };
    search.request(method, &format!("ALIAS/_doc/{id}?refresh=true"), document);
}

fn it_finds_an_edited_a_deleted_and_an_extra_row_and_document(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(0..100, 0));
    shop.load(&records);
    assert!(command(&shop, "verify", &[]).succeeds().stdout.contains("100 records, 100 rows, 100 documents"));

    bed.db.execute("UPDATE products SET price = 0 WHERE sku = 'p0011'; DELETE FROM products WHERE sku = 'p0022'");
    bed.db.execute("INSERT INTO products (sku) VALUES ('own')");
    let mut documents = bed.documents();
    documents.get_mut("p0044").unwrap()["title"] = "Edited".into();
    documents.get_mut("p0066").unwrap().sort_all_objects();
    for id in ["p0044", "p0066"] {
        tamper(bed, id, documents[id].clone());
    }
    tamper(bed, "p0055", Value::Null);
    tamper(bed, "stray", json!({ "sku": "stray" }));

    let before = (everything(bed), bed.documents());
    let expected = [
        "tables missing p0022",
        "tables differs p0011 price",
        "tables extra own",
        "index missing p0055",
        "index differs p0044 title",
        "index extra stray",
    ];
    assert_eq!(findings(&shop), expected);
    let report = command(&shop, "verify", &[]).fails(1, "").stdout;
    assert!(
        ["6 differences", r#""Edited"  "Product 44""#, "--full --reindex"].iter().all(|it| report.contains(it)),
        "{report}"
    );
    assert_same("the database", &everything(bed), &before.0);
    assert_eq!(bed.documents(), before.1);

    assert_eq!(shop.run().args(&["--full", "--reindex"]).succeeds().totals(), "1 inserted, 1 updated, 98 unchanged");
    assert_eq!(findings(&shop), ["tables extra own"]);
    bed.db.execute("DELETE FROM products WHERE sku = 'own'");
    shop.assert_holds(&records);
}

fn children_are_compared_and_orphans_found(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Mug,5,red|big", "b,Cup,6,red", "c,Jug,7,", "d,Pot,8,x"]);
    bed.db.execute("UPDATE product_tags SET tag = 'x' WHERE tag = 'big'; DELETE FROM product_tags WHERE sku = 'b'");
    bed.db.execute(
        r#"INSERT INTO product_tags (sku, "position", tag) VALUES ('c', 1, 'x'), ('z', 1, 'x'), ('z', 2, 'y')"#,
    );
    let expected = [
        "tables differs a product_tags.tag",
        "tables differs b product_tags",
        "tables differs c product_tags",
        "tables extra z product_tags",
    ];
    assert_eq!(findings(&shop), expected);
}

fn a_newer_delivery_is_counted_whole_and_named_in_part(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.web.put("feed.csv", csv(&products(0..50, 0)));
    assert_eq!(verdict(&shop, &[])["tables"]["missing"], 50);
    assert!(bed.db.tables().is_empty());

    shop.run().succeeds();
    let newer = bed.write("newer.csv", csv(&products(5..60, 1)));
    let verdict = verdict(&shop, &["--limit", "2", "--source", newer.to_str().unwrap()]);
    assert_eq!(verdict["tables"], json!({ "missing": 10, "differs": 45, "vanished": 5, "extra": 0 }));
    let keys: Vec<_> = verdict["findings"].as_array().unwrap().iter().map(|finding| &finding["key"]).collect();
    assert_eq!(keys, ["p0050", "p0051", "p0005", "p0006", "p0000", "p0001"]);
}

fn another_feeds_rows_are_not_extra(bed: &Bed) {
    let shop = Shop::new(bed);
    for vendor in ["acme", "zeta"] {
        shop.respec(|spec| {
            let spec = spec.replace("name: shop", &format!("name: {vendor}")).replace("[sku]", "[vendor, sku]");
            spec.replacen("columns:\n", &format!("columns:\n  vendor: {{ value: {vendor} }}\n"), 1)
        });
        shop.load(&[format!("{vendor}1,Mug,5,red")]);
    }
    bed.db.execute("INSERT INTO products (vendor, sku) VALUES ('acme', 'x'), ('zeta', 'y')");
    bed.db.execute("DELETE FROM products WHERE sku = 'acme1'");
    assert_eq!(findings(&shop), ["tables extra zeta:y"]);
}

fn rejects_duplicates_and_marked_or_kept_rows_are_no_difference(bed: &Bed) {
    for on_missing in ["keep", "{ set: { gone: true } }"] {
        let bed = bed.twin();
        let (shop, filler) = (Shop::with(&bed, &format!("on_missing: {on_missing}\n")), products(0..40, 0).join("\n"));
        shop.load(&["a,Mug,5,x", "b,Cup,6,x", "c,Jug,7,x", "d,Pot,8,x", "e,Pan,9,x", &filler]);
        shop.load(&["d,Early,1,", "a,Mug,dear,", "c,draft,7,", "f,Lid,dear,", &filler, "d,Pot,8,x", "e,Pan,9,x"]);
        let explained = |verdict: Value| {
            [&verdict["differences"], &verdict["explained"]["rejected"], &verdict["explained"]["kept"]]
                .map(Value::as_u64)
        };
        assert_eq!(explained(verdict(&shop, &[])), [0, 2, 2].map(Some));

        shop.load(&["a,Mug,5,x", "e,Pan,with,a comma,9,x", &filler, "d,Pot,8,x"]);
        assert_eq!(explained(verdict(&shop, &[])), [0, 1, 2].map(Some));
    }
}

fn what_a_constraint_refused_is_explained(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Mug,5,", "b,Cup,6,"]);
    bed.db.execute("CREATE UNIQUE INDEX one_price ON products (price)");
    assert_eq!(shop.load(&["a,Mug,5,", "b,Cup,5,", "c,Jug,5,"]), "1 unchanged, 2 rejected");
    let verdict = verdict(&shop, &[]);
    assert_eq!([&verdict["differences"], &verdict["explained"]["refused"]], [0, 2]);
}

fn a_file_that_could_not_be_mirrored_is_explained(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.respec(|spec| spec.replace("title: {}", "title: { mirror: { to: images, allow_hosts: [127.0.0.1] } }"));
    let (there, lost) = (shop.web.put("a.png", "picture"), shop.web.url("b.png"));
    shop.load(&[format!("a,{there},5,"), format!("b,{lost},6,")]);
    let downloads = shop.web.downloads();
    let verdict = verdict(&shop, &[]);
    assert_eq!([&verdict["differences"], &verdict["explained"]["unmirrored"]], [0, 1]);
    assert_eq!(shop.web.downloads(), downloads + 1);

    bed.db.execute("UPDATE products SET title = NULL");
    assert_eq!(findings(&shop), ["tables differs a title"]);
}

fn documents_are_found_under_the_apps_id(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.respec(|spec| spec.replace("search: {", "search: { id: id,"));
    shop.load(&products(0..20, 0));
    assert_eq!(findings(&shop), [""; 0]);
    tamper(bed, &bed.db.rows("SELECT id FROM products WHERE sku = 'p0007'").concat(), Value::Null);
    assert_eq!(findings(&shop), ["index missing p0007"]);
}

fn a_queued_sync_is_a_difference_of_the_index(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.deliver(&["a,Mug,5,", "b,Cup,6,"]).args(&["--no-search"]).succeeds();
    assert!(findings(&shop).concat().ends_with("has no index of this feed"));
    shop.run().succeeds();
    shop.deliver(&["a,Mug,7,", "c,Jug,6,"]).args(&["--no-search"]).succeeds();
    assert_eq!(findings(&shop), ["index missing c", "index differs a price", "index extra b"]);
    assert_eq!(verdict(&shop, &["--no-search"])["differences"], 0);
}

#[test]
#[ignore]
fn a_document_that_opensearch_refused_is_explained() {
    let bed = Bed::with_search(Engine::Sqlite);
    let shop = Shop::new(&bed);
    shop.respec(|spec| spec.replace("search: {", "search: { mappings: { properties: { price: { type: byte } } },"));
    shop.load(&["a,Mug,5,", "b,Cup,600,"]);
    let verdict = verdict(&shop, &[]);
    assert_eq!([&verdict["differences"], &verdict["explained"]["index_rejected"]], [0, 1]);
}

#[test]
fn a_publish_during_the_comparison_voids_it() {
    let bed = Bed::new(Engine::Sqlite);
    let shop = Shop::new(&bed);
    shop.load(&products(0..50, 0));
    let (verify, pause) = shop.web.pause_download(|| command(&shop, "verify", &["--no-search"]).spawn());
    shop.load(&products(0..50, 1));
    drop(pause);
    verify.wait().fails(75, "a run changed the tables");
}
