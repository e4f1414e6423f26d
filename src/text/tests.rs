use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn zoned(kind: Type, zone: &str) -> Reading {
    Reading { timezone: Some(time_zone(zone).unwrap()), ..Reading::of(kind) }
}

fn formatted(kind: Type, pattern: &str) -> Reading {
    Reading { format: Some(TimeFormat::new(pattern).unwrap()), ..zoned(kind, "UTC") }
}

fn with_comma(kind: Type) -> Reading {
    Reading { decimal_mark: DecimalMark::Comma, ..Reading::of(kind) }
}

#[track_caller]
fn reads(reading: &Reading, canonical: &str, spellings: &[&str]) {
    for &text in spellings {
        assert_eq!(reading.read(text).map(|value| value.to_string()).as_deref(), Ok(canonical), "{text}");
    }
}

#[track_caller]
fn refuses(reading: &Reading, hint: &str, spellings: &[&str]) {
    for &text in spellings {
        let result = reading.read(text);
        assert!(result.as_ref().is_err_and(|reason| reason.contains(hint)), "{text}: {result:?}");
    }
}

#[test]
fn numbers_with_one_reading_are_read() {
    let decimal = Reading::of(Type::Decimal);
    let spellings = ["1,299.50", "+1299.50", "1 299.50", "1\u{a0}299.50", "1'299.50", "001299.50", "1.29950E+3"];
    reads(&decimal, "1299.50", &spellings);
    reads(&decimal, "1299.50", &["$1,299.50", "1299.50 €", "１，２９９．５０", "￥1299.50"]);
    reads(&decimal, "-5", &["-5", "−5", "(5)", "5-", "-$5", "$-5", "($5)", "-5."]);
    reads(&decimal, "0.05", &[".05", "5e-2", "00.05"]);
    reads(&decimal, "0.00", &["-0.00"]);
    reads(&decimal, "1234567", &["1,234,567", "12,34,567", "1.234567e6"]);
    reads(&decimal, "1.299", &["1.299"]);
    reads(&decimal, "12345678901234567890.123456789012345678", &["12,345,678,901,234,567,890.123456789012345678"]);
    reads(&with_comma(Type::Decimal), "1299.50", &["1.299,50", "1299,50", "1 299,50 €"]);
    reads(&with_comma(Type::Decimal), "1299", &["1.299"]);
    reads(&Reading::of(Type::Integer), "1299", &["1,299", "1299.0", "+1299", "01299", "1.299e3"]);
}

#[test]
fn doubtful_numbers_name_the_option() {
    for kind in [Type::Decimal, Type::Integer, Type::Float] {
        refuses(&Reading::of(kind), "decimal_mark", &["12,50", "1.299,00", "0,299", "1.299.000", "1234,567", "1,2,3"]);
        refuses(&with_comma(kind), "decimal_mark", &["12.50", "1,299.00"]);
        refuses(&Reading::of(kind), "extract", &["12 EUR", "5%", "1-2", "0x1F", "1 2", "--5", "1e"]);
        refuses(&Reading::of(kind), "null_if", &["n/a", "-", ".", "$", "e5"]);
    }
    refuses(&Reading::of(Type::Integer), "decimal", &["1.5", "9223372036854775808"]);
    refuses(&Reading::of(Type::Decimal), "1000 digits", &["1e999999999", "1e-2147483648", &"9".repeat(1001)]);
}

#[test]
fn floats_are_finite() {
    let float = Reading::of(Type::Float);
    reads(&float, "1.5", &["1.5", "15e-1"]);
    reads(&float, "0", &["-0.0"]);
    refuses(&float, "finite", &["infinity", "-inf", "NaN", "1e999"]);
    refuses(&with_comma(Type::Float), "finite", &["1,5e900"]);
}

#[test]
fn booleans_are_read_in_any_case() {
    let boolean = Reading::of(Type::Boolean);
    reads(&boolean, "true", &["true", "TRUE", "Yes", "y", "T", "1", "on", "WAHR", "１"]);
    reads(&boolean, "false", &["false", "False", "NO", "n", "f", "0", "off", "FAUX"]);
    refuses(&boolean, "`map`", &["2", "in stock", "null"]);
}

#[test]
fn dates_with_one_reading_are_read() {
    let date = Reading::of(Type::Date);
    reads(&date, "2026-07-01", &["2026-07-01", "2026/7/1", "2026.07.01", "20260701", "2026年7月1日", "2026. 7. 1."]);
    reads(&date, "2026-07-01", &["1 Jul 2026", "01-JUL-2026", "July 1st, 2026", "Wed, 1 July 2026", "01Jul2026"]);
    reads(&date, "2026-07-01", &["2026-07-01 00:00:00", "2026-07-01T23:30:00-05:00", "２０２６／７／１"]);
    reads(&date, "2026-07-13", &["13/07/2026", "7/13/2026", "13.7.2026"]);
    reads(&date, "2026-04-04", &["04/04/2026"]);
    reads(&zoned(Type::Date, "Asia/Tokyo"), "2026-07-02", &["2026-07-01T23:30:00Z", "2026-07-02 23:30"]);
}

#[test]
fn doubtful_dates_name_the_option() {
    let date = Reading::of(Type::Date);
    refuses(
        &date,
        "`format`",
        &["03/04/2026", "3.4.2026", "13/04/26", "1-Jul-26", "46204", "soon", "2026-07", "2026-07-01x"],
    );
    refuses(&date, "`null_if`", &["0000-00-00", "2026-02-30", "0000-01-01", "13/13/2026"]);
    refuses(&Reading::of(Type::Timestamp), "`timezone`", &["2026-07-01 09:30", "2026-07-01", "2026-07-01 09:30 IST"]);
    refuses(&zoned(Type::Timestamp, "UTC"), "`format`", &["1782898200", "2026-07-01 25:00", "2026-07-01 13:00 PM"]);
}

#[test]
fn instants_are_read_with_their_zone() {
    let spellings = [
        "2026-07-01T09:30:00Z",
        "2026-07-01t09:30z",
        "20260701T093000Z",
        "2026-07-01 18:30:00+09",
        "2026-07-01T18:30:00.000+0900",
        "2026-07-01T11:30:00+02:00[Europe/Berlin]",
        "2026-07-01 09:30:00 +0000 UTC",
        "Wed, 01 Jul 2026 09:30:00 GMT",
        "Wed, 01 Jul 2026 05:30:00 EDT",
        "Wed Jul 01 2026 15:00:00 GMT+0530 (India Standard Time)",
        "July 1, 2026 at 9:30 AM UTC",
    ];
    reads(&Reading::of(Type::Timestamp), "2026-07-01T09:30:00Z", &spellings);
    let tokyo = zoned(Type::Timestamp, "Asia/Tokyo");
    reads(&tokyo, "2026-07-01T09:30:00Z", &spellings);
    reads(
        &tokyo,
        "2026-07-01T09:30:00Z",
        &["2026/7/1 18:30", "2026-07-01 6:30 pm", "2026年7月1日 18時30分", "20260701183000"],
    );
    reads(&tokyo, "2026-06-30T15:00:00Z", &["2026-07-01", "2026-06-30 24:00", "2026-07-01 12:00 AM"]);
    reads(&tokyo, "1969-12-31T23:59:59.123456Z", &["1969-12-31T23:59:59.1234567891Z"]);
    reads(&zoned(Type::Timestamp, "Asia/Kolkata"), "2026-07-01T09:30:00Z", &["2026-07-01 15:00 IST"]);
    reads(&zoned(Type::Timestamp, "+09:00"), "2026-07-01T09:30:00Z", &["2026-07-01 18:30"]);
}

#[test]
fn the_last_second_of_the_calendar_is_an_instant() {
    let never = "9999-12-31T23:59:59Z";
    reads(&zoned(Type::Timestamp, "UTC"), never, &[never, "9999-12-31 23:59:59", "12/31/9999 11:59:59 PM"]);
    reads(&formatted(Type::Timestamp, "%s"), never, &["253402300799"]);
    reads(&formatted(Type::Timestamp, "epoch_millis"), never, &["253402300799000"]);
    reads(&zoned(Type::Timestamp, "Asia/Kolkata"), "9999-12-30T18:30:00Z", &["9999-12-31"]);
    reads(&zoned(Type::Timestamp, "Asia/Kolkata"), "9999-12-31T18:29:59Z", &["9999-12-31 23:59:59 IST"]);
    refuses(&zoned(Type::Timestamp, "America/New_York"), "`null_if`", &["9999-12-31 23:59:59"]);
    refuses(&zoned(Type::Timestamp, "Asia/Tokyo"), "`null_if`", &["0001-01-01 00:00"]);
}

#[test]
fn daylight_saving_never_refuses_an_hour() {
    let berlin = zoned(Type::Timestamp, "Europe/Berlin");
    reads(&berlin, "2026-10-25T00:30:00Z", &["2026-10-25 02:30", "2026-10-25 02:30 CEST"]);
    reads(&berlin, "2026-10-25T01:30:00Z", &["2026-10-25 02:30 CET"]);
    reads(&berlin, "2026-03-29T01:30:00Z", &["2026-03-29 02:30"]);
}

#[test]
fn a_format_settles_the_order_and_other_clear_spellings_still_work() {
    let day_first = formatted(Type::Timestamp, "%d/%m/%Y %H:%M");
    reads(&day_first, "2026-04-03T09:30:00Z", &["03/04/2026 09:30", "3.4.2026 9:30:00", "2026-04-03T09:30:00Z"]);
    refuses(&day_first, "`format`", &["04/13/2026 09:30", "03/04/26 10:00", "31/02/2026 09:30"]);
    reads(&formatted(Type::Date, "%m/%d/%y"), "2026-03-04", &["03/04/26", "3/4/2026"]);
    reads(&formatted(Type::Date, "%Y-%d-%m"), "2026-04-03", &["2026-03-04", "2026/3/4"]);
    reads(&formatted(Type::Timestamp, "%d/%m/%Y %H:%M %Z"), "2026-04-03T00:30:00Z", &["03/04/2026 09:30 JST"]);
    reads(&formatted(Type::Timestamp, "%s"), "2026-07-01T09:30:00Z", &["1782898200"]);
    reads(&formatted(Type::Timestamp, "epoch_millis"), "2026-07-01T09:30:00.5Z", &["1782898200500"]);
    for pattern in ["DD/MM/YYYY", "%H:%M", "%", ""] {
        assert!(TimeFormat::new(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn json_keeps_its_digits_and_loses_nul() {
    let json = Reading::of(Type::Json);
    reads(&json, r#"{"a b":[1.50,12345678901234567890123]}"#, &["{ \"a b\" :\n[1.50, 12345678901234567890123] }"]);
    reads(&json, r#"["ab","\\u0000","\ud83d\ude00"]"#, &[r#"["a\u0000b", "\\u0000", "\ud83d\ude00"]"#]);
    refuses(&json, "expected JSON", &["{a: 1}", "[1] [2]", "red"]);
    refuses(&json, "surrogate", &[r#""\ud83d""#, r#""\ude00\ud83d""#]);
    refuses(&json, "nested", &[&("[".repeat(100_000) + &"]".repeat(100_000))]);
}

#[test]
fn cleaning_steps_do_what_they_say() {
    assert_eq!(Clean::Nfkc.apply("ﾊﾟｿｺﾝ　Ａ１"), "パソコン A1");
    assert_eq!(Clean::Squish.apply(" a\u{3000}\u{a0}b\n\tc  d "), "a b c d");
    assert_eq!(Clean::Upper.apply("straße"), "STRASSE");
    let html = "<p>Caf&eacute; <b>cu</b>p</p><ul><li>1 < 2</li><li>R&amp;D</li></ul><script>a<b</script><!-- c --><br>";
    assert_eq!(Clean::StripHtml.apply(html), "Café cup 1 < 2 R&D");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn grouping_changes_no_digit(head in "-?[1-9][0-9]{0,2}", groups in prop::collection::vec("[0-9]{3}", 0..9), fraction in "[0-9]{1,20}") {
        let spell = |separator: &str, point| groups.iter().fold(head.clone(), |text, group| text + separator + group) + point + &fraction;
        reads(&Reading::of(Type::Decimal), &spell("", "."), &[&spell("", "."), &spell(",", "."), &spell(" ", ".")]);
        reads(&with_comma(Type::Decimal), &spell("", "."), &[&spell("", ","), &spell(".", ","), &spell("'", ",")]);
    }

    #[test]
    fn decimals_agree_with_floats(text in r"[-+]?[0-9]{0,6}\.?[0-9]{1,6}([eE][-+]?[0-9]{1,2})?") {
        let digits = number::decimal(&text, DecimalMark::Point).unwrap();
        prop_assert_eq!(digits.parse::<f64>(), text.parse::<f64>());
        reads(&Reading::of(Type::Decimal), &digits, &[&text, &digits]);
    }

    #[test]
    fn every_clear_spelling_of_an_instant_reads_back(second in -2_000_000_000_i64..8_000_000_000, quarters in -48..56) {
        let instant = Timestamp::from_second(second).unwrap();
        let local = instant.to_zoned_datetime(jiff::tz::Offset::from_seconds(quarters * 900).unwrap().to_time_zone());
        for pattern in ["%FT%T%:z", "%Y%m%dT%H%M%S%z", "%a, %d %b %Y %T %z", "%B %-d, %Y %-I:%M:%S %p %z", "%Y/%-m/%-d %-H:%M:%S%:z"] {
            reads(&Reading::of(Type::Timestamp), &instant.to_string(), &[&local.strftime(pattern).to_string()]);
        }
    }

    #[test]
    fn whatever_is_read_reads_back_from_its_canonical_form(
        text in r#"([0-9]{1,4}|[-+/.,: TZe()$"\[\]\\]|年|月|日|Jul|pm|UTC|u0000|−|\PC){1,12}"#,
    ) {
        for kind in [Type::Integer, Type::Decimal, Type::Float, Type::Boolean, Type::Date, Type::Timestamp, Type::Json] {
            let reading = zoned(kind, "America/New_York");
            if let Ok(value) = reading.read(text.as_str()) {
                prop_assert_eq!(reading.read(value.to_string()), Ok(value));
            }
        }
    }

    #[test]
    fn squish_equals_splitting_and_joining(text in r"(\s|a|é|。| ){0,12}") {
        prop_assert_eq!(Clean::Squish.apply(&text), text.split_whitespace().collect::<Vec<_>>().join(" "));
    }
}
