//! Cargo sets `CARGO_PKG_NAME` for tests, so it stands in for a variable that is set, or for a secret.

use super::*;
use crate::model::{Type, Value};

const HEAD: &str = "name: acme\nsource: { url: feed.csv }\ntable: products\nkey: [sku]\ncolumns:\n  sku: {}\n";

fn parse(yaml: &str) -> Result<Spec> {
    Spec::parse(yaml, Path::new("/specs"), None)
}

/// The spec that goes on, from line 7, with `rest`.
fn spec(rest: &str) -> Spec {
    parse(&format!("{HEAD}{rest}")).unwrap()
}

#[track_caller]
fn assert_refused(yaml: &str, line: u64, hint: &str) {
    let error = parse(yaml).err().unwrap_or_else(|| panic!("accepted:\n{yaml}"));
    let message = error.to_string();
    assert_eq!(error.kind.exit_code(), 78);
    assert!(message.starts_with(&format!("line {line}: ")) && message.contains(hint), "{message}\n{yaml}");
}

/// Each case is the lines after [`HEAD`], the last of which holds the mistake, and a part of the message.
#[track_caller]
fn assert_all_refused(cases: &[(&str, &str)]) {
    for (rest, hint) in cases {
        assert_refused(&format!("{HEAD}{rest}\n"), 6 + rest.lines().count() as u64, hint);
    }
}

#[test]
fn defaults_are_as_documented() {
    let spec = spec(
        "  title:\n  brand: { lookup: { table: brands, by: name } }\n  image: { mirror: { to: images } }\n\
         children:\n  tags: { each: { from: tags, split: '|' }, columns: { tag: { from: . } } }",
    );
    let [sku, title, brand, image] = &spec.table.columns[..] else { panic!() };
    assert!(spec.source.urls == [Location::Path("/specs/feed.csv".into())]);
    assert_eq!((sku.required, title.required, title.kind), (true, false, Type::Text));
    assert_eq!(brand.lookup.as_ref().unwrap().missing, LookupMissing::Reject);
    let mirror = image.mirror.as_ref().unwrap();
    assert_eq!((mirror.to.as_str(), mirror.max_size, mirror.per_host), ("/specs/images", 20_000_000, 256));
    assert_eq!((spec.create, spec.timestamps, &spec.table.on_missing), (true, false, &None));
    assert_eq!((spec.guards.max_deleted, spec.guards.max_rejected), (Limit::Percent(20.0), Limit::Percent(1.0)));
    assert_eq!((&spec.children[0].parent[..], spec.children[0].position), (&[("sku".into(), "sku".into())][..], true));
}

#[test]
fn each_path_is_read_once_and_alternatives_are_needed_together() {
    let spec = spec(
        "  title: { from: [name, sku] }\n  label: { expr: 'has(a.note) ? price.amount : field(\"g:id\")' }\n\
         children:\n  images: { each: { from: images, require: '@href' }, columns: { alt: {} } }",
    );
    assert_eq!(spec.fields.paths, ["sku", "name", "a.note", "price.amount", "g:id"]);
    assert_eq!(spec.fields.needed, [vec![0], vec![1, 0], vec![3], vec![4]]);
    assert_eq!(spec.fields.lists[0].from.as_deref(), Some("images"));
    assert_eq!(spec.fields.lists[0].paths, ["@href", "alt"]);
}

#[test]
fn scalars_keep_their_spelling() {
    let spec =
        spec("  a: { value: 007 }\n  b: { value: 1.50, type: decimal }\n  c: { value: NO }\n  d: { from: 0600 }");
    let constants = spec.table.columns.iter().filter_map(|column| Some(column.constant.as_ref()?.to_string()));
    assert_eq!(constants.collect::<Vec<_>>(), ["007", "1.50", "NO"]);
    assert_eq!(spec.fields.paths, ["sku", "0600"]);
}

#[test]
fn a_file_saved_on_windows_and_yaml_anchors_work() {
    let yaml = format!("\u{feff}{HEAD}  a: &money {{ type: decimal }}\n  b: {{ <<: *money, required: yes }}\n");
    let spec = parse(&yaml.replace('\n', "\r\n")).unwrap();
    assert_eq!((spec.table.columns[2].kind, spec.table.columns[2].required), (Type::Decimal, true));
}

#[test]
fn app_options_are_planned() {
    let spec = spec(
        "  stock: { type: decimal }\n  brand: { lookup: { table: app.brands, by: name, missing: null } }\n\
         on_missing: { set: { stock: 0, gone: true, state: retired, seen: null } }\n\
         guards: { max_deleted: 5, max_rejected: 0.5% }\n\
         children:\n  variants:\n    each: { from: variants }\n    parent: { product_id: id }\n    key: sku\n\
         \x20   on_missing: keep\n    columns: { sku: {} }",
    );
    let lookup = spec.table.columns[2].lookup.as_ref().unwrap();
    assert_eq!((lookup.table.schema.as_deref(), lookup.missing), (Some("app"), LookupMissing::Null));
    let Some(OnMissing::Set(set)) = &spec.table.on_missing else { panic!() };
    let values: Vec<_> = set.iter().map(|(_, value)| value.clone()).collect();
    assert_eq!(values, [Value::Decimal("0".into()), Value::Boolean(true), "retired".into(), Value::Null]);
    assert_eq!((spec.guards.max_deleted, spec.guards.max_rejected), (Limit::Count(5), Limit::Percent(0.5)));
    let variants = &spec.children[0];
    assert_eq!((&variants.table.key, &variants.table.on_missing), (&vec![0], &Some(OnMissing::Keep)));
    assert_eq!(variants.parent, [("product_id".into(), "id".into())]);
}

#[test]
fn rollups_are_planned() {
    let spec = spec(
        "  price: { type: decimal }\n  listed_at: { type: timestamp }\nrollups:\n\
         \x20 dearest: { by: [sku], combinations: true, top: 10, order: [price desc, listed_at] }\n\
         \x20 hourly: { by: [hour(listed_at)], measures: { n: count, kinds: count(distinct price), total: SUM(price) } }",
    );
    let RollupContent::Top { count: 10, order } = &spec.rollups[0].content else { panic!() };
    assert_eq!(order, &[(1, true), (2, false)]);
    let hourly = &spec.rollups[1];
    assert_eq!((hourly.by[0].name.as_str(), hourly.by[0].bucket), ("listed_at_hour", Some(Bucket::Hour)));
    let RollupContent::Measures(measures) = &hourly.content else { panic!() };
    let measures: Vec<_> = measures.iter().map(|(_, measure)| *measure).collect();
    assert_eq!(measures, [Measure::Count(None), Measure::CountDistinct(1), Measure::Sum(1)]);
}

#[test]
fn typos_get_their_line_and_a_suggestion() {
    assert_all_refused(&[
        ("  a: { requierd: true }", "Did you mean `required`?"),
        ("serach: {}", "Did you mean `search`?"),
        ("  a: { type: decmal }", "Did you mean `decimal`?"),
        ("  a: { clean: [nfkc, sqish] }", "Did you mean `squish`?"),
        ("  a: { type: timestamp, timezone: Europe/Berln }", "Did you mean `Europe/Berlin`?"),
        ("  a: { required: maybe }", "true or false"),
        ("on_missing: delet", "Did you mean `delete`?"),
        ("on_missing: { sett: { a: 1 } }", "Did you mean `set`?"),
        ("  a: { lookup: { table: b } }", "`by` is missing"),
        ("  sku: {}", "sku"),
        ("  a: text", "`{ type: text }`"),
        ("  a: { from: 1.10 }", "quotes"),
        ("  a: { value: ${NAME} }", "quotes"),
    ]);
    assert_refused(&HEAD.replace("[sku]", "[skus]"), 4, "Did you mean `sku`?");
    assert_refused(&HEAD.replace("feed.csv", "f, encoding: shift-jys"), 2, "Did you mean `shift_jis`?");
    assert_refused(&HEAD.replace("feed.csv", "f, fields: [skus, name]"), 6, "Did you mean `skus`?");
    assert_refused("", 1, "");
}

#[test]
fn options_that_cannot_work_are_refused() {
    assert_all_refused(&[
        ("  a: { from: b, value: c }", "more than one"),
        ("  a: { format: '%F' }", "`type`"),
        ("  a: { type: date, format: DD.MM.YYYY }", "strptime"),
        ("  a: { type: date, decimal_mark: ',' }", "no effect"),
        ("  a: { type: integer, default: many }", "`many` is not a value"),
        ("  a: { type: boolean, map: { a: maybe } }", "`maybe` is not a value"),
        ("  a: { extract: '(' }", "unclosed group"),
        ("  a: { type: integer, mirror: { to: b } }", "must be text"),
        ("  a: { mirror: { to: 'https://example.com' } }", "a folder"),
        ("  a: { mirror: { to: b, max_size: huge } }", "not a size"),
        ("  a: { mirror: { to: b, per_host: 0 } }", "above 0"),
        ("guards: { max_deleted: 0.2 }", "neither a share"),
        ("guards: { max_deleted: 120% }", "neither a share"),
        ("on_missing: { set: { sku: gone } }", "key column"),
        ("search: { index: Products }", "lower-case"),
        ("children: { c: { each: { rows: true }, columns: { a: {} } } }", "group_by"),
        ("children: { c: { each: { split: ',' }, columns: { a: {} } } }", "Give one of"),
        ("children: { c: { each: { from: a, split: ',' }, columns: { a: {} } } }", "`from: .`"),
        ("children: { c: { each: { from: a }, on_missing: keep, columns: { a: {} } } }", "no `key`"),
        ("  b:\nchildren: { c: { each: { from: a }, parent: { p: b }, columns: { a: {} } } }", "whole key"),
        ("rollups: { r: { top: 3 } }", "`top` with `order`"),
        ("rollups: { r: { measures: { a: sum(sku) } } }", "integer, decimal or float"),
        ("rollups: { r: { measures: { a: median(sku) } } }", "unknown measure"),
        ("rollups: { r: { by: day(sku), measures: { a: count } } }", "timestamp column"),
    ]);
    assert_refused(&HEAD.replace("feed.csv", "'ftp://example.com/f'"), 2, "must be a path");
    assert_refused(&HEAD.replace("feed.csv", "f, delimiter: '||'"), 2, "one ASCII character");
    assert_refused(&HEAD.replace("[sku]", "[sku, sku]"), 4, "twice");
    for sku in ["type: float", "type: json", "value: a", "mirror: { to: a }", "lookup: { table: a, by: b }"] {
        assert_refused(&HEAD.replace("sku: {}", &format!("sku: {{ {sku} }}")), 4, "key");
    }
}

#[test]
fn names_that_would_collide_or_be_cut_are_refused() {
    assert_all_refused(&[
        (&format!("  {}: {{}}", "é".repeat(32)), "63 bytes"),
        ("  SKU: {}", "letter case"),
        ("  _feedmill_row: {}", "feedmill's own"),
        ("children: { c: { each: { from: a }, columns: { Position: {} } } }", "`position: false`"),
        ("children: { c: { each: { from: a }, columns: { sku: {} } } }", "parent: { parent_sku: sku }"),
        ("children: { Products: { each: { from: a }, columns: { a: {} } } }", "Line 3"),
        ("children: { feedmill_runs: { each: { from: a }, columns: { a: {} } } }", "feedmill's own"),
        ("rollups: { r: { combinations: true, measures: { grouping_id: count } } }", "`combinations`"),
        ("  rank:\nrollups: { r: { top: 1, order: rank } }", "`top`"),
        ("search: { index: a, include: [sku] }", "taken"),
    ]);
    assert_refused(&format!("timestamps: true\n{HEAD}  updated_at: {{}}"), 8, "`timestamps: true`");
    assert_eq!(spec("  order: {}\n  'a \"b\"': {}\n  価格: {}").table.columns.len(), 4);
}

#[test]
fn mistakes_in_expressions_are_found_offline() {
    assert_all_refused(&[
        ("filter: stock > 5", "compares text with a number"),
        ("filter: row.sku == 5", "compares text with a number"),
        ("filter: stock in [1, 2]", "compares text with a number"),
        ("filter: size(sku) != '0'", "compares a number with text"),
        ("filter: tags.split('|').exists(tag, tag == 1)", "compares text with a number"),
        ("filter: active == true", "compares text with a boolean"),
        ("filter: active && true", "mistakes text for a boolean"),
        ("filter: sku", "must be a condition"),
        ("filter: sku = 'a'", "not a CEL expression"),
        ("filter: row.skus != ''", "Did you mean `sku`?"),
        ("filter: sku.startswith('a')", "Did you mean `startsWith`?"),
        ("filter: sku.startsWith(1)", "no method `startsWith`"),
        ("filter: sku.matches('(')", "unclosed group"),
        ("filter: field(sku) != ''", "in quotes"),
        ("  a: { expr: row.a }", "no earlier column"),
        ("  a: { expr: price * 2 }", "combines text with a number"),
        (&format!("  a: {{ expr: '{}1' }}", "1+".repeat(4000)), "limit"),
    ]);
}

#[test]
fn variables_expand_and_never_show_in_errors() {
    let spec = spec("  a: { value: '${CARGO_PKG_NAME} ${FEEDMILL_UNSET:-b} $${c} $d' }");
    assert_eq!(spec.table.columns[1].constant, Some("feedmill b ${c} $d".into()));
    assert_all_refused(&[("  a: { value: '${FEEDMILL_UNSET}' }", "FEEDMILL_UNSET is not set")]);
    for option in ["type", "required", "clean", "extract", "expr", "type: date, timezone", "type: integer, value"] {
        let error = parse(&format!("{HEAD}  a: {{ {option}: '(${{CARGO_PKG_NAME}}' }}")).err().unwrap().to_string();
        assert!(error.contains("${CARGO_PKG_NAME}") && !error.contains("feedmill"), "{error}");
    }
}

#[test]
fn a_replacement_source_starts_at_the_working_directory_and_needs_no_credentials() {
    let yaml = HEAD.replace("feed.csv", "'${FEEDMILL_UNSET}', headers: { Authorization: '${FEEDMILL_UNSET}' }");
    let spec = Spec::parse(&yaml, Path::new("/specs"), Some("old.csv")).unwrap();
    assert!(spec.source.urls == [Location::Path(std::env::current_dir().unwrap().join("old.csv"))]);
    assert!(Spec::parse(&yaml, Path::new("/specs"), Some("https://example.com/old.csv")).is_err());
}

#[test]
fn the_shape_follows_what_makes_rows_and_the_digest_all_but_credentials() {
    let hashes = |yaml: &str| parse(yaml).map(|spec| (spec.shape, spec.digest)).unwrap();
    let base = format!("{HEAD}  price: {{ from: cost, type: decimal }}\n").replace("feed.csv", "'https://h/f?sig=1'");
    let (shape, digest) = hashes(&base);
    // If these change, every user's next run reloads every row.
    assert_eq!((shape, digest), (3506603377013650840, 12917977762202419788));

    let restyled = "  # What it costs.\n  price:\n    type: \"decimal\"\n    from: [cost]";
    assert_eq!(hashes(&base.replace("  price: { from: cost, type: decimal }", restyled)), (shape, digest));
    assert_eq!(hashes(&base.replace("//h/f?sig=1'", "//u:p@h/f?sig=2', headers: { a: b }")), (shape, digest));
    for rest in ["guards: { max_deleted: 1 }", "on_missing: keep", "search: { index: a }"] {
        let changed = hashes(&format!("{base}{rest}"));
        assert!(changed.0 == shape && changed.1 != digest, "{rest}");
    }
    assert_ne!(hashes(&format!("{base}filter: sku != ''")).0, shape);
    for option in ["trim: false", "default: 0", "map: { a: null }", "map: { on_missing: 1 }", "decimal_mark: ','"] {
        assert_ne!(hashes(&base.replace("decimal", &format!("decimal, {option}"))).0, shape, "{option}");
    }
}

#[test]
fn the_published_json_schema_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/feed.schema.json");
    let schema = format!("{:#}\n", Spec::json_schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &schema).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == schema, "run `UPDATE_SCHEMA=1 cargo test json_schema`");
}
