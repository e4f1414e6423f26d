//! Children that point at their parent's id and keep their own.

use super::*;

on_every_database! {
    children_keep_their_ids_when_they_are_reordered_or_move,
    of_two_parents_that_claim_a_child_the_first_gets_it,
    a_refused_record_neither_gives_nor_takes_a_child,
    a_marked_child_returns_under_another_parent,
    a_trigger_may_count_children_in_the_parent,
    children_without_a_key_can_be_reordered_under_a_unique_index,
    ;
    with_search: a_child_that_moves_leaves_the_document_of_a_kept_parent,
}

/// A feed has `sku,stock,codes`, and a negative stock is refused.
fn install(bed: &Bed, on_missing: &str) {
    products(bed, "stock integer CHECK (stock >= 0), variants_count integer NOT NULL DEFAULT 0");
    migrate(
        bed,
        &format!(
            "CREATE TABLE variants ({ID}, product_id bigint NOT NULL, position smallint NOT NULL CHECK (position > 0),
             code varchar NOT NULL UNIQUE, first_code text, retired boolean NOT NULL DEFAULT FALSE,
             UNIQUE (product_id, position), FOREIGN KEY (product_id) REFERENCES products (id) ON DELETE CASCADE)"
        ),
    );
    let variants = format!(
        "each: {{ from: codes, split: ' ' }}, parent: {{ product_id: id }}, key: [code], on_missing: {on_missing}, \
         columns: {{ code: {{ from: . }} }}"
    );
    app_spec(
        bed,
        "stock: { type: integer }",
        &format!("filter: stock != '0'\nchildren: {{ variants: {{ {variants} }} }}"),
    );
}

/// Loads a delivery, and lists the live variants by parent and position. A new row gets a star.
#[track_caller]
fn variants_after(bed: &Bed, rows: &str) -> String {
    bed.db.execute("UPDATE variants SET first_code = code");
    load(bed, &format!("sku,stock,codes\n{rows}"));
    let rows = bed.db.rows(
        "SELECT sku, position, code, CASE WHEN first_code = code THEN '' ELSE '*' END
         FROM variants JOIN products ON products.id = product_id WHERE NOT retired ORDER BY sku, position",
    );
    rows.join(" ").replace('|', "")
}

fn children_keep_their_ids_when_they_are_reordered_or_move(bed: &Bed) {
    install(bed, "delete");
    assert_eq!(variants_after(bed, "A,1,a b c\nB,1,d e\nC,1,f"), "A1a* A2b* A3c* B1d* B2e* C1f*");
    assert_eq!(variants_after(bed, "A,1,c n a b\nB,1,e d\nC,1,f"), "A1c A2n* A3a A4b B1e B2d C1f");
    assert_eq!(variants_after(bed, "A,1,e a\nB,1,c d\nD,1,b f"), "A1e A2a B1c B2d D1b D2f");
    assert_eq!(rejects(bed, "reason"), [""; 0]);
}

fn of_two_parents_that_claim_a_child_the_first_gets_it(bed: &Bed) {
    install(bed, "delete");
    variants_after(bed, "A,1,a b");
    assert_eq!(variants_after(bed, "C,1,b\nB,1,b\nA,1,a"), "A1a C1b");
    assert_eq!(rejects(bed, "line, record_key, field"), ["3|B|variants.code"]);
}

fn a_refused_record_neither_gives_nor_takes_a_child(bed: &Bed) {
    install(bed, "delete");
    variants_after(bed, "A,1,a b\nB,1,c d\nF,1,f");
    // The filter deletes F, whose child must first have moved.
    assert_eq!(variants_after(bed, "F,0,f\nA,1,a\nB,-1,c\nC,-1,b\nD,1,d\nE,1,f"), "A1a B1c B2d E1f");
    assert_eq!(rejects(bed, "record_key"), ["B", "C", "D"]);
    assert_eq!(variants_after(bed, "A,1,a\nB,1,c\nC,1,b\nD,1,d\nE,1,f"), "A1a B1c C1b* D1d E1f");
}

fn a_marked_child_returns_under_another_parent(bed: &Bed) {
    install(bed, "{ set: { retired: true } }");
    variants_after(bed, "A,1,a b c\nB,1,d");
    assert_eq!(variants_after(bed, "A,1,c\nB,1,d"), "A1c B1d");
    assert_eq!(variants_after(bed, "A,1,b n c\nB,1,a d"), "A1b A2n* A3c B1a B2d");
    assert_eq!(bed.db.count("variants"), 5);
}

fn a_trigger_may_count_children_in_the_parent(bed: &Bed) {
    install(bed, "delete");
    let count = "UPDATE products SET variants_count = variants_count + 1 WHERE id = NEW.product_id";
    trigger(bed, "count_variants", "INSERT ON variants", count);
    assert_eq!(variants_after(bed, "A,1,a b\nB,1,c"), "A1a* A2b* B1c*");
    assert_eq!(bed.db.rows("SELECT variants_count FROM products ORDER BY sku"), ["2", "1"]);
}

fn children_without_a_key_can_be_reordered_under_a_unique_index(bed: &Bed) {
    install(bed, "delete");
    edit(bed, "key: [code], ", "");
    variants_after(bed, "A,1,a b c\nB,1,d");
    assert_eq!(variants_after(bed, "A,1,a c b\nB,1,d"), "A1a A2c* A3b* B1d");
}

fn a_child_that_moves_leaves_the_document_of_a_kept_parent(bed: &Bed) {
    install(bed, "keep");
    edit(bed, "create: false", "create: false\non_missing: keep\nsearch:\n  index: ${INDEX}");
    variants_after(bed, "A,1,a b\nB,1,c d");
    assert_eq!(variants_after(bed, "B,1,c\nC,1,b d"), "A1a B1c C1b C2d");
    let sizes = bed.documents().into_values().map(|document| document["variants"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [1, 1, 2]);
}
