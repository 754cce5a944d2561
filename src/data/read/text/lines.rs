//! From a file to its lines.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::rows::is_comment;
use crate::data::MAX_LINE;

/// A file is looked at in pieces of this size to find its layout.
const HEAD: usize = 1 << 20;

/// Text without its byte-order mark. It is read once, so it may come from a pipe.
pub struct Text {
    /// The first bytes.
    pub head: Vec<u8>,
    /// Whether [`head`](Self::head) may end in the middle of a row.
    pub is_cut: bool,
    rest: Box<dyn Read>,
}

impl Text {
    pub fn new(bytes: Box<dyn Read>) -> Result<Self> {
        let mut rest = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let (mut head, mut is_cut) = (Vec::new(), true);
        // Long comments or wide rows take more than one piece.
        let rows = |head: &[u8]| {
            head.split(|byte| b"\r\n".contains(byte)).filter(|it| !it.is_empty() && !is_comment(it)).take(50).count()
        };
        while is_cut && head.len() <= MAX_LINE && rows(&head) < 50 {
            let read = rest.by_ref().take(HEAD as u64).read_to_end(&mut head);
            is_cut = read.with_context(|| unreadable(memchr::memchr_iter(b'\n', &head).count() as u64))? == HEAD;
            refuse_other_formats(&head)?;
        }
        Ok(Self { head, is_cut, rest })
    }

    pub fn lines(self) -> Lines<impl BufRead> {
        Lines::new(BufReader::with_capacity(1 << 16, Cursor::new(self.head).chain(self.rest)))
    }
}

fn unreadable(lines: u64) -> String {
    format!("after line {lines}: the file is cut off, damaged, or not packed as its name says")
}

/// Some of these would otherwise split into fields, and train as nonsense.
fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let start = head.trim_ascii_start();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| start.starts_with(prefix.as_bytes()));
    let second = start.get(1..).unwrap_or_default().trim_ascii_start().first();
    let found = match () {
        () if head.starts_with(b"\x1f\x8b") => "binary gzip data; end its name in .gz, or unpack it first",
        () if head.starts_with(b"\x28\xb5\x2f\xfd") => "binary zstd data; end its name in .zst, or unpack it first",
        () if head.contains(&0) => "binary data, such as a workbook or an archive; save or unpack it as CSV",
        () if starts(&["["]) && matches!(second, Some(b'"' | b'{' | b'[')) => "a JSON array; write one object a line",
        () if starts(&["{'"]) => "Python's dictionaries, which are not JSON; write them with json.dumps",
        () if starts(&["<!", "<?xml", "<html"]) => "HTML or XML",
        () if starts(&["version https://git-lfs"]) => "a Git LFS pointer in place of the data",
        () => return Ok(()),
    };
    bail!("expected text such as CSV or JSON Lines, Parquet or .npz; found {found}")
}

/// Lines that end in LF, CRLF or CR, and are no longer than [`MAX_LINE`].
pub struct Lines<R> {
    reader: R,
    after_cr: bool,
    peeked: Option<Vec<u8>>,
    /// The number of the last line read, from 1.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, after_cr: false, peeked: None, number: 0 }
    }

    /// Passes over empty lines, and shows the one that [`next`](Self::next) will then give.
    pub fn peek(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while self.next(&mut line)? {
            if !line.is_empty() {
                (self.peeked, self.number) = (Some(line), self.number - 1);
                break;
            }
        }
        Ok(self.peeked.clone())
    }

    /// Replaces `line` with the next line, without its ending. Returns false at the end of the file.
    #[inline]
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        if let Some(peeked) = self.peeked.take() {
            (*line, self.number) = (peeked, self.number + 1);
            return Ok(true);
        }
        line.clear();
        loop {
            let buffer = self.reader.fill_buf().with_context(|| unreadable(self.number))?;
            if buffer.is_empty() {
                if line.is_empty() {
                    return Ok(false);
                }
                break;
            }
            let start = usize::from(std::mem::take(&mut self.after_cr) && buffer[0] == b'\n');
            let end = memchr::memchr2(b'\n', b'\r', &buffer[start..]).map(|length| start + length);
            line.extend_from_slice(&buffer[start..end.unwrap_or(buffer.len())]);
            ensure!(
                line.len() <= MAX_LINE,
                "line {}: longer than the limit of {} MiB",
                self.number + 1,
                MAX_LINE >> 20
            );
            self.after_cr = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
            if end.is_some() {
                break;
            }
        }
        // Files that were joined end to end carry a mark at each seam.
        if line.starts_with_str("\u{feff}") {
            line.drain(..3);
        }
        self.number += 1;
        Ok(true)
    }
}
