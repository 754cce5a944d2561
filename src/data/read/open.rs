//! Opening a file, and telling its kind from its first bytes.

use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;

use super::text::Text;

/// An open file.
pub enum Opened {
    /// With the number of its bytes, if they are known.
    Text(Text, Option<u64>),
    Parquet(Seekable),
    Zip(Seekable),
}

/// A file whose end must be read first. What comes from a pipe is held in memory for that.
pub enum Seekable {
    File(File),
    Memory(Bytes),
}

pub fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn open(path: &Path) -> Result<Opened> {
    let file = (!is_standard_input(path)).then(|| File::open(path)).transpose()?;
    let mut stream: Box<dyn Read> = match &file {
        Some(file) => Box::new(file.try_clone()?),
        None => Box::new(std::io::stdin()),
    };
    let mut plain = file.filter(|file| file.metadata().is_ok_and(|it| it.is_file()));
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gz") => (stream, plain) = (Box::new(MultiGzDecoder::new(stream)), None),
        Some("zst") => (stream, plain) = (Box::new(zstd::Decoder::new(stream)?), None),
        _ => {}
    }
    let mut start = Vec::new();
    let read = stream.by_ref().take(5).read_to_end(&mut start);
    read.context("at its start: the file is cut off, damaged, or not packed as its name says")?;
    let kind = match start[..] {
        // The byte after Parquet's mark is no letter or digit, as it could be in a first id.
        [b'P', b'A', b'R', b'1', ..=0x1f] if !start[4].is_ascii_whitespace() => Opened::Parquet,
        [b'P', b'K', 3, 4, ..] => Opened::Zip,
        _ => {
            let size = plain.and_then(|file| Some(file.metadata().ok()?.len()));
            return Ok(Opened::Text(Text::new(Box::new(Cursor::new(start).chain(stream)))?, size));
        }
    };
    Ok(kind(match plain {
        Some(mut file) => file.rewind().map(|()| Seekable::File(file))?,
        None => stream.read_to_end(&mut start).map(|_| Seekable::Memory(start.into()))?,
    }))
}

impl Seekable {
    pub fn parquet(self, choose: super::arrow::Choose<'_>) -> Result<super::arrow::Batches<'static>> {
        match self {
            Self::File(file) => super::arrow::Batches::of_parquet(file, choose),
            Self::Memory(bytes) => super::arrow::Batches::of_parquet(bytes, choose),
        }
    }
}
