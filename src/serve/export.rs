//! The vectors as NumPy arrays.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use npyz::WriterBuilder;

use crate::data::Ids;
use crate::fs;
use crate::model::Model;

enum Content<'a> {
    Vectors { values: &'a [f32], dim: usize },
    Ids(&'a Ids),
}

/// Writes `user_vectors.npy`, `item_vectors.npy`, `user_ids.txt` and `item_ids.txt` into `folder`, which is made if
/// need be, and returns their paths. Line n of an id list names row n of its array, and the dot product of two rows
/// is the learned score, which is only a part of the score of a model with a [`blend`](Model::blend). Only
/// `overwrite` replaces files of those names.
pub fn export(model: &Model, folder: &Path, overwrite: bool) -> Result<Vec<PathBuf>> {
    let dim = model.width("to export")?;
    let files = [
        ("user_vectors.npy", Content::Vectors { values: &model.embeddings.users, dim }),
        ("item_vectors.npy", Content::Vectors { values: &model.embeddings.items, dim }),
        ("user_ids.txt", Content::Ids(&model.users)),
        ("item_ids.txt", Content::Ids(&model.items)),
    ]
    .map(|(name, content)| (folder.join(name), content));
    if let Some(id) = model.users.iter().chain(model.items.iter()).find(|id| id.find_byteset("\r\n").is_some()) {
        bail!("the id {:?} has a line break, which a list of one id a line cannot hold", id.as_bstr());
    }
    for (path, _) in &files {
        ensure!(overwrite || !path.exists(), "{} exists; pass `overwrite` to replace it", path.display());
    }
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    write_together(&files)?;
    Ok(files.map(|(path, _)| path).into())
}

/// No file takes its name until all are written, so that a full disk cannot pair new vectors with old ids.
fn write_together(files: &[(PathBuf, Content<'_>)]) -> Result<()> {
    let Some(((path, content), rest)) = files.split_first() else { return Ok(()) };
    fs::write(path, |out| {
        content.write(out)?;
        out.flush()?;
        write_together(rest)
    })
}

impl Content<'_> {
    fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        match *self {
            Self::Ids(ids) => ids.iter().try_for_each(|id| out.write_all(id).and_then(|()| out.write_all(b"\n"))),
            Self::Vectors { values, dim } => {
                let shape = [(values.len() / dim) as u64, dim as u64];
                let mut array = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(out).begin_nd()?;
                array.extend(values.iter().copied())?;
                array.finish()
            }
        }
    }
}
