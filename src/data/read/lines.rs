//! From a file to its lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::data::MAX_LINE;

/// How much of a file is looked at to find its layout.
const HEAD: usize = 1 << 20;

/// An open file, unpacked and without its byte-order mark. It is read once, so it may be a pipe.
pub struct Text {
    /// The first bytes.
    pub head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Text {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let packed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let bytes: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut rest = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let mut head = Vec::new();
        rest.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
        refuse_other_formats(&head)?;
        Ok(Self { head, rest })
    }

    /// Whether [`head`](Self::head) may end in the middle of a row.
    pub fn is_cut(&self) -> bool {
        self.head.len() == HEAD
    }

    pub fn lines(self) -> Lines<impl BufRead> {
        Lines::new(BufReader::with_capacity(1 << 16, Cursor::new(self.head).chain(self.rest)))
    }
}

/// Some of these would otherwise split into fields, and train as nonsense.
fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let start = head.trim_ascii_start();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| start.starts_with(prefix.as_bytes()));
    let second = start.get(1..).unwrap_or_default().trim_ascii_start().first();
    let found = match () {
        () if head.contains(&0) => "binary data, such as a workbook, an archive, Parquet, or gzip without .gz",
        () if starts(&["{", "["]) && matches!(second, Some(b'"' | b'{' | b'[')) => "JSON",
        () if starts(&["<!", "<?xml", "<html"]) => "HTML or XML",
        () if starts(&["%%MatrixMarket"]) => "a Matrix Market file",
        () if starts(&["version https://git-lfs"]) => "a Git LFS pointer in place of the data",
        () => return Ok(()),
    };
    bail!("expected a table or adjacency lists as plain text, such as CSV; found {found}")
}

/// Lines that end in LF, CRLF or CR, and are no longer than [`MAX_LINE`].
pub struct Lines<R> {
    reader: R,
    after_cr: bool,
    /// The number of the last line read, from 1.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, after_cr: false, number: 0 }
    }

    /// Replaces `line` with the next line, without its ending. Returns false at the end of the file.
    #[inline]
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        loop {
            let buffer = self.reader.fill_buf()?;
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
