//! Changes to the spec of tables that feedmill made.

use super::*;

on_every_database! {
    a_new_column_and_child_are_backfilled_and_a_removed_column_stays,
    a_change_that_would_lose_data_exits_78,
    a_refused_delivery_adds_no_column,
}

const FEED: &str = "sku,title,price,tags\nA,Cup,5,x|y\nB,Mug,7,z";

fn a_new_column_and_child_are_backfilled_and_a_removed_column_stays(bed: &Bed) {
    spec(bed, "columns: { sku: , title: }");
    load(bed, FEED);
    let tags = "tags: { each: { from: tags, split: '|' }, columns: { tag: { from: . } } }";
    let policies = "timestamps: true\non_missing: { set: { gone: true } }";
    spec(bed, &format!("columns: {{ sku: , price: {{ type: integer }} }}\nchildren: {{ {tags} }}\n{policies}"));
    assert_eq!(bed.run().succeeds().totals(), "2 updated");
    assert_eq!(bed.db.rows("SELECT sku, position, tag FROM tags ORDER BY 1, 2"), ["A|1|x", "A|2|y", "B|1|z"]);

    edit(bed, "tag: { from: . }", "tag: { from: . }, loud: { from: ., clean: [upper] }");
    assert_eq!(load(bed, &FEED.replace("B,", "C,")), "1 inserted, 1 updated, 1 deleted");
    let live = "SELECT sku, title, price FROM products WHERE NOT gone AND updated_at IS NOT NULL ORDER BY sku";
    assert_eq!(bed.db.rows(live), ["A|Cup|5", "C|NULL|7"]);
    assert_eq!(bed.db.rows("SELECT loud FROM tags WHERE sku <> 'B' ORDER BY tag"), ["X", "Y", "Z"]);
}

fn a_change_that_would_lose_data_exits_78(bed: &Bed) {
    let original = "columns: { sku: , title: , price: { type: decimal } }";
    spec(bed, original);
    load(bed, FEED);
    for (from, to, words) in [
        ("title: ,", "title: { type: integer },", "write `type: text` in the spec, or change the column"),
        ("type: decimal", "type: float", "write `type: decimal`"),
        ("title: ,", "title: { lookup: { table: names, by: name, missing: create } },", "products.title"),
        ("key: [sku]", "key: [title]", "Undo the change"),
        ("table: products", "table: items", "was published to table products"),
    ] {
        spec(bed, original);
        edit(bed, from, to);
        bed.run().fails(78, words);
    }
    assert_eq!(Vec::from_iter(bed.db.tables().into_iter().filter(|name| !name.starts_with("feedmill"))), ["products"]);
    assert_eq!(bed.db.rows("SELECT title FROM products WHERE price IN (5, 7) ORDER BY sku"), ["Cup", "Mug"]);
}

fn a_refused_delivery_adds_no_column(bed: &Bed) {
    spec(bed, "columns: { sku: }");
    load(bed, FEED);
    spec(bed, "columns: { sku: , title: { type: integer } }");
    bed.run().fails(65, "is valid");
    assert_eq!(bed.db.rows("SELECT * FROM products ORDER BY sku"), ["A", "B"]);
}
