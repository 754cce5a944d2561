//! Numbers, gaps and spoilt ids, in their usual spellings.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use crate::data::report::quoted;

pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Whether a cell is empty, or holds what databases, pandas, R or spreadsheets write for no value.
#[inline(always)]
pub fn is_missing(cell: &[u8]) -> bool {
    matches!(
        cell,
        b"" | b"NA" | b"N/A" | b"#N/A" | b"<NA>" | b"NaN" | b"nan" | b"NaT" | b"NULL" | b"null" | b"None" | b"\\N"
    )
}

/// Whether an id is a long number that was rounded to the form 9.78E+12, which merges distinct ids.
#[inline(always)]
pub fn is_rounded(id: &[u8]) -> bool {
    match id {
        [_, b'.' | b',', digits @ .., b'E' | b'e', b'+', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
            digits.len() < usize::from(10 * (tens - b'0') + ones - b'0') && parse_number(id).is_some()
        }
        // A float too large for its type to hold every whole number, as a typed column spells it.
        [_, b'.', digits @ .., b'E', _, _] | [_, b'.', digits @ .., b'E', _] => digits.len() == 17 && is_digits(digits),
        _ => false,
    }
}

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
        bail!("the comma in the number {} could mark decimals or thousands; save numbers without it", quoted(text));
    }
    parse_value(text).with_context(|| format!("expected a number as the rating or weight, found {}", quoted(text)))
}

/// A number, or true or false as 1 or 0.
pub fn parse_value(text: &[u8]) -> Option<f64> {
    let word = || [&b"false"[..], b"true"].iter().position(|word| text.eq_ignore_ascii_case(word));
    parse_number(text).or_else(|| word().map(|value| value as f64))
}
