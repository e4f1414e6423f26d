//! Drafts a spec from a sample of a feed. All guessing lives here; a run never guesses.

mod children;
mod column;
mod key;
mod rows;
mod tree;
mod yaml;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use crate::error::{Error, Result};
use crate::source::{Reading, Sample};
use crate::spec::{Format, Location, Source};
use children::Child;
use yaml::{Names, SETTLE, Yaml, quoted};

const SAMPLE_BYTES: usize = 16 << 20;

/// The values that one field has in the sample: one for each record, empty where it has none.
#[derive(Clone, Default)]
struct Field {
    path: String,
    values: Vec<String>,
    /// Whether it is a JSON object or array to be kept whole, whose values were not collected.
    is_json: bool,
}

/// The sample's records, field by field.
#[derive(Default)]
struct Survey {
    records: usize,
    /// Whether those are all that the feed has.
    is_whole: bool,
    fields: Vec<Field>,
    children: Vec<Child>,
}

/// The text of a spec for the reading's source, with a comment on every guess.
pub fn draft(reading: &Reading) -> Result<String> {
    let sample = Sample::take(reading, SAMPLE_BYTES)?;
    let stem = sample.name.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let table = Names::default().take(&stem.to_lowercase().replace("feedmill", ""), "feed");

    let mut source = Yaml::default();
    describe_place(&mut source, reading.source, &sample);
    let mut survey = describe_layout(&mut source, &sample)?;
    if survey.records == 0 || survey.fields.is_empty() {
        return Err(Error::delivery(format!("found no records in {}", sample.name))
            .advise("Give a CSV, JSON or XML file with a few real records."));
    }
    let (key, why) = key::guess(&survey);
    let key: Vec<String> = key.into_iter().map(|index| survey.fields[index].path.clone()).collect();
    children::take_from_fields(&mut survey, &key);

    let (mut columns, mut names, mut key_names) = (Yaml::default(), Names::default(), Vec::new());
    for field in &survey.fields {
        let name = column::describe(&mut columns, 1, (field, key.contains(&field.path)), &mut names);
        key_names.extend(key.contains(&field.path).then_some(name));
    }

    let mut yaml = Yaml::default();
    let extent = if survey.is_whole { "all" } else { "the first" };
    yaml.comment(0, format!("Drafted from {extent} {} records of {:?}.", survey.records, sample.name));
    yaml.comment(0, "Check the guesses, then try `feedmill preview` on this file.");
    yaml.line(0, format!("name: {}", quoted(&table)), "from the file's name");
    yaml.section("source", source);
    yaml.line(0, format!("table: {}", quoted(&table)), "from the file's name");
    yaml.line(0, format!("key: {}", yaml::list(&key_names)), why);
    yaml.section("columns", columns);
    yaml.section("children", children::describe(&survey.children, &table, &key_names));
    yaml.comment(0, "search:");
    yaml.comment(0, format!("  index: {}", quoted(&table)));
    Ok(yaml.into_text())
}

/// Writes `url`, `headers` and `member`, with variables in place of what may be secret.
fn describe_place(yaml: &mut Yaml, source: &Source, sample: &Sample) {
    let may_be_secret = |url: &str| {
        url.starts_with("http")
            && url::Url::parse(url).is_ok_and(|url| url.query().is_some() || url.authority().contains('@'))
    };
    match &source.urls[0] {
        Location::Url(url) if may_be_secret(url) => {
            yaml.line(1, "url: ${FEED_URL}", format!("{SETTLE} set this variable; the URL may hold a secret"));
        }
        Location::Url(url) => yaml.line(1, format!("url: {}", quoted(url)), ""),
        Location::Path(path) => yaml.line(1, format!("url: {}", quoted(&path.to_string_lossy())), ""),
    }
    if !source.headers.is_empty() {
        yaml.line(1, "headers:", format!("{SETTLE} set these variables"));
    }
    for (name, _) in &source.headers {
        let variable = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        yaml.line(2, format!("{}: ${{FEED_{variable}}}", quoted(name)), "");
    }
    if let Some(member) = &sample.member {
        let pattern = quoted(&glob::Pattern::escape(member));
        yaml.line(1, format!("member: {pattern}"), "the zip's largest file; a glob takes several");
    }
}

/// Writes how the file is to be read, and reads the sample so.
fn describe_layout(yaml: &mut Yaml, sample: &Sample) -> Result<Survey> {
    let unmarked_utf16 = match sample.bytes[..] {
        [1..=255, 0, 1..=255, 0, ..] => Some(encoding_rs::UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(encoding_rs::UTF_16BE),
        _ => None,
    };
    let format = guess_format(&sample.decode(unmarked_utf16, Format::Csv)?, sample.named_format());
    let mut text = sample.decode(unmarked_utf16, format)?;
    // The sample may end inside a character.
    let invalid_at = std::str::from_utf8(&text).err().map(|error| error.valid_up_to());
    let is_legacy = invalid_at.is_some_and(|at| sample.is_whole || at + 4 < text.len());
    let encoding = unmarked_utf16.or_else(|| is_legacy.then(|| guess_encoding(&sample.bytes)));
    if let Some(encoding) = encoding {
        text = sample.decode(Some(encoding), format)?;
        let name = encoding.name().to_lowercase();
        yaml.line(1, format!("encoding: {name}"), "it is not UTF-8, and reads best as this; check the examples below");
    }
    let text = String::from_utf8_lossy(&text);
    let why = if sample.named_format() == Some(format) { "from the file's name" } else { "from the content" };
    yaml.line(1, format!("format: {}", format!("{format:?}").to_lowercase()), why);
    Ok(match format {
        Format::Csv | Format::Tsv => rows::survey(yaml, &text, format, sample.is_whole),
        Format::Jsonl | Format::Json | Format::Xml => tree::survey(yaml, &text, format, sample.is_whole),
    })
}

fn guess_format(text: &[u8], named: Option<Format>) -> Format {
    let text = text.trim_ascii_start();
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_object = |line: &[u8]| line.starts_with(b"{") && line.ends_with(b"}");
    let (first, second) = (lines.next().unwrap_or_default(), lines.next());
    match (text.first(), named) {
        (Some(b'{'), _) if is_object(first) && second.is_some() => Format::Jsonl,
        (Some(b'{'), Some(Format::Jsonl)) => Format::Jsonl,
        (_, Some(named @ (Format::Csv | Format::Tsv))) => named,
        (Some(b'{' | b'['), _) => Format::Json,
        (Some(b'<'), _) => Format::Xml,
        _ => Format::Csv,
    }
}

fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(100);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[start..bytes.len().min(start + (256 << 10))], false);
    detector.guess(None, Utf8Detection::Deny)
}

impl Field {
    fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.values.iter().map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Whether one of the words in its name is among `words`.
    fn is_named(&self, words: &[&str]) -> bool {
        let name = yaml::snake_case(&self.path);
        name.split('_').any(|word| words.contains(&word))
    }
}
