//! Keeping text from running as a formula in a spreadsheet.

use std::borrow::Cow;

use bstr::ByteSlice;

/// `text`, behind an apostrophe if it could start a formula. Text that starts with the apostrophe gets one too, so
/// that dropping one always gives the text back.
pub(crate) fn spreadsheet_safe(text: &[u8]) -> Cow<'_, [u8]> {
    let starts_formula = |first: char| first.is_whitespace() || first.is_control() || "=+-@＝＋－＠'".contains(first);
    if text.chars().next().is_some_and(starts_formula) { [b"'", text].concat().into() } else { text.into() }
}
