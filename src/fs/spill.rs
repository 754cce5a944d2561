//! An array that is put aside in a temporary file without a name.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

/// An array of up to this many bytes is better kept in memory.
pub const IN_MEMORY: usize = 256 << 20;

pub struct Spill {
    file: File,
    /// The number of values.
    pub len: usize,
    /// The XXH3 of their bytes.
    pub checksum: u64,
}

impl Spill {
    pub fn new(values: &[f32], folder: &Path) -> Result<Self> {
        let bytes = bytemuck::cast_slice(values);
        let file = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(bytes).map(|()| file));
        let file = file.with_context(|| format!("cannot write a temporary file in {}", folder.display()))?;
        Ok(Self { file, len: values.len(), checksum: xxh3_64(bytes) })
    }

    /// The values' bytes, from the start.
    pub fn reader(&self) -> Result<impl BufRead> {
        (&self.file).rewind()?;
        Ok(BufReader::with_capacity(1 << 20, &self.file))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn an_array_reads_back_twice() {
        let (folder, values) = (tempfile::tempdir().unwrap(), (0..1 << 19).map(|n| n as f32).collect::<Vec<_>>());
        let spill = Spill::new(&values, folder.path()).unwrap();
        assert!(folder.path().read_dir().unwrap().next().is_none());
        for _ in 0..2 {
            let mut bytes = Vec::new();
            spill.reader().unwrap().read_to_end(&mut bytes).unwrap();
            assert!(bytes == bytemuck::cast_slice::<f32, u8>(&values));
        }
    }
}
