//! Dates and instants: by the column's `format`, or in any spelling that has one reading.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::clean::nfkc;
use super::time_scan::{Order, Written, Zone, scan};
use super::{Reading, Reason};
use crate::error::nearest;
use crate::model::Moment;

const OUT_OF_RANGE: Reason =
    "the date is not in the years 1 to 9999, as UTC counts them; `null_if` handles placeholders";
const EPOCH_MILLIS: &str = "epoch_millis";

/// The rules built into the program, so that every host reads a time alike.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// The zone with this IANA name, or a fixed offset such as `+09:00`. A refusal holds the nearest name.
pub fn time_zone(name: &str) -> Result<TimeZone, Option<String>> {
    let fixed = || strtime::parse("%:z", name).ok()?.offset().map(TimeZone::fixed);
    ZONES.get(name).ok().filter(|zone| !zone.is_unknown()).or_else(fixed).ok_or_else(|| {
        let names: Vec<String> = ZONES.available().map(|name| name.as_str().to_owned()).collect();
        nearest(name, names.iter().map(String::as_str)).map(str::to_owned)
    })
}

/// A `strptime` pattern that yields a date, or `epoch_millis`.
#[derive(Clone, Debug)]
pub struct TimeFormat {
    pattern: String,
    order: Order,
}

impl TimeFormat {
    /// Checks the pattern by writing an instant with it and reading that back.
    pub fn new(pattern: &str) -> Result<Self, Reason> {
        let sample = jiff::civil::date(1987, 11, 25).at(0, 0, 0, 0).to_zoned_datetime(TimeZone::UTC);
        let text = sample.and_then(|sample| strtime::format(pattern, &sample)).unwrap_or_default();
        let order = match (text.find("87"), text.find("11"), text.find("25")) {
            (Some(year), Some(month), Some(day)) if year < day && day < month => Order::YearDayMonth,
            (Some(year), Some(month), Some(day)) if day < month && month < year => Order::DayFirst,
            (Some(year), Some(month), Some(day)) if month < day && day < year => Order::MonthFirst,
            _ => Order::Unknown,
        };
        let format = Self { pattern: pattern.to_owned(), order };
        // An abbreviation can be written but not parsed; `scan` reads it, helped by the order.
        if pattern == EPOCH_MILLIS || format.parse(&text).is_some() || (pattern.ends_with("%Z") && !text.is_empty()) {
            Ok(format)
        } else {
            Err("expected a strptime pattern with year, month and day, such as \"%d/%m/%Y %H:%M\"")
        }
    }

    fn parse(&self, text: &str) -> Option<Written<'static>> {
        let at = |microseconds| {
            Some(Written { civil: Moment::from_microseconds(microseconds)?.in_utc(), zone: Zone::Offset(Offset::UTC) })
        };
        let in_units_of = |microseconds| at(text.parse::<i64>().ok()?.checked_mul(microseconds)?);
        match self.pattern.as_str() {
            EPOCH_MILLIS => return in_units_of(1000),
            "%s" => return in_units_of(1_000_000),
            _ => {}
        }
        let parts = strtime::parse(&self.pattern, text).ok()?;
        if let Some(instant) = parts.timestamp() {
            return at(instant.as_microsecond());
        }
        // `%Y` would take the 26 of 03/04/26 for a year of antiquity.
        let date =
            parts.to_date().ok().filter(|date| date.year() > 999 || text.contains(&format!("{:04}", date.year())))?;
        let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
        let civil = date.to_datetime(time);
        let zone = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => Zone::Offset(offset),
            (None, Some(name)) => Zone::Offset(offsets(&ZONES.get(name).ok()?, civil)[0]),
            (None, None) => Zone::Unstated,
        };
        Some(Written { civil, zone })
    }
}

fn written<T>(
    text: &str,
    reading: &Reading,
    finish: impl FnOnce(Written<'_>) -> Result<T, Reason>,
) -> Result<T, Reason> {
    let text = nfkc(text);
    finish(match &reading.format {
        None => scan(&text, Order::Unknown)?,
        Some(format) => (format.parse(&text).or_else(|| scan(&text, format.order).ok()))
            .ok_or("expected a date that exists, written as the column's `format` says")?,
    })
}

/// The day as written or, given both an instant and a `timezone`, the day that it is there.
pub(super) fn date(text: &str, reading: &Reading) -> Result<Date, Reason> {
    let date = written(text, reading, |written| match (&reading.timezone, written.zone) {
        (None, _) | (_, Zone::Unstated) => Ok(written.civil.date()),
        (Some(zone), _) => instant(written, Some(zone))?.date_in(zone).ok_or(OUT_OF_RANGE),
    })?;
    if date.year() > 0 { Ok(date) } else { Err(OUT_OF_RANGE) }
}

pub(super) fn timestamp(text: &str, reading: &Reading) -> Result<Moment, Reason> {
    written(text, reading, |written| instant(written, reading.timezone.as_ref()))
}

fn instant(Written { civil, zone }: Written<'_>, timezone: Option<&TimeZone>) -> Result<Moment, Reason> {
    const UNKNOWN_ZONE: Reason = "the zone's abbreviation has no single meaning; set `timezone` to a zone that uses it";
    let offset = match (zone, timezone) {
        (Zone::Offset(offset), _) => offset,
        (Zone::Unstated, Some(timezone)) => offsets(timezone, civil)[0],
        (Zone::Unstated, None) => return Err("the time has no zone; set `timezone`, such as UTC or Europe/Berlin"),
        (Zone::Named(name), _) => {
            let local = timezone.and_then(|timezone| {
                let is_named =
                    |at: Moment| timezone.to_offset_info(at.for_zone_rules()).abbreviation().eq_ignore_ascii_case(name);
                offsets(timezone, civil).into_iter().find(|&offset| Moment::at(civil, offset).is_some_and(is_named))
            });
            local.or_else(|| well_known_offset(name)).ok_or(UNKNOWN_ZONE)?
        }
    };
    Moment::at(civil, offset).ok_or(OUT_OF_RANGE)
}

/// The offsets by which a time of a zone can be read, the usual one first: a repeated hour is
/// read as its first pass, and a skipped one by the offset before the change.
fn offsets(timezone: &TimeZone, civil: DateTime) -> [Offset; 2] {
    match timezone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => [offset; 2],
        AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => [before, after],
    }
}

/// CST, IST and BST are absent, since each names several zones.
fn well_known_offset(abbreviation: &str) -> Option<Offset> {
    Some(jiff::tz::offset(match abbreviation {
        "PST" => -8,
        "PDT" | "MST" => -7,
        "MDT" => -6,
        "CDT" | "EST" => -5,
        "EDT" => -4,
        "CET" => 1,
        "CEST" | "EET" => 2,
        "EEST" => 3,
        "JST" | "KST" => 9,
        _ => return None,
    }))
}
