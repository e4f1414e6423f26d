//! What is checked before anything is written.

use super::*;

on_every_database! {
    each_flaw_exits_78_with_the_sql_that_mends_it,
    a_missing_table_is_not_made,
    a_foreign_key_calls_for_a_policy,
    names_may_have_a_schema,
}

/// Runs the statements that a refusal holds.
#[track_caller]
fn mend(bed: &Bed, refusal: &Outcome) {
    let log = refusal.stderr.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let message = log.rev().find(|line| line["severity"] == "ERROR").unwrap()["message"].as_str().unwrap().to_owned();
    for part in message.split("; ") {
        let start = ["ALTER TABLE", "CREATE ", "UPDATE "].iter().filter_map(|word| part.find(word)).min();
        bed.db.execute(&part[start.unwrap_or_else(|| panic!("no SQL in: {part}"))..]);
    }
}

fn each_flaw_exits_78_with_the_sql_that_mends_it(bed: &Bed) {
    migrate(
        bed,
        &format!(
            "CREATE TABLE products ({ID}, sku varchar NOT NULL, titel text, views integer NOT NULL, notes text NOT NULL,
                                    seen_at datetime(6) NOT NULL, gone boolean NOT NULL);
             INSERT INTO products VALUES (50, 'A', 'x', 3, 'y', '2020-01-01', FALSE)"
        ),
    );
    app_spec(bed, "title:", "on_missing: { set: { gone: true } }");
    let refusal = refuse(bed, "sku,title\nA,Cup\nB,Mug", "no column title (did you mean titel?)")
        .fails(78, "no unique index on its key")
        .fails(78, "products.views is NOT NULL and has no default")
        .fails(78, "products.gone is NOT NULL and has no default");
    assert_eq!(bed.db.count("products"), 1);
    mend(bed, &refusal);
    assert_eq!(bed.run().succeeds().totals(), "1 inserted, 1 updated");
    assert_eq!(bed.db.rows("SELECT sku, title, views, notes FROM products ORDER BY sku"), ["A|Cup|3|y", "B|Mug|0|"]);
}

fn a_missing_table_is_not_made(bed: &Bed) {
    app_spec(bed, "title:", "");
    let refusal = refuse(bed, "sku,title\nA,Cup", "table products does not exist");
    assert!(!bed.db.tables().contains(&"products".into()));
    mend(bed, &refusal);
    assert_eq!(bed.run().succeeds().totals(), "1 inserted");
}

fn a_foreign_key_calls_for_a_policy(bed: &Bed) {
    products(bed, "title text");
    migrate(
        bed,
        &format!(
            "CREATE TABLE images ({ID}, product_id bigint, position integer, url text);
             CREATE TABLE likes (product_id bigint, image_id bigint,
                                 FOREIGN KEY (product_id) REFERENCES products (id) ON DELETE CASCADE,
                                 FOREIGN KEY (image_id) REFERENCES images (id) ON DELETE CASCADE)"
        ),
    );
    let images = "images: { each: { columns: image }, parent: { product_id: id }, columns: { url: { from: . } } }";
    app_spec(bed, "title:", &format!("children: {{ {images} }}"));
    refuse(bed, "sku,title,image\nA,Cup,a.jpg", "a foreign key of likes points at products: say what")
        .fails(78, "points at images: give it a `key`");
}

fn names_may_have_a_schema(bed: &Bed) {
    let other = bed.db.sibling();
    let schema = bed.db.engine.pick("Shop Floor", &other.name, "main");
    if bed.db.engine == Engine::Postgres {
        bed.db.execute("CREATE SCHEMA \"Shop Floor\"");
    }
    spec(
        bed,
        &format!(
            "columns: {{ sku: , brand_id: {{ from: brand, lookup: {{ table: {schema}.Brands, by: name, missing: create }} }} }}
children:
  {schema}.Tags: {{ each: {{ from: tags, split: '|' }}, position: false, columns: {{ tag: {{ from: . }} }} }}"
        ),
    );
    edit(bed, "table: products", &format!("table: {schema}.Products"));
    assert_eq!(load(bed, "sku,brand,tags\nA,Kiln,x|y\nB,Kiln,z"), "2 inserted");
    edit(bed, "key: [sku]", "key: [sku]\ncreate: false");
    assert_eq!(load(bed, "sku,brand,tags\nA,Forge,y\nC,Kiln,x"), "1 inserted, 1 updated, 1 deleted");
    let query = format!(
        r#"SELECT p.sku, name, tag FROM "{schema}"."Products" AS p JOIN "{schema}"."Brands" AS b ON b.id = brand_id
           RIGHT JOIN "{schema}"."Tags" AS t ON t.sku = p.sku ORDER BY 1"#
    );
    assert_eq!(bed.db.rows(&query), ["A|Forge|y", "C|Kiln|x"]);
}
