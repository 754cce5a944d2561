//! Safetensors files with a format version, a JSON document and checksums in their metadata.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use positioned_io::ReadAt;
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::stash::Stash;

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

    pub fn stashed(name: &str, stash: &'a Stash, columns: usize) -> Result<Self> {
        let (shape, checksum) = (vec![stash.len / columns, columns], stash.checksum);
        Ok(Self { name: name.into(), dtype: Dtype::F32, shape, checksum, bytes: Box::new(stash.reader()?) })
    }

    pub fn matrix_of(name: &str, values: Cow<'a, [f32]>, columns: usize) -> Self {
        let Tensor { name, dtype, shape, checksum, .. } = Tensor::matrix(name, &values, columns);
        let bytes: Cow<'a, [u8]> = match values {
            Cow::Borrowed(values) => bytemuck::cast_slice(values).into(),
            Cow::Owned(values) => bytemuck::cast_slice(&values).to_vec().into(),
        };
        Self { name, dtype, shape, checksum, bytes: Box::new(Cursor::new(bytes)) }
    }

    pub fn matrix<T: Element>(name: &str, values: &'a [T], columns: usize) -> Self {
        Self { shape: vec![values.len() / columns, columns], ..Self::list(name, values) }
    }
}

/// Writes a file atomically, straight from the arrays. Equal input gives equal bytes.
pub fn write(path: &Path, kind: Kind, content: &impl Serialize, mut tensors: Vec<Tensor<'_>>) -> Result<()> {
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
    crate::atomic::write(path, |out| {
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
    })
}

/// An open file. Each tensor is read, and checked, when it is asked for.
pub struct Reader {
    path: PathBuf,
    file: File,
    start: u64,
    header: Metadata,
    checksums: HashMap<String, u64>,
}

impl Reader {
    pub fn open(path: &Path, kind: Kind) -> Result<Self> {
        let (shown, name) = (path.display(), kind.name);
        let mut file = File::open(path).with_context(|| format!("cannot open {shown}"))?;
        let size = file.metadata()?.len();
        let (start, header) =
            read_header(&mut file, size).with_context(|| format!("{shown} is damaged, or is no {name} file"))?;
        let mut reader = Self { path: path.to_owned(), file, start, header, checksums: HashMap::new() };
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
        ensure!(size >= expected, "{shown} is truncated: it has {size} of {expected} bytes");
        ensure!(size == expected, reader.damaged("its length"));
        reader.checksums =
            serde_json::from_str(reader.note("checksums")).with_context(|| reader.damaged("its checksums"))?;
        Ok(reader)
    }

    fn note(&self, key: &str) -> &str {
        self.header.metadata().as_ref().and_then(|notes| notes.get(key)).map_or("", String::as_str)
    }

    /// The message for a fault in one part of the file.
    pub fn damaged(&self, part: &str) -> String {
        format!("{} is damaged in {part}", self.path.display())
    }

    fn verify(&self, name: &str, checksum: u64) -> Result<()> {
        ensure!(self.checksums.get(name) == Some(&checksum), self.damaged(&format!("`{name}`: the checksum differs")));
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
        Ok(info.with_context(|| self.damaged(&format!("`{name}`, which is missing")))?.data_offsets)
    }

    fn read_at(&self, from: usize, bytes: &mut [u8]) -> Result<()> {
        let read = self.file.read_exact_at(self.start + from as u64, bytes);
        read.with_context(|| format!("cannot read {}", self.path.display()))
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
        ensure!(fits, self.damaged(&format!("the shape of `{name}`")));
        self.list(name)
    }
}

/// The header, which its library checks, and where the tensors start.
fn read_header(file: &mut File, size: u64) -> Result<(u64, Metadata)> {
    let mut length = [0; 8];
    file.read_exact(&mut length).context("it is truncated")?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER, "it does not start as a safetensors file does");
    ensure!(8 + length <= size, "it is truncated");
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    Ok((8 + length, serde_json::from_slice(&header)?))
}
