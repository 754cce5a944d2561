//! Writing a file so that it is either whole or as it was before.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Writes `path` through `fill`. The bytes go to a temporary file beside it, which reaches the disk and only then
/// takes the name. On any error the temporary file is removed and `path` is untouched.
pub fn write(path: impl AsRef<Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = path.as_ref();
    replace(path, fill).with_context(|| format!("cannot write {}", path.display()))
}

/// Removes the temporary files that killed processes left while writing `path`. Nobody may be writing it.
pub(crate) fn remove_leftovers(path: &Path) -> Result<()> {
    let (folder, prefix) = temporary_names(path);
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// The folder of `path`'s temporary files, and how their names start.
fn temporary_names(path: &Path) -> (&Path, String) {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (folder, format!(".partial-{name:.40}-"))
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A rename would put a plain file in the place of a device, a pipe or a link such as /dev/stdout.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return buffered(&std::fs::File::create(path)?, fill);
    }
    let (folder, prefix) = temporary_names(&path);
    // Created like any other file, so that the umask decides its permissions.
    let file = tempfile::Builder::new().prefix(&prefix).make_in(folder, |name| std::fs::File::create_new(name))?;
    buffered(file.as_file(), fill)?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}

fn buffered(file: &std::fs::File, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    fill(&mut writer)?;
    Ok(writer.flush()?)
}
