//! Spelling an id so that it stays text in a spreadsheet, JSON or a terminal, and reading that back.

use std::borrow::Cow;

use bstr::ByteSlice;

/// Whether a spreadsheet would run `text`, were the apostrophes at its start gone. A signed number is no formula.
fn is_formula(text: &[u8]) -> bool {
    let text = text.trim_start_with(|first| first == '\'' || first.is_whitespace() || first.is_control());
    let is_number = || text.to_str().is_ok_and(|text| text.parse().is_ok_and(f64::is_finite));
    text.chars().next().is_some_and(|first| "=+-@＝＋－＠".contains(first)) && !is_number()
}

/// `text`, behind an apostrophe if a spreadsheet would run it.
#[inline]
pub(crate) fn spreadsheet_safe(text: &[u8]) -> Cow<'_, [u8]> {
    let plain = text.first().is_none_or(u8::is_ascii_alphanumeric);
    if !plain && is_formula(text) { [b"'", text].concat().into() } else { text.into() }
}

/// Undoes [`spreadsheet_safe`].
#[inline]
pub(super) fn unguarded(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"'").filter(|rest| is_formula(rest)).unwrap_or(cell)
}

/// Appends an id as a cell of a CSV file for spreadsheets.
pub(crate) fn push_csv_cell(id: &[u8], out: &mut Vec<u8>) {
    let id = spreadsheet_safe(id);
    // Spreadsheets also split at semicolons, tabs and spaces, where a formula could start. Quotes also keep an id
    // that starts like a comment from being read as one.
    if id.iter().any(|byte| b"\",; \t\r\n".contains(byte)) || super::read::is_comment(&id) {
        push_quoted(&id, out);
    } else {
        out.extend_from_slice(&id);
    }
}

/// Appends text in double quotes, with its own doubled.
pub(crate) fn push_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    text.replace_into("\"", "\"\"", out);
    out.push(b'"');
}

/// An id as text. Each byte that is not UTF-8 becomes U+FFFD and two hex digits, and so does each byte of a U+FFFD
/// in the id, which makes this reversible.
pub fn unicode(id: &[u8]) -> String {
    let mut text = String::with_capacity(id.len());
    for (start, end, character) in id.char_indices() {
        match character {
            char::REPLACEMENT_CHARACTER => text.extend(id[start..end].iter().map(|byte| format!("\u{FFFD}{byte:02X}"))),
            _ => text.push(character),
        }
    }
    text
}

/// An id as text that cannot move the cursor, change colours or reorder its line.
pub(crate) fn printable(id: &[u8]) -> String {
    let mut text = String::new();
    for character in unicode(id).chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders { text.extend(character.escape_default()) } else { text.push(character) }
    }
    text
}

/// Appends the id that [`unicode`] would spell as `text`.
#[inline]
pub fn push_from_unicode(text: &str, out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend_from_slice(text.as_bytes());
    }
    let mut pieces = text.split(char::REPLACEMENT_CHARACTER);
    out.extend_from_slice(pieces.next().unwrap_or_default().as_bytes());
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| {
            u8::from_str_radix(digits, 16).ok().filter(|&byte| byte >= 0x80 && digits == format!("{byte:02X}"))
        });
        match byte {
            Some(byte) => out.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => out.extend("\u{FFFD}".bytes().chain(piece.bytes())),
        }
    }
}

/// Lines that cannot move the cursor, change colours or reorder themselves. Tabs and line feeds stay.
pub(crate) fn printable_lines(text: &[u8]) -> String {
    let line = |line: &[u8]| line.split_str("\t").map(printable).collect::<Vec<_>>().join("\t");
    text.split_str("\n").map(line).collect::<Vec<_>>().join("\n")
}
