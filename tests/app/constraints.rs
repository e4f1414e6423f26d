//! A constraint refuses one record, never the delivery.

use super::*;

on_every_database! {
    a_second_unique_column_rejects_the_newcomer,
    every_refused_record_is_found_and_tried_again_next_time,
    refusals_beyond_the_guard_change_nothing,
    rows_can_trade_unique_values,
    a_trigger_can_refuse_a_row,
    a_row_that_an_order_needs_is_not_deleted,
    a_lookup_rejects_or_stores_null,
    new_tables_get_the_ids_of_values_that_a_lookup_adds_or_is_refused,
}

fn gtins(bed: &Bed) -> Vec<String> {
    bed.db.rows("SELECT sku, gtin FROM products ORDER BY sku")
}

fn a_second_unique_column_rejects_the_newcomer(bed: &Bed) {
    products(bed, "gtin integer, CONSTRAINT one_per_gtin UNIQUE (gtin)");
    bed.db.execute("INSERT INTO products VALUES (70, 'A', 1)");
    app_spec(bed, "gtin: { type: integer }", "");
    assert_eq!(load(bed, "sku,gtin\nA,1\nB,1\nD,2\nC,2"), "1 inserted, 1 unchanged, 2 rejected");
    assert_eq!(gtins(bed), ["A|1", "D|2"]);
    assert_eq!(bed.db.count("products WHERE id = 70"), 1);
    assert_eq!(rejects(bed, "file, line, record_key, field, value"), ["feed.csv|3|B|gtin|1", "feed.csv|5|C|gtin|2"]);
    let constraint = bed.db.engine.pick("one_per_gtin", "one_per_gtin", "products.gtin");
    assert!(rejects(bed, "reason")[0].contains(constraint));
}

fn every_refused_record_is_found_and_tried_again_next_time(bed: &Bed) {
    products(bed, "stock integer, reserved integer DEFAULT 0, CONSTRAINT enough_stock CHECK (stock >= reserved)");
    app_spec(bed, "stock: { type: integer }", "guards: { max_rejected: 5% }");
    let is_bad = |n: usize| n.is_multiple_of(97) || (2500..2520).contains(&n) || n == 4999;
    let feed = |bad: i64| -> String {
        let rows = (0..5000).map(|n| format!("\n{n},{}", if is_bad(n) { bad } else { 5 }));
        format!("sku,stock{}", rows.collect::<String>())
    };
    assert_eq!(load(bed, &feed(-1)), "4927 inserted, 73 rejected");
    let expected = (0..5000).filter(|&n| is_bad(n)).map(|n| format!("{}|{n}|stock|-1", n + 2));
    assert_eq!(rejects(bed, "line, record_key, field, value"), Vec::from_iter(expected));
    assert_eq!(load(bed, &feed(5)), "73 inserted, 4927 unchanged");

    bed.db.execute("UPDATE products SET reserved = 3 WHERE sku = '97'");
    assert_eq!(load(bed, &feed(1)), "72 updated, 4927 unchanged, 1 rejected");
    assert_eq!(bed.db.rows("SELECT stock FROM products WHERE sku = '97'"), ["5"]);
    bed.db.execute("UPDATE products SET reserved = 0");
    assert_eq!(bed.run().succeeds().totals(), "1 updated, 4999 unchanged");
}

fn refusals_beyond_the_guard_change_nothing(bed: &Bed) {
    products(bed, "stock integer, CONSTRAINT some_stock CHECK (stock > 0)");
    app_spec(bed, "stock: { type: integer }", "");
    bed.write("feed.csv", format!("sku,stock\n{}", (0..40).map(|n| format!("{n},{}\n", n % 2)).collect::<String>()));
    bed.run().fails(65, "20 of 40 records are rejected").fails(65, "some_stock");
    assert_eq!((bed.db.count("products"), rejects(bed, "line").len()), (0, 20));
}

fn rows_can_trade_unique_values(bed: &Bed) {
    products(bed, "gtin integer NOT NULL UNIQUE, slug varchar(9) NOT NULL UNIQUE");
    app_spec(bed, "gtin: { type: integer }, slug:", "");
    load(bed, "sku,gtin,slug\nA,1,a\nB,2,b\nC,3,c\nD,4,d\nE,5,e\nF,6,f\nG,7,g\nH,8,h\nI,9,i");
    // A pair, a ring of three, a chain that ends at a deleted row, and one that asks for what stays taken.
    let second = "sku,gtin,slug\nA,2,a\nB,1,b\nC,3,d\nD,4,e\nE,5,c\nF,7,f\nG,8,g\nI,3,i";
    assert_eq!(load(bed, second), "7 updated, 1 rejected, 1 deleted");
    let rows = bed.db.rows("SELECT sku, gtin, slug FROM products ORDER BY id").join(" ");
    assert_eq!(rows, "A|2|a B|1|b C|3|d D|4|e E|5|c F|7|f G|8|g I|9|i");
}

fn a_trigger_can_refuse_a_row(bed: &Bed) {
    products(bed, "title text");
    let statement = bed.db.engine.pick(
        "IF NEW.title = 'Gun' THEN RAISE EXCEPTION 'no weapons'; END IF",
        "IF NEW.title = 'Gun' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no weapons', MYSQL_ERRNO = 30001; END IF",
        "SELECT RAISE(FAIL, 'no weapons') WHERE NEW.title = 'Gun'",
    );
    trigger(bed, "screen", "INSERT ON products", statement);
    app_spec(bed, "title:", "");
    assert_eq!(load(bed, "sku,title\nA,Cup\nB,Gun\nC,Mug"), "2 inserted, 1 rejected");
    assert_eq!(rejects(bed, "line, reason"), ["3|no weapons"]);
    assert_eq!(bed.db.rows("SELECT sku FROM products ORDER BY sku"), ["A", "C"]);
}

fn a_row_that_an_order_needs_is_not_deleted(bed: &Bed) {
    products(bed, "gtin integer");
    bed.db.execute("CREATE TABLE orders (product_id bigint, FOREIGN KEY (product_id) REFERENCES products (id))");
    let tags = "tags: { each: { columns: tag }, columns: { tag: { from: . } } }";
    spec(bed, &format!("columns: {{ sku: , gtin: {{ type: integer }} }}\non_missing: delete\nchildren: {{ {tags} }}"));
    load(bed, "sku,gtin,tag\nA,1,x\nB,2,y\nC,3,z");
    bed.db.execute("INSERT INTO orders SELECT id FROM products WHERE sku = 'B'");
    assert_eq!(load(bed, "sku,gtin,tag\nA,9,x"), "1 updated, 1 deleted");
    assert_eq!(rejects(bed, "stage, record_key"), ["delete|B"]);
    assert_eq!(gtins(bed), ["A|9", "B|2"]);
    assert_eq!(bed.db.rows("SELECT tag FROM tags ORDER BY tag"), ["x", "y"]);
    bed.db.execute("DELETE FROM orders");
    assert_eq!(bed.run().succeeds().totals(), "1 unchanged, 1 deleted");
}

fn a_lookup_rejects_or_stores_null(bed: &Bed) {
    products(bed, "brand_id bigint");
    bed.db.execute(
        "CREATE TABLE brands (code integer PRIMARY KEY, name varchar(9) UNIQUE); INSERT INTO brands VALUES (7, 'Kiln')",
    );
    app_spec(bed, "brand_id: { from: brand, lookup: { table: brands, by: name, missing: reject } }", "");
    let brands = || bed.db.rows("SELECT sku, brand_id FROM products ORDER BY sku").join(" ");
    assert_eq!(load(bed, "sku,brand\nA,Kiln\nB,Forge\nC,\nD,Much too long"), "2 inserted, 2 rejected");
    assert_eq!(rejects(bed, "line, field, value, reason")[0], "3|brand_id|Forge|is not in brands.name");
    bed.db.execute("INSERT INTO brands VALUES (8, 'Forge')");
    assert_eq!(bed.run().succeeds().totals(), "1 inserted, 2 unchanged, 1 rejected");
    edit(bed, "missing: reject", "missing: 'null'");
    assert_eq!(bed.run().succeeds().totals(), "1 inserted, 3 unchanged");
    assert_eq!((brands().as_str(), bed.db.count("brands")), ("A|7 B|8 C|NULL D|NULL", 2));
}

fn new_tables_get_the_ids_of_values_that_a_lookup_adds_or_is_refused(bed: &Bed) {
    let stored = |bed: &Bed| {
        let rows = "SELECT sku, name FROM products LEFT JOIN names ON id = brand_id \
                    UNION ALL SELECT sku, name FROM tags JOIN names ON id = tag_id ORDER BY 1, 2";
        bed.db.rows(rows).join(" ")
    };
    let twin = bed.twin();
    for (bed, last, totals) in
        [(bed, "", "2 inserted, 1 duplicate"), (&twin, "C,Bad,", "2 inserted, 1 duplicate, 1 rejected")]
    {
        migrate(bed, &format!("CREATE TABLE names ({ID}, name varchar UNIQUE, CHECK (name <> 'Bad'))"));
        bed.db.execute("INSERT INTO names (name) VALUES ('Kiln')");
        let lookup = "lookup: { table: names, by: name, missing: create }";
        let tags =
            format!("tags: {{ each: {{ from: tags, split: ' ' }}, columns: {{ tag_id: {{ from: ., {lookup} }} }} }}");
        spec(bed, &format!("columns: {{ sku: , brand_id: {{ from: brand, {lookup} }} }}\nchildren: {{ {tags} }}"));
        assert_eq!(load(bed, &format!("sku,brand,tags\nA,Old,Gone\nB,Forge,Kiln Red\nA,Kiln,Forge\n{last}")), totals);
        assert_eq!(stored(bed), "A|Forge A|Kiln B|Forge B|Kiln B|Red");
        assert_eq!(bed.db.count("names"), 3);
        assert_eq!(load(bed, "sku,brand,tags\nB,Forge,Kiln Red\nA,Red,Forge"), "1 updated, 1 unchanged");
    }
}
