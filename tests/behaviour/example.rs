//! The first thing that a new user tries.

use std::path::Path;

use tempfile::TempDir;

use crate::support::Runner;

#[test]
fn the_example_loads_with_no_setup_then_is_unchanged_and_can_be_searched() {
    let folder = TempDir::new().unwrap();
    let spec = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/products/feed.yaml");
    let command = |name| Runner::new(folder.path()).args(&[name]).args(&[&spec]);
    assert_eq!(command("run").succeeds().totals(), "12 inserted");
    assert!(folder.path().join("feedmill.db").exists());
    assert_eq!(command("run").succeeds().totals(), "12 unchanged");
    let found = command("search").args(&["gooseneck"]).succeeds().stdout;
    assert!(found.contains("KT-1001") && !found.contains("KT-1002"), "{found}");
}

#[test]
fn a_typo_in_the_spec_is_named_with_its_line_before_anything_is_made() {
    let folder = TempDir::new().unwrap();
    let spec =
        "name: shop\nsource: { url: feed.csv }\ntable: products\nkey: [sku]\ncolumns:\n  sku: { requierd: true }\n";
    std::fs::write(folder.path().join("feed.yaml"), spec).unwrap();
    Runner::new(folder.path()).args(&["run", "feed.yaml"]).fails(78, "line 6").fails(78, "required");
    assert!(!folder.path().join("feedmill.db").exists());
}
