//! What the operator sees: summaries, logs, status, rejects and announcements.

mod announcements;
mod rejects;
mod status;
mod summary;

use crate::support::Bed;

const SPEC: &str = "
name: shop
source: { url: '${SOURCE}' }
table: items
key: [id]
columns:
  id: {}
  name: {}
  price: { type: decimal }
";

/// A feed of so many good records, and then these lines.
fn records(good: usize, more: &str) -> String {
    format!("id,name,price\n{}{more}", (1..=good).map(|id| format!("{id},Item {id},{id}.50\n")).collect::<String>())
}

/// Writes the spec for a feed at this place.
fn spec_for(bed: &Bed, source: &str) {
    bed.write("feed.yaml", SPEC.replace("${SOURCE}", source));
}

/// Writes the spec and a delivery.
fn deliver(bed: &Bed, good: usize, more: &str) {
    spec_for(bed, "feed.csv");
    bed.write("feed.csv", records(good, more));
}
