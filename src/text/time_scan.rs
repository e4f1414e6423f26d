//! Reads a date, a time and a zone from left to right, in whatever common way they are written.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::Reason;

const UNREADABLE: Reason =
    "expected a date, such as 2026-07-01 or 2026-07-01T09:30:00Z; `format` reads other spellings";
const TWO_READINGS: Reason =
    "day and month could be either way round; set `format`, such as \"%d/%m/%Y\" or \"%m/%d/%Y\"";
const SHORT_YEAR: Reason = "the year has only two digits; set `format`, such as \"%d/%m/%y\"";
const BARE_NUMBER: Reason = "a number is no date; for Unix time set `format` to \"%s\" or epoch_millis";
const NO_SUCH_DAY: Reason = "there is no such date; `null_if` handles placeholders";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The order of a date's numbers, as far as the column's `format` tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Unknown,
    DayFirst,
    MonthFirst,
    YearDayMonth,
}

/// A date and time as the text has them. A date alone has midnight.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    pub civil: DateTime,
    pub zone: Zone<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Zone<'a> {
    Unstated,
    Offset(Offset),
    Named(&'a str),
}

pub(super) fn scan(text: &str, order: Order) -> Result<Written<'_>, Reason> {
    let mut scanner = Scanner(text);
    if scanner.name(&WEEKDAYS).is_some() {
        scanner.skip(b"., ");
    }
    let date = scanner.date(order)?;
    scanner.rest(date).filter(|_| scanner.0.is_empty()).ok_or(UNREADABLE)
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    Year(i32),
    NamedMonth(i32),
    Number(i32),
}

/// The text that is still unread.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn date(&mut self, order: Order) -> Result<Date, Reason> {
        use Part::{NamedMonth, Number, Year};
        let (year, month, day) = match self.0.bytes().take_while(u8::is_ascii_digit).count() {
            8 | 14 => (|| Some((self.digits(4, 4)?, self.digits(2, 2)?, self.digits(2, 2)?)))().ok_or(UNREADABLE)?,
            5.. => return Err(BARE_NUMBER),
            _ => match (self.parts().ok_or(UNREADABLE)?, order) {
                ([Year(year), Number(day), Number(month)], Order::YearDayMonth)
                | ([Year(year), Number(month) | NamedMonth(month), Number(day)], _)
                | ([Number(day), NamedMonth(month), Year(year)] | [NamedMonth(month), Number(day), Year(year)], _)
                | ([Number(day), Number(month), Year(year)], Order::DayFirst)
                | ([Number(month), Number(day), Year(year)], Order::MonthFirst) => (year, month, day),
                ([Number(a), Number(b), Year(year)], _) if a == b || a.max(b) > 12 => (year, a.min(b), a.max(b)),
                ([Number(_), Number(_), Year(_)], _) => return Err(TWO_READINGS),
                ([Number(_) | NamedMonth(_), _, Number(_)], _) => return Err(SHORT_YEAR),
                _ => return Err(UNREADABLE),
            },
        };
        Date::new(year as i16, month as i8, day as i8).map_err(|_| NO_SUCH_DAY)
    }

    fn parts(&mut self) -> Option<[Part; 3]> {
        let mut parts = [Part::Number(0); 3];
        for (index, part) in parts.iter_mut().enumerate() {
            if index > 0 {
                self.skip(b"-/., ");
            }
            let before = self.0.len();
            *part = match self.digits(1, 4) {
                Some(year) if before - self.0.len() == 4 => Part::Year(year),
                Some(number) if number < 100 => Part::Number(number),
                Some(_) => return None,
                None => Part::NamedMonth(self.name(&MONTHS)? as i32 + 1),
            };
            if self.0.as_bytes().first().is_some_and(|&next| next >= b'a') {
                self.any(&["st", "nd", "rd", "th", ["年", "月", "日"][index], ["년", "월", "일"][index]]);
            }
        }
        Some(parts)
    }

    /// What may follow the date: a time, then a zone.
    fn rest(&mut self, date: Date) -> Option<Written<'a>> {
        self.skip(b"., _Tt");
        self.any(&["at ", "- "]);
        let has_time = self.0.as_bytes().first().is_some_and(u8::is_ascii_digit);
        let civil = if has_time { self.time(date)? } else { date.to_datetime(Time::midnight()) };
        Some(Written { civil, zone: self.zone(has_time)? })
    }

    fn time(&mut self, date: Date) -> Option<DateTime> {
        let mut hour = self.digits(1, 2)?;
        let mut sixtieths = |marks| if self.any(marks) { self.digits(1, 2) } else { self.digits(2, 2) };
        let minute = sixtieths(&[":", "時"]);
        let second = sixtieths(&[":", "分"]);
        let mut nanos = 0;
        if second.is_some() && self.any(&[".", ","]) {
            let before = self.0.len();
            nanos = self.digits(1, 9)? * 10_i32.pow((9 + self.0.len() - before) as u32);
            self.skip(b"0123456789");
        }
        self.any(&["秒"]);
        self.skip(b" ");
        let is_morning = self.any(&["am", "a.m."]);
        if is_morning || self.any(&["pm", "p.m."]) {
            hour = (hour <= 12).then_some(hour % 12 + if is_morning { 0 } else { 12 })?;
        } else {
            minute?;
        }
        match (hour, minute.unwrap_or(0), second.unwrap_or(0), nanos) {
            (24, 0, 0, 0) => Some(date.tomorrow().ok()?.to_datetime(Time::midnight())),
            // No database holds a leap second.
            (_, minute, second @ ..=60, _) => {
                Some(date.to_datetime(Time::new(hour as i8, minute as i8, second.min(59) as i8, nanos).ok()?))
            }
            _ => None,
        }
    }

    fn zone(&mut self, has_time: bool) -> Option<Zone<'a>> {
        self.skip(b" ");
        if self.0.is_empty() {
            return Some(Zone::Unstated);
        }
        let is_utc = self.any(&["z", "utc", "gmt", "ut"]);
        let is_west = self.any(&["-", "−"]);
        let mut seconds = 0;
        if is_west || self.any(&["+"]) {
            seconds = self.digits(1, 2).filter(|&hours| hours <= 18)? * 3600;
            let minutes = if self.any(&[":"]) { self.digits(2, 2)? } else { self.digits(2, 2).unwrap_or(0) };
            seconds += (minutes < 60).then_some(minutes * 60)?;
            // After a bare date, `-09:30` is likelier a time than an offset.
            (has_time || is_utc || !is_west).then_some(())?;
        } else if !is_utc {
            return has_time.then(|| Zone::Named(self.word()));
        }
        // Java, JavaScript and Go repeat the zone by name.
        self.skip(b" ");
        self.word();
        if self.0.starts_with(['[', '(']) && self.0.ends_with([']', ')']) {
            self.0 = "";
        }
        Offset::from_seconds(if is_west { -seconds } else { seconds }).ok().map(Zone::Offset)
    }

    #[inline]
    fn digits(&mut self, least: usize, most: usize) -> Option<i32> {
        let digits = self.0.bytes().take(most).take_while(u8::is_ascii_digit);
        let (length, number) =
            digits.fold((0, 0), |(length, sum), digit| (length + 1, sum * 10 + i32::from(digit - b'0')));
        (length >= least).then(|| {
            self.0 = &self.0[length..];
            number
        })
    }

    fn word(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_alphabetic).count());
        word
    }

    /// Takes one of the names, whole or cut to at least three letters, and gives its index.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let mut ahead = Scanner(self.0);
        let word = Some(ahead.word()).filter(|word| word.len() >= 3)?;
        let index = names.iter().position(|name| Scanner(name).any(&[word]))?;
        *self = ahead;
        Some(index)
    }

    /// Takes the first of the marks that comes next, in any letter case.
    #[inline]
    fn any(&mut self, marks: &[&str]) -> bool {
        let after =
            |mark: &&str| self.0.split_at_checked(mark.len()).filter(|(head, _)| head.eq_ignore_ascii_case(mark));
        marks.iter().find_map(after).map(|(_, rest)| self.0 = rest).is_some()
    }

    #[inline]
    fn skip(&mut self, ascii: &[u8]) {
        self.0 = &self.0[self.0.bytes().take_while(|byte| ascii.contains(byte)).count()..];
    }
}
