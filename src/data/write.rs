//! Writing pairs as tables that read back the same.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::files::part_files;
use super::spelling::push_csv_cell;
use super::{Csr, Dataset, Ids, Synth};
use crate::error::Invalid;
use crate::fs;

const PARTS: [&str; 3] = ["train", "valid", "test"];

impl Dataset {
    /// Writes `train.csv`, `valid.csv` and `test.csv` into `folder`, which is made if need be, and returns their
    /// paths. Only `overwrite` replaces files of those names, and nothing removes parts of other names.
    pub fn write_parts(&self, folder: &Path, overwrite: bool) -> Result<[PathBuf; 3]> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let paths = PARTS.map(|part| folder.join(part).with_extension("csv"));
        for (part, path) in PARTS.iter().zip(&paths) {
            for found in part_files(folder, part)? {
                ensure!(found == *path, "{} is another {part} part; choose another folder", found.display());
            }
            let is_input = self.report.files.iter().any(|file| fs::is_same_file(path, file.path.as_ref()));
            ensure!(!is_input, Invalid(format!("{} is being read; write to another folder", path.display())));
            check_free(path, overwrite)?;
        }
        // Train is emptied first and filled last, so that a folder left half written cannot be loaded.
        fs::write(&paths[0], |_| Ok(()))?;
        for (path, pairs) in paths.iter().zip(self.parts()).rev() {
            write_table(path, &self.users, &self.items, pairs)?;
        }
        Ok(paths)
    }
}

impl Synth {
    /// Generates the pairs and writes them under the header `user,item`. A `.tsv` or `.txt` file gets tabs, and a
    /// `.gz` file is compressed. Only `overwrite` replaces an existing file.
    pub fn write(&self, path: &Path, overwrite: bool) -> Result<()> {
        check_free(path, overwrite)?;
        let need = 4 * self.pairs + 48 * (self.users + self.items);
        crate::memory::ensure_room("generating them", need as u64, "ask for fewer pairs, users or items")?;
        let pairs = self.generate()?;
        let numbers = |count: usize| (0..count).map(|number| number.to_string()).collect::<Ids>();
        write_table(path, &numbers(self.users), &numbers(self.items), &pairs)
    }
}

fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    ensure!(overwrite || !path.is_file(), "{} exists; pass `overwrite` to replace it", path.display());
    Ok(())
}

fn write_table(path: &Path, users: &Ids, items: &Ids, pairs: &Csr) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = name.strip_suffix(".gz");
    let tabs = [".tsv", ".txt"].iter().any(|extension| unpacked.unwrap_or(&name).ends_with(extension));
    let write_rows = |out: &mut dyn Write| {
        let (mut row, separator) = (Vec::new(), if tabs { b'\t' } else { b',' });
        let rows = pairs.pairs().map(|(user, item)| [users.get(user), items.get(item)]);
        [[&b"user"[..], b"item"]].into_iter().chain(rows).try_for_each(|[user, item]| {
            row.clear();
            push_csv_cell(user, &mut row);
            row.push(separator);
            push_csv_cell(item, &mut row);
            row.push(b'\n');
            out.write_all(&row)
        })
    };
    fs::write(path, |out| {
        if unpacked.is_none() {
            return Ok(write_rows(out)?);
        }
        let mut packed = GzEncoder::new(out, Compression::fast());
        write_rows(&mut packed)?;
        Ok(packed.try_finish()?)
    })
}
