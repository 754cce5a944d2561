//! Safetensors files with a format version, a JSON document and checksums in their metadata.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use positioned_io::ReadAt;
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::spill::Spill;
use crate::error::Damaged;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are written as they lie in memory");
/// The safetensors format's limit on its header.
const MAX_HEADER: u64 = 100_000_000;
/// The bytes in one read, few enough to stay in the cache.
const PIECE: usize = 1 << 18;

/// A kind of file, with the newest version of it that this release knows.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub version: u32,
}

impl Kind {
    fn format(self) -> String {
        format!("mgcf-engine {}", self.name)
    }
}

/// A type that a tensor can hold.
pub trait Element: Pod {
    const DTYPE: Dtype;
}

impl Element for u8 {
    const DTYPE: Dtype = Dtype::U8;
}

impl Element for u32 {
    const DTYPE: Dtype = Dtype::U32;
}

impl Element for u64 {
    const DTYPE: Dtype = Dtype::U64;
}

impl Element for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

/// An array to write.
pub struct Tensor<'a> {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    checksum: u64,
    bytes: Box<dyn BufRead + 'a>,
}

impl<'a> Tensor<'a> {
    pub fn list<T: Element>(name: &str, values: &'a [T]) -> Self {
        let (shape, bytes) = (vec![values.len()], bytemuck::cast_slice::<T, u8>(values));
        Self { name: name.into(), dtype: T::DTYPE, shape, checksum: xxh3_64(bytes), bytes: Box::new(bytes) }
    }

    pub fn spilled(name: &str, spill: &'a Spill) -> Result<Self> {
        let (shape, checksum) = (vec![spill.len], spill.checksum);
        Ok(Self { name: name.into(), dtype: Dtype::F32, shape, checksum, bytes: Box::new(spill.reader()?) })
    }

    /// A list that may own its values.
    pub fn owned<T: Element>(name: &str, values: Cow<'a, [T]>) -> Self {
        let Tensor { name, dtype, shape, checksum, .. } = Tensor::list(name, &values);
        let bytes: Cow<'a, [u8]> = match values {
            Cow::Borrowed(values) => bytemuck::cast_slice(values).into(),
            Cow::Owned(values) => bytemuck::cast_slice(&values).to_vec().into(),
        };
        Self { name, dtype, shape, checksum, bytes: Box::new(Cursor::new(bytes)) }
    }

    /// Makes a matrix of a list.
    pub fn in_rows(self, columns: usize) -> Self {
        Self { shape: vec![self.shape[0] / columns, columns], ..self }
    }
}

/// Writes a file straight from the arrays. Equal input gives equal bytes.
pub fn write(out: &mut dyn Write, kind: Kind, content: &impl Serialize, mut tensors: Vec<Tensor<'_>>) -> Result<()> {
    // Wide types first keeps every tensor aligned.
    tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.dtype.bitsize()));
    let content = serde_json::to_string(content)?;
    let parts = tensors.iter().map(|tensor| (tensor.name.as_str(), tensor.checksum));
    let checksums: BTreeMap<_, _> = parts.chain([("content", xxh3_64(content.as_bytes()))]).collect();
    let notes = HashMap::from([
        ("format".into(), kind.format()),
        ("format_version".into(), kind.version.to_string()),
        ("checksums".into(), serde_json::to_string(&checksums)?),
        ("content".into(), content),
    ]);
    let mut end = 0;
    let places = tensors.iter().map(|Tensor { name, dtype, shape, .. }| {
        let start = end;
        end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name.clone(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets: (start, end) })
    });
    let mut header = serde_json::to_value(Metadata::new(Some(notes), places.collect())?)?;
    header.sort_all_objects();
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for Tensor { bytes, .. } in &mut tensors {
        // Unlike `io::copy` on a boxed reader, this hands over a whole array in one call.
        while let piece @ [_, ..] = bytes.fill_buf()? {
            let len = out.write_all(piece).map(|()| piece.len())?;
            bytes.consume(len);
        }
    }
    Ok(())
}

/// An open file. Each tensor is read, and checked, when it is asked for.
pub struct Reader {
    /// The format version that it was written in.
    pub version: u32,
    /// What messages call it.
    shown: String,
    file: Box<dyn ReadAt + Send + Sync>,
    start: u64,
    header: Metadata,
    checksums: HashMap<String, u64>,
}

impl Reader {
    pub fn open(path: &Path, kind: Kind) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::new(path.display().to_string(), file.metadata()?.len(), Box::new(file), kind)
    }

    pub fn from_bytes(bytes: Vec<u8>, kind: Kind) -> Result<Self> {
        Self::new(format!("the {} in memory", kind.name), bytes.len() as u64, Box::new(bytes), kind)
    }

    fn new(shown: String, size: u64, file: Box<dyn ReadAt + Send + Sync>, kind: Kind) -> Result<Self> {
        let name = kind.name;
        let (start, header) =
            read_header(&*file, size).with_context(|| Damaged(format!("{shown} is damaged, or is no {name} file")))?;
        let mut reader = Self { version: 0, shown: shown.clone(), file, start, header, checksums: HashMap::new() };
        ensure!(reader.note("format") == kind.format(), "{shown} is not an mgcf-engine {name}");
        let version: u32 = reader
            .note("format_version")
            .parse()
            .ok()
            .filter(|&version| version > 0)
            .with_context(|| reader.damaged("its version"))?;
        ensure!(
            version <= kind.version,
            "{shown} has format version {version}, and this release reads up to {}; upgrade mgcf-engine",
            kind.version
        );
        let expected = start.saturating_add(reader.header.data_len() as u64);
        ensure!(size >= expected, Damaged(format!("{shown} is truncated: it has {size} of {expected} bytes")));
        reader.version = version;
        ensure!(size == expected, reader.damaged("its length"));
        reader.checksums =
            serde_json::from_str(reader.note("checksums")).with_context(|| reader.damaged("its checksums"))?;
        Ok(reader)
    }

    fn note(&self, key: &str) -> &str {
        self.header.metadata().as_ref().and_then(|notes| notes.get(key)).map_or("", String::as_str)
    }

    /// The message for a fault in one part of the file.
    pub fn damaged(&self, part: &str) -> Damaged {
        Damaged(format!("{} is damaged in {part}", self.shown))
    }

    fn verify(&self, name: &str, checksum: u64) -> Result<()> {
        ensure!(self.checksums.get(name) == Some(&checksum), self.damaged(&format!("{name:?}: the checksum differs")));
        Ok(())
    }

    /// The JSON document.
    pub fn content<T: DeserializeOwned>(&self) -> Result<T> {
        self.verify("content", xxh3_64(self.note("content").as_bytes()))?;
        serde_json::from_str(self.note("content")).with_context(|| self.damaged("its settings"))
    }

    /// Whether the file was written with this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.checksums.contains_key(name) || self.header.info(name).is_some()
    }

    /// Where a tensor's bytes start and end, counted from the end of the header.
    fn place<T: Element>(&self, name: &str) -> Result<(usize, usize)> {
        let info = self.header.info(name).filter(|info| info.dtype == T::DTYPE);
        Ok(info.with_context(|| self.damaged(&format!("{name:?}, which is missing")))?.data_offsets)
    }

    fn read_at(&self, from: usize, bytes: &mut [u8]) -> Result<()> {
        let read = self.file.read_exact_at(self.start + from as u64, bytes);
        read.with_context(|| format!("cannot read {}", self.shown))
    }

    /// A tensor's values, whatever its shape.
    pub fn list<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let (from, to) = self.place::<T>(name)?;
        let mut values = bytemuck::try_zeroed_vec((to - from) / size_of::<T>()).ok().context("too little memory")?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        // Most of the time goes to faults on fresh pages, which threads take side by side.
        bytes.par_chunks_mut(PIECE).enumerate().try_for_each(|(n, piece)| self.read_at(from + n * PIECE, piece))?;
        self.verify(name, xxh3_64(bytes))?;
        Ok(values)
    }

    /// Checks a tensor without keeping it.
    pub fn check<T: Element>(&self, name: &str) -> Result<()> {
        let (from, to) = self.place::<T>(name)?;
        let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; PIECE]);
        for at in (from..to).step_by(PIECE) {
            let piece = &mut buffer[..PIECE.min(to - at)];
            self.read_at(at, piece)?;
            hasher.update(piece);
        }
        self.verify(name, hasher.digest())
    }

    /// A tensor's values, which must have this shape.
    pub fn matrix<T: Element>(&self, name: &str, rows: usize, columns: usize) -> Result<Vec<T>> {
        let fits = self.header.info(name).is_some_and(|info| info.shape == [rows, columns]);
        ensure!(fits, self.damaged(&format!("the shape of {name:?}")));
        self.list(name)
    }
}

/// The header, which its library checks, and where the tensors start.
fn read_header(file: &dyn ReadAt, size: u64) -> Result<(u64, Metadata)> {
    let mut length = [0; 8];
    file.read_exact_at(0, &mut length).context("it is truncated")?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, "it does not start as a safetensors file does");
    ensure!(8 + length <= size, "it is truncated");
    let mut header = vec![0; length as usize];
    file.read_exact_at(8, &mut header)?;
    Ok((8 + length, serde_json::from_slice(&header)?))
}
