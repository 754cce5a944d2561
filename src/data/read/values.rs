//! Numbers and times, in their usual spellings.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::sample::is_digits;
use crate::data::DateOrder;
use crate::data::report::quoted;

/// A finite number with a decimal point or a decimal comma.
pub fn parse_number(text: &[u8]) -> Option<f64> {
    let text = std::str::from_utf8(text).ok()?;
    text.parse().or_else(|_| text.replacen(',', ".", 1).parse()).ok().filter(|number: &f64| number.is_finite())
}

pub fn parse_rating(text: &[u8]) -> Result<f64> {
    if let Some((whole @ [b'1'..=b'9', ..], fraction)) = text.split_once_str(",")
        && whole.len() <= 3
        && fraction.len() == 3
    {
        bail!("the comma in the rating {} could mark decimals or thousands; save numbers without it", quoted(text));
    }
    parse_number(text).with_context(|| format!("expected a number as the rating, found {}", quoted(text)))
}

/// One time on its own, such as a flag's value, in microseconds.
pub fn parse_time(text: &[u8]) -> Result<i64> {
    let text_only = std::iter::once(text);
    Clock::new(text_only, None).ok().and_then(|mut clock| clock.parse(text).ok()).with_context(|| {
        format!("expected a date such as 2024-01-31, perhaps with a time, or a Unix time; found {}", quoted(text))
    })
}

/// Checks that `--since` and the `first` time of a file, spelled `text`, are both dates or both small counts.
pub fn check_same_scale(since: i64, first: i64, text: &[u8]) -> Result<()> {
    let is_count = |microseconds: i64| (1..100_000_000_000_000).contains(&microseconds);
    match (is_count(since), is_count(first)) {
        (true, false) if first != 0 => {
            bail!("`since` is a small number, but the times are like {}; give a date such as 2024-01-31", quoted(text))
        }
        (false, true) if since != 0 => bail!(
            "`since` is a date, but the times are small numbers like {}, such as a spreadsheet's day numbers; \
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

/// Reads the times of one column as microseconds since 1970. A time without a zone is in UTC.
pub struct Clock {
    dates: Vec<&'static str>,
    times_of_day: Vec<&'static str>,
    /// Whether digits spell a date, as in 20240131, rather than a count.
    compact: bool,
}

impl Clock {
    /// Settles from a `sample` of the column what one value leaves open.
    pub fn new<'a>(sample: impl Iterator<Item = &'a [u8]> + Clone, order: Option<DateOrder>) -> Result<Self> {
        let sample = sample.filter(|value| !value.is_empty());
        let compact = sample.clone().all(|value| compact_time(value).is_some());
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

    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Result<i64> {
        self.instant(text).with_context(|| {
            format!(
                "expected a Unix time, or a date such as 2024-01-31 (see `date_order` for others), found {}",
                quoted(text)
            )
        })
    }

    fn instant(&mut self, text: &[u8]) -> Option<i64> {
        if self.compact && is_digits(text) {
            return compact_time(text);
        }
        // Whole numbers stay exact, which they would not as floats from 2^53 on.
        if let Ok(count) = std::str::from_utf8(text).ok()?.parse::<i64>() {
            let microseconds = i128::from(count) * i128::from(nanoseconds_per_unit(count as f64)) / 1000;
            return microseconds.try_into().ok();
        }
        if text.iter().all(|byte| b"0123456789.,".contains(byte))
            && let Some(count) = parse_number(text)
        {
            return Some((count * (f64::from(nanoseconds_per_unit(count)) / 1000.0)) as i64);
        }
        let (date, rest) = first_match(&mut self.dates, |format| {
            let (parsed, used) = BrokenDownTime::parse_prefix(format, text).ok()?;
            let ends = !text.get(used).is_some_and(u8::is_ascii_digit);
            Some((parsed.to_date().ok().filter(|date| date.year() >= 1000 && ends)?, &text[used..]))
        })?;
        let rest = rest.trim_start_with(|c| " T,:_".contains(c));
        if rest.is_empty() {
            return microseconds(date, Time::midnight(), Offset::UTC);
        }
        first_match(&mut self.times_of_day, |format| {
            let (parsed, used) = BrokenDownTime::parse_prefix(format, rest).ok()?;
            microseconds(date, parsed.to_time().ok()?, offset(rest[used..].trim_ascii())?)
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

fn compact_time(text: &[u8]) -> Option<i64> {
    let format = match text {
        [b'1', b'9', ..] | [b'2', b'0', ..] if text.len() == 8 => "%Y%m%d",
        [b'1', b'9', ..] | [b'2', b'0', ..] if text.len() == 14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    let time = jiff::civil::DateTime::strptime(format, text).ok()?;
    microseconds(time.date(), time.time(), Offset::UTC)
}

fn offset(text: &[u8]) -> Option<Offset> {
    if matches!(text, b"" | b"Z" | b"UTC" | b"GMT") {
        return Some(Offset::UTC);
    }
    let signed = matches!(text[0], b'+' | b'-');
    OFFSETS.iter().filter(|_| signed).find_map(|format| BrokenDownTime::parse(format, text).ok()?.offset())
}

fn microseconds(date: Date, time: Time, offset: Offset) -> Option<i64> {
    Some(offset.to_timestamp(date.to_datetime(time)).ok()?.as_microsecond())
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
