//! A made-up product feed of about 900 bytes a record, in every shape that the benchmark needs.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub const FIELDS: [&str; 12] = [
    "id",
    "title",
    "description",
    "brand",
    "category",
    "price",
    "stock",
    "available",
    "updated",
    "link",
    "tags",
    "images",
];

pub const COLUMNS: &str = "
key: [sku]
columns:
  sku: { from: id }
  title: { required: true, clean: [nfkc, squish] }
  description: {}
  brand: {}
  category: {}
  price: { type: decimal }
  stock: { type: integer }
  available: { type: boolean }
  listed_at: { from: updated, type: timestamp, timezone: Europe/Berlin }
  link: {}
";

pub const CHILDREN: &str = "children:
  product_tags: { each: { from: tags, split: '|' }, columns: { tag: { from: . } } }
  product_images: { each: { from: images, split: '|' }, columns: { url: { from: . } } }
";

pub type Record = Vec<String>;

/// Makes any record from its number, so that deliveries can differ and be shuffled.
pub struct Catalog {
    words: Vec<String>,
}

impl Catalog {
    pub fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self { words: (0..20_000).map(|_| (0..random.usize(3..10)).map(|_| random.lowercase()).collect()).collect() }
    }

    /// A record; another `edition` has another price and stock.
    pub fn record(&self, number: u64, edition: u64) -> Record {
        let mut random = fastrand::Rng::with_seed(number);
        let (id, stock, cents) =
            (format!("P{:08X}", (number as u32).wrapping_mul(0x9e37_79b1)), random.u64(..500), random.u64(100..90_000));
        let (brand, category, images, minute) =
            (random.usize(..3000), random.usize(..200), random.usize(1..4), random.u32(..60));
        // Squaring favours some words, as language does.
        let mut words = |count: usize, between: &str| {
            let pick = |_| self.words[(random.f64().powi(2) * self.words.len() as f64) as usize].as_str();
            (0..count).map(pick).collect::<Vec<_>>().join(between)
        };
        let images: Vec<_> = (0..images).map(|image| format!("https://img.vendor.example/{id}/{image}.jpg")).collect();
        vec![
            id.clone(),
            words(6, if number.is_multiple_of(10) { "\u{3000}" } else { " " }),
            format!("{}, {}.", words(40, " "), words(45, " ")),
            self.words[brand].clone(),
            self.words[3000 + category].clone(),
            format!("{}.{:02}", cents / 100 + edition, cents % 100),
            (stock + edition).to_string(),
            (stock > 50).to_string(),
            format!("2026-07-{:02} 10:{minute:02}:00", 1 + number % 28),
            format!("https://vendor.example/p/{id}"),
            words(3, "|"),
            images.join("|"),
        ]
    }
}

/// Writes records in the format and compression that the file's name says.
pub fn write(path: &Path, fields: &[impl AsRef<str>], records: impl Iterator<Item = Record>) {
    let name = path.file_name().unwrap().to_str().unwrap();
    let fields: Vec<&str> = fields.iter().map(AsRef::as_ref).collect();
    let (file, format) = (BufWriter::new(File::create(path).unwrap()), name.split('.').nth(1).unwrap());
    match name.rsplit('.').next().unwrap() {
        "gz" => write_as(format, flate2::write::GzEncoder::new(file, flate2::Compression::new(3)), &fields, records),
        "zst" => write_as(format, zstd::Encoder::new(file, 3).unwrap().auto_finish(), &fields, records),
        "zip" => {
            let mut zip = zip::ZipWriter::new(file);
            let options = zip::write::SimpleFileOptions::default().compression_level(Some(3)).large_file(true);
            zip.start_file(format!("feed.{format}"), options).unwrap();
            write_as(format, &mut zip, &fields, records);
            zip.finish().unwrap().flush()
        }
        .map(drop)
        .unwrap(),
        _ => write_as(format, file, &fields, records),
    }
}

/// The values hold nothing that JSON or XML would escape.
fn write_as(format: &str, out: impl Write, fields: &[&str], records: impl Iterator<Item = Record>) {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    if let "csv" | "tsv" = format {
        let mut csv = csv::WriterBuilder::new().delimiter(if format == "csv" { b',' } else { b'\t' }).from_writer(out);
        csv.write_record(fields).unwrap();
        return records.for_each(|record| csv.write_record(record).unwrap());
    }
    let (start, between, end) = match format {
        "jsonl" => ("", "\n", "\n"),
        "json" => ("[", ",\n", "]"),
        _ => ("<items>", "\n", "</items>"),
    };
    for (index, record) in records.enumerate() {
        let pairs = fields.iter().zip(record);
        let text = match format {
            "xml" => format!(
                "<item>{}</item>",
                pairs.map(|(name, value)| format!("<{name}>{value}</{name}>")).collect::<String>()
            ),
            _ => format!(
                "{{{}}}",
                pairs.map(|(name, value)| format!("\"{name}\":\"{value}\"")).collect::<Vec<_>>().join(",")
            ),
        };
        write!(out, "{}{text}", if index == 0 { start } else { between }).unwrap();
    }
    out.write_all(end.as_bytes()).unwrap();
}
