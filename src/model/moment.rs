//! An instant. The time library's own ends a day early for `9999-12-31 23:59:59`, by which vendors mean "never".

use std::fmt;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const EPOCH: Date = Date::constant(1970, 1, 1);
const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3600 * SECOND;
const YEARS_1_TO_9999: Range<i64> = -62_135_596_800 * SECOND..253_402_300_800 * SECOND;

/// An instant in UTC's years 1 to 9999, which every database holds, in whole microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(i64);

impl Moment {
    /// The present.
    pub fn now() -> Self {
        Self(Timestamp::now().as_microsecond())
    }

    /// So many microseconds after the start of 1970.
    #[inline]
    pub fn from_microseconds(microseconds: i64) -> Option<Self> {
        YEARS_1_TO_9999.contains(&microseconds).then_some(Self(microseconds))
    }

    /// When a clock with this offset shows this time, less its nanoseconds.
    #[inline]
    pub fn at(clock: DateTime, offset: Offset) -> Option<Self> {
        let minutes = i64::from(clock.hour()) * 60 + i64::from(clock.minute());
        let seconds = clock.date().duration_since(EPOCH).as_secs() + minutes * 60 + i64::from(clock.second());
        let fraction = i64::from(clock.subsec_nanosecond() / 1000);
        Self::from_microseconds((seconds - i64::from(offset.seconds())) * SECOND + fraction)
    }

    /// Reads ISO 8601, as databases and `Display` write it. Without an offset it is UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Self::at(clock, pieces.to_numeric_offset().unwrap_or(Offset::UTC))
    }

    /// The microseconds since the start of 1970.
    pub fn microseconds(self) -> i64 {
        self.0
    }

    /// What a clock in UTC shows.
    pub fn in_utc(self) -> DateTime {
        EPOCH.to_datetime(Time::midnight()).saturating_add(SignedDuration::from_micros(self.0))
    }

    /// The day that it is in a zone.
    pub fn date_in(self, zone: &TimeZone) -> Option<Date> {
        Self::from_microseconds(self.shifted_to(zone)).map(|shifted| shifted.in_utc().date())
    }

    /// When a zone's clocks last showed a full hour.
    pub fn hour_in(self, zone: &TimeZone) -> Option<Self> {
        Self::from_microseconds(self.0 - self.shifted_to(zone).rem_euclid(HOUR))
    }

    /// The nearest instant about which a zone can be asked. No zone changes its clocks on that last day.
    pub fn for_zone_rules(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(Timestamp::MAX)
    }

    fn shifted_to(self, zone: &TimeZone) -> i64 {
        self.0 + i64::from(zone.to_offset(self.for_zone_rules()).seconds()) * SECOND
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", self.in_utc())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_library_wherever_that_reaches() {
        let (mut rng, zone) = (fastrand::Rng::with_seed(1), crate::text::time_zone("Asia/Kathmandu").unwrap());
        for _ in 0..2000 {
            let microseconds = rng.i64(YEARS_1_TO_9999.start + 24 * HOUR..YEARS_1_TO_9999.end - 48 * HOUR);
            let (own, library) = (Moment(microseconds), Timestamp::from_microsecond(microseconds).unwrap());
            assert_eq!(own.to_string(), library.to_string());
            assert_eq!(Moment::parse(&library.to_string()), Some(own));
            assert_eq!(Moment::at(zone.to_datetime(library), zone.to_offset(library)), Some(own));
            assert_eq!(own.date_in(&zone), Some(zone.to_datetime(library).date()));
        }
    }

    #[test]
    fn the_last_day_has_hours_and_an_end() {
        let (last, india) = (Moment(YEARS_1_TO_9999.end - 1), crate::text::time_zone("Asia/Kolkata").unwrap());
        assert_eq!(last.to_string(), "9999-12-31T23:59:59.999999Z");
        assert_eq!(last.hour_in(&india), Moment::parse("9999-12-31 23:30:00"));
        assert_eq!(last.date_in(&TimeZone::UTC), Some(Date::MAX));
        assert_eq!(last.date_in(&india), None);
        assert_eq!(Moment::parse("9999-12-31T23:59:59-01:00"), None);
    }
}
