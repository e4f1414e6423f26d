//! Every type arrives exactly, as the database's own SQL sees it.

use fastrand::Rng;

use crate::support::{Bed, Engine, on_every_database};

on_every_database! {
    every_type_holds_its_extremes,
    every_type_but_json_and_float_can_be_a_key,
    a_value_that_is_not_of_its_type_is_a_reject,
    random_values_are_stored_as_the_server_itself_reads_them,
}

/// Writes a feed with the columns `id`, `value` and `literal`, the last two from the same field.
fn deliver(bed: &Bed, kind: &str, key: &str, values: &[impl AsRef<str>]) {
    let columns = format!("id: {{ type: integer }}, value: {{ type: {kind} }}, literal: {{ from: value }}");
    let source = "source: { url: feed.csv }\nguards: { max_rejected: 100% }";
    bed.write("feed.yaml", format!("name: {kind}\n{source}\ntable: of_{kind}\nkey: [{key}]\ncolumns: {{ {columns} }}"));
    let mut file = csv::Writer::from_writer(b"id,value\n".to_vec());
    (0..).zip(values).for_each(|(id, value): (u32, _)| file.write_record([&id.to_string(), value.as_ref()]).unwrap());
    bed.write("feed.csv", file.into_inner().unwrap());
}

/// The values that differ from what the server makes of their text.
fn misread(bed: &Bed, kind: &str) -> Vec<String> {
    let [postgres, mysql, sqlite] = match kind {
        "text" => ["value = literal", "CAST(value AS binary) = CAST(literal AS binary)", "value = literal"],
        "integer" => ["value = literal::bigint", "value = CAST(literal AS signed)", "value = CAST(literal AS integer)"],
        // Only PostgreSQL keeps a scale. SQLite keeps as text what its own numbers would round.
        "decimal" => [
            "value::text = literal::numeric::text",
            "value = CAST(literal AS decimal(65,30))",
            "CASE typeof(value) WHEN 'text' THEN value = literal WHEN 'real' THEN value = CAST(literal AS real) \
             ELSE value = CAST(literal AS integer) AND NOT literal GLOB '*.*[1-9]*' END",
        ],
        // SQLite's own parser can be off by one bit.
        "float" => {
            ["value = literal::float8", "value = CAST(literal AS double)", "abs(value - literal) <= abs(value) / 1e15"]
        }
        "boolean" => ["value = literal::boolean", "value = (literal = 'true')", "value = (literal = 'true')"],
        "date" => ["value = literal::date", "value = CAST(literal AS date)", "value = date(literal)"],
        "timestamp" => [
            "value = literal::timestamptz",
            "value = CAST(TRIM('Z' FROM literal) AS datetime(6))",
            "value = replace(replace(replace(literal, 'T', ' '), 'Z', ''), '.000000', '')",
        ],
        _ => [
            "value = literal::jsonb",
            "JSON_CONTAINS(value, literal) AND JSON_CONTAINS(literal, value)",
            "json(value) = json(literal)",
        ],
    };
    let is_right = format!("({}) OR (value IS NULL AND literal IS NULL)", bed.db.engine.pick(postgres, mysql, sqlite));
    bed.db.rows(&format!("SELECT literal, value FROM of_{kind} WHERE ({is_right}) IS NOT TRUE"))
}

/// Inserts the values, updates each row to its neighbour's, and has the product read them back.
fn assert_exact(bed: &Bed, kind: &str, mut values: Vec<String>) {
    let count = values.len();
    for fate in ["inserted", "updated"] {
        deliver(bed, kind, "id", &values);
        assert_eq!(bed.run().succeeds().totals(), format!("{count} {fate}"), "{kind}");
        assert_eq!(misread(bed, kind), [""; 0], "{kind}");
        assert_eq!(bed.db.rows(&format!("SELECT COALESCE(literal, '') FROM of_{kind} ORDER BY id")), values);
        values.rotate_left(1);
    }
    assert_eq!(bed.run().args(&["--full"]).succeeds().totals(), format!("{count} unchanged"), "{kind}");
}

const EXTREMES: [(&str, &[&str]); 8] = [
    (
        "text",
        &[
            "a\\new",
            "dir\\",
            "\\N",
            "\\.",
            "a\tb",
            "it's \"so\"",
            "?",
            "$1 feedmill.x",
            "{a,b}",
            "パパ 😀",
            "a\r\nb",
            "NULL",
        ],
    ),
    ("integer", &["0", "-1", "9223372036854775807", "-9223372036854775808", "9007199254740993"]),
    (
        "decimal",
        &[
            "0",
            "10000",
            "-0.0001",
            "19.90",
            "9007199254740993.5",
            "99999999999999999999999999999999999.000000000000000000000000000001",
        ],
    ),
    (
        "float",
        &["0", "-1.5", "0.1", "1e15", "1.7976931348623157e308", "2.2250738585072014e-308", "0.30000000000000004"],
    ),
    ("boolean", &["true", "false"]),
    ("date", &["0001-01-01", "1582-10-10", "1969-12-31", "2000-01-01", "2024-02-29", "9999-12-31"]),
    (
        "timestamp",
        &["0001-01-01T00:00:00Z", "1969-12-31T23:59:59.999999Z", "2038-01-19T03:14:08Z", "9999-12-31T23:59:59.999999Z"],
    ),
    (
        "json",
        &["{}", "[]", "null", "true", "12", "\"12\"", r#"{"b":[1.5,{"c":null}],"a":"é\n\\'"}"#, "[9007199254740993]"],
    ),
];

fn every_type_holds_its_extremes(bed: &Bed) {
    for (kind, values) in EXTREMES {
        assert_exact(bed, kind, values.iter().chain(&[""]).map(ToString::to_string).collect());
    }
}

fn every_type_but_json_and_float_can_be_a_key(bed: &Bed) {
    for (kind, values) in EXTREMES.into_iter().filter(|(kind, _)| !matches!(*kind, "json" | "float")) {
        deliver(bed, kind, "value", values);
        assert_eq!(bed.run().succeeds().totals(), format!("{} inserted", values.len()), "{kind}");
        deliver(bed, kind, "value", &values[1..]);
        assert_eq!(bed.run().succeeds().totals(), format!("{} updated, 1 deleted", values.len() - 1), "{kind}");
        assert_eq!(bed.db.rows(&format!("SELECT literal FROM of_{kind} ORDER BY id")), values[1..]);
    }
}

fn a_value_that_is_not_of_its_type_is_a_reject(bed: &Bed) {
    let kinds: [(&str, &[&str]); 7] = [
        ("integer", &["1", "1.5", "9223372036854775808", "one"]),
        ("decimal", &["1.5", "12,50", "NaN", "1.2.3"]),
        ("float", &["1.5", "infinity", "NaN", "1e999"]),
        ("boolean", &["true", "maybe", "2", "-"]),
        ("date", &["2026-07-01", "03/04/2026", "2026-02-30", "0000-00-00"]),
        ("timestamp", &["2026-07-01T12:00:00Z", "2026-07-01 12:00", "2026-07-01T25:00:00Z", "infinity"]),
        ("json", &["[1]", "[1", "{'a': 1}", "\"\\ud800\""]),
    ];
    for (kind, values) in kinds {
        deliver(bed, kind, "id", values);
        assert_eq!(bed.run().succeeds().totals(), "1 inserted, 3 rejected", "{kind}");
        assert_eq!(bed.db.rows(&format!("SELECT literal FROM of_{kind}")), values[..1]);
    }
}

/// On PostgreSQL, this holds the binary encoder against the server's parser of text.
fn random_values_are_stored_as_the_server_itself_reads_them(bed: &Bed) {
    // Zeros are frequent, because whole groups of them are where a decimal's encoding goes wrong.
    fn digits(rng: &mut Rng, most: usize) -> String {
        let zeros = rng.u8(..10);
        (0..rng.usize(..=most)).map(|_| if rng.u8(..10) < zeros { '0' } else { rng.digit(10) }).collect()
    }
    fn date(rng: &mut Rng) -> String {
        format!("{:04}-{:02}-{:02}", rng.u16(1..=9999), rng.u8(1..=12), rng.u8(1..=28))
    }
    let most = if bed.db.engine == Engine::Postgres { 200 } else { 30 };
    type Maker<'a> = &'a dyn Fn(&mut Rng) -> String;
    let kinds: [(&str, Maker<'_>); 6] = [
        ("text", &|rng| {
            format!("<{}>", (0..8).map(|_| rng.char('\u{1}'..='\u{ff}')).chain(['😀']).collect::<String>())
        }),
        ("integer", &|rng| (rng.i64(..) >> rng.u8(..64)).to_string()),
        ("decimal", &|rng| {
            let (whole, fraction) = (digits(rng, most), digits(rng, most));
            let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
            format!("{}{whole}.{fraction}", ["", "-"][rng.usize(..2)]).trim_end_matches('.').into()
        }),
        ("float", &|rng| format!("{:e}", Some(f64::from_bits(rng.u64(..))).filter(|it| it.is_normal()).unwrap_or(0.5))),
        ("date", &date),
        ("timestamp", &|rng| {
            format!(
                "{}T{:02}:{:02}:{:02}.{:06}Z",
                date(rng),
                rng.u8(..24),
                rng.u8(..60),
                rng.u8(..60),
                rng.u32(..1_000_000)
            )
        }),
    ];
    let mut rng = Rng::with_seed(1);
    for (kind, random) in kinds {
        let mut values: Vec<String> = (0..1000).map(|_| random(&mut rng)).collect();
        values.dedup();
        assert_exact(bed, kind, values);
    }
}
