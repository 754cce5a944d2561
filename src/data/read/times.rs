//! Times, in their usual spellings.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::values::{is_digits, is_missing, parse_number};
use crate::data::DateOrder;
use crate::data::report::quoted;

/// Microseconds since 1970 in UTC, and then nanoseconds. Nanoseconds alone would not fit every count that serves as
/// a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(2))]
pub struct Instant(i64, u16);

impl Instant {
    /// The time of a row that has none. It comes before all others.
    pub const NONE: Self = Self(i64::MIN, 0);

    pub fn from_microseconds(microseconds: i64) -> Self {
        Self(microseconds, 0)
    }

    /// The last instant before a microsecond begins.
    pub fn just_before(microseconds: i64) -> Self {
        Self(microseconds.saturating_sub(1), 999)
    }

    pub fn microseconds(self) -> i64 {
        self.0
    }

    /// `count` times `unit` nanoseconds, which is a power of 1000 or more.
    #[inline]
    pub fn from_count(count: i64, unit: i64) -> Option<Self> {
        match unit {
            1 => Some(Self(count.div_euclid(1000), count.rem_euclid(1000) as u16)),
            _ => count.checked_mul(unit / 1000).map(Self::from_microseconds),
        }
    }

    /// Whether it is too small to be a date, and so a count such as a place in a sequence.
    pub fn is_count(self) -> bool {
        (0..100_000_000_000_000).contains(&self.microseconds())
    }

    /// Whether it is one of the extreme dates that databases put for "unknown" or "never".
    #[inline]
    pub fn is_placeholder(self) -> bool {
        const YEAR: i64 = 31_556_952_000_000;
        !((1901 - 1970) * YEAR..(9000 - 1970) * YEAR).contains(&self.microseconds())
    }

    /// As a date and a time of day, or as the count that it was.
    pub fn describe(self, as_count: bool) -> String {
        match jiff::Timestamp::from_microsecond(self.0) {
            Ok(time) if !as_count => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
            _ => (self.0 as f64 / 1e6).to_string(),
        }
    }
}

/// One time on its own, such as a flag's value.
pub fn parse_time(text: &[u8]) -> Result<Instant> {
    let text_only = std::iter::once(text);
    Clock::new(text_only, None).ok().and_then(|mut clock| clock.instant(text)).with_context(|| {
        format!("expected a date such as 2024-01-31, perhaps with a time, or a Unix time; found {}", quoted(text))
    })
}

/// Checks that the setting `name`, which is at `since`, and a `time` of the data are both dates or both small counts.
pub fn check_same_scale(name: &str, since: i64, time: Instant) -> Result<()> {
    let (first, text) = (time.microseconds(), time.describe(time.is_count()));
    let text = text.as_bytes();
    let is_count = |microseconds: i64| (1..100_000_000_000_000).contains(&microseconds);
    match (is_count(since), is_count(first)) {
        (true, false) if first != 0 => {
            bail!("`{name}` is a small number, but the times are like {}; give a date such as 2024-01-31", quoted(text))
        }
        (false, true) if since != 0 => bail!(
            "`{name}` is a date, but the times are small numbers like {}, such as a spreadsheet's day numbers; \
             give a number on that scale",
            quoted(text)
        ),
        _ => Ok(()),
    }
}

/// Spellings of a date that can be read in one way only. A year in `%Y` must have four digits.
const PLAIN_DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d/%b/%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
];
const DOTTED_DATES: &[&str] = &["%d.%m.%Y", "%d.%m.%y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%m.%d.%Y"];
const TIMES_OF_DAY: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const OFFSETS: &[&str] = &["%:z", "%z", "%:::z"];

/// Reads the times of one column. A time without a zone is in UTC.
pub struct Clock {
    dates: Vec<&'static str>,
    times_of_day: Vec<&'static str>,
    /// Whether digits spell a date, as in 20240131, rather than a count.
    compact: bool,
}

impl Clock {
    /// Settles from a `sample` of the column what one value leaves open.
    pub fn new<'a>(sample: impl Iterator<Item = &'a [u8]> + Clone, order: Option<DateOrder>) -> Result<Self> {
        let sample = sample.filter(|value| !is_gap(value));
        let compact = sample.clone().next().is_some() && sample.clone().all(|value| compact_time(value).is_some());
        let with = |ordered: &[&[&'static str]]| Self {
            dates: [PLAIN_DATES, &ordered.concat()].concat(),
            times_of_day: TIMES_OF_DAY.to_vec(),
            compact,
        };
        let (mut dmy, mut mdy) = (with(&[DOTTED_DATES, DAY_FIRST]), with(&[MONTH_FIRST]));
        if let Some(order) = order {
            return Ok(if order == DateOrder::Dmy { dmy } else { mdy });
        }
        let mut neutral = with(&[DOTTED_DATES]);
        let mut open = None;
        for value in sample.filter(|value| neutral.instant(value).is_none()) {
            match (dmy.instant(value), mdy.instant(value)) {
                (Some(_), None) => return Ok(dmy),
                (None, Some(_)) => return Ok(mdy),
                (Some(_), Some(_)) => open = open.or(Some(value)),
                (None, None) => {}
            }
        }
        match open {
            Some(value) => bail!(
                "the date {} could start with the day or the month; pass `date_order=dmy` or `date_order=mdy`",
                quoted(value)
            ),
            None => Ok(neutral),
        }
    }

    /// `None` for a gap or a placeholder.
    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Result<Option<Instant>> {
        if let Some(time) = self.instant(text) {
            return Ok(Some(time).filter(|time| !time.is_placeholder() || is_digits(text) && !self.compact));
        }
        is_gap(text).then_some(None).with_context(|| {
            format!(
                "expected a Unix time, or a date such as 2024-01-31 (see `date_order` for others), found {}",
                quoted(text)
            )
        })
    }

    #[inline]
    fn instant(&mut self, text: &[u8]) -> Option<Instant> {
        if self.compact && is_digits(text) {
            return compact_time(text);
        }
        // Whole numbers stay exact, which they would not as floats from 2^53 on.
        match atoi_simd::parse::<i64, true, true>(text) {
            Ok(count) => Instant::from_count(count, nanoseconds_per_unit(count as f64).into()),
            Err(_) => self.spelled(text),
        }
    }

    fn spelled(&mut self, text: &[u8]) -> Option<Instant> {
        // ISO 8601 has a parser of its own, which is several times as fast.
        if let [b'1'..=b'9', _, _, _, b'-', _, _, b'-', ..] = text
            && let Ok(found) = Pieces::parse(text)
        {
            return instant(
                found.date(),
                found.time().unwrap_or_default(),
                found.to_numeric_offset().unwrap_or(Offset::UTC),
            );
        }
        if text.iter().all(|byte| b"0123456789.,Ee+".contains(byte))
            && let Some(count) = parse_number(text)
        {
            return Some(Instant((count * (f64::from(nanoseconds_per_unit(count)) / 1000.0)) as i64, 0));
        }
        let (date, rest) = first_match(&mut self.dates, |format| {
            let (parsed, used) = BrokenDownTime::parse_prefix(format, text).ok()?;
            let ends = !text.get(used).is_some_and(u8::is_ascii_digit);
            Some((parsed.to_date().ok().filter(|date| date.year() >= 1000 && ends)?, &text[used..]))
        })?;
        let rest = rest.trim_start_with(|c| " T,:_".contains(c));
        if rest.is_empty() {
            return instant(date, Time::midnight(), Offset::UTC);
        }
        first_match(&mut self.times_of_day, |format| {
            let (parsed, used) = BrokenDownTime::parse_prefix(format, rest).ok()?;
            instant(date, parsed.to_time().ok()?, offset(rest[used..].trim_ascii())?)
        })
    }
}

/// The result for the first format that fits, which is then tried first for the next value.
fn first_match<T>(formats: &mut [&'static str], parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let (at, parsed) = formats.iter().enumerate().find_map(|(at, format)| Some((at, parse(format)?)))?;
    formats.swap(0, at);
    Some(parsed)
}

/// The unit of a Unix time follows from its size: 10^11 seconds lie in the year 5138, and as many milliseconds in 1973.
fn nanoseconds_per_unit(count: f64) -> u32 {
    match count.abs() {
        ..1e11 => 1_000_000_000,
        ..1e14 => 1_000_000,
        ..1e17 => 1000,
        _ => 1,
    }
}

/// Whether a cell has no time, or one like 0000-00-00, 0001-01-01 or 9999-12-31.
fn is_gap(text: &[u8]) -> bool {
    let has_year = |year: &str| text.split(|byte| b"-/. T".contains(byte)).take(3).any(|part| part == year.as_bytes());
    is_missing(text)
        || matches!(text, b"00000000" | b"00010101" | b"99991231" | b"infinity" | b"-infinity")
        || text.len() >= 8 && ["0000", "0001", "9999"].into_iter().any(has_year)
}

/// A date as digits alone: 20240131, perhaps with hours, minutes, seconds and their fractions.
fn compact_time(text: &[u8]) -> Option<Instant> {
    if !matches!((text, text.len()), ([b'1', b'9', ..] | [b'2', b'0', ..], 8 | 10 | 12 | 14 | 17 | 20)) {
        return None;
    }
    let mut digits = [b'0'; 20];
    digits[..text.len()].copy_from_slice(text);
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", &digits[..14]).ok()?;
    let whole = instant(time.date(), time.time(), Offset::UTC)?;
    Some(Instant(whole.0 + atoi_simd::parse::<i64, true, false>(&digits[14..]).ok()?, 0))
}

fn offset(text: &[u8]) -> Option<Offset> {
    if matches!(text, b"" | b"Z" | b"UTC" | b"GMT") {
        return Some(Offset::UTC);
    }
    let signed = matches!(text[0], b'+' | b'-');
    OFFSETS.iter().filter(|_| signed).find_map(|format| BrokenDownTime::parse(format, text).ok()?.offset())
}

fn instant(date: Date, time: Time, offset: Offset) -> Option<Instant> {
    let nanoseconds = offset.to_timestamp(date.to_datetime(time)).ok()?.as_nanosecond();
    Some(Instant(nanoseconds.div_euclid(1000) as i64, nanoseconds.rem_euclid(1000) as u16))
}

/// Whether `text` is a date, or a Unix time from 2004 to 2033 in seconds or milliseconds.
pub fn looks_like_time(text: &[u8]) -> bool {
    match parse_number(text) {
        Some(count) => text[0] == b'1' && ((1.1e9..2e9).contains(&count) || (1.1e12..2e12).contains(&count)),
        None => is_date(text),
    }
}

/// Whether `text` is a date in words or with separators.
pub fn is_date(text: &[u8]) -> bool {
    let reads = |order| Clock::new(std::iter::empty(), Some(order)).is_ok_and(|mut it| it.instant(text).is_some());
    parse_number(text).is_none() && (reads(DateOrder::Dmy) || reads(DateOrder::Mdy))
}
