//! An array that is put aside: in memory if it is small, and otherwise in a temporary file without a name.

use std::io::{BufRead, BufReader, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_64;

/// The most bytes that are kept in memory.
pub const IN_MEMORY: usize = 256 << 20;

pub struct Stash {
    file: SpooledTempFile,
    /// The number of values.
    pub len: usize,
    /// The XXH3 of their bytes.
    pub checksum: u64,
}

impl Stash {
    /// A large array goes to `folder`.
    pub fn new(values: &[f32], folder: &Path) -> Result<Self> {
        let (mut file, bytes) = (tempfile::spooled_tempfile_in(IN_MEMORY, folder), bytemuck::cast_slice(values));
        file.write_all(bytes).with_context(|| format!("cannot write a temporary file in {}", folder.display()))?;
        Ok(Self { file, len: values.len(), checksum: xxh3_64(bytes) })
    }

    /// The values' bytes, from the start.
    pub fn reader(&mut self) -> Result<impl BufRead> {
        self.file.rewind()?;
        Ok(BufReader::with_capacity(1 << 20, &mut self.file))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn an_array_too_large_for_memory_reads_back_twice() {
        let (folder, values) =
            (tempfile::tempdir().unwrap(), (0..=IN_MEMORY / 4).map(|n| n as f32).collect::<Vec<_>>());
        let mut stash = Stash::new(&values, folder.path()).unwrap();
        assert!(stash.file.is_rolled() && folder.path().read_dir().unwrap().next().is_none());
        for _ in 0..2 {
            let mut bytes = Vec::new();
            stash.reader().unwrap().read_to_end(&mut bytes).unwrap();
            assert!(bytes == bytemuck::cast_slice::<f32, u8>(&values));
        }
    }
}
