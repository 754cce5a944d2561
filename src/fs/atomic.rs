//! Writing a file so that it is either whole or as it was before.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

/// Writes `path` through `fill`. The bytes go to a temporary file, which reaches the disk and only then takes the
/// name, and the permissions of any file that had it. On an error `path` is untouched. On Linux the temporary file
/// has no name, so not even a killed process leaves it behind.
pub fn write(path: impl AsRef<Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = path.as_ref();
    replace(path, fill).with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `path` stands for standard output.
pub fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Whether two paths lead to one file that exists.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| one.is_file() && other.canonicalize().is_ok_and(|other| one == other))
}

/// Removes the named temporary files that killed processes left while writing `path`. Nobody may be writing it.
pub(crate) fn remove_leftovers(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let (older, prefix) = (format!(".partial-{name}-"), format!(".{name}."));
    for entry in path.with_file_name(".").read_dir()? {
        let (entry, random) =
            (entry?, |rest: &str| rest.len() == 6 && rest.bytes().all(|it| it.is_ascii_alphanumeric()));
        let found = entry.file_name().to_string_lossy().into_owned();
        if found.starts_with(&older) || found.strip_prefix(&prefix).is_some_and(random) {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if is_standard_output(path) {
        return buffered(std::io::stdout(), fill);
    }
    // A rename would put a plain file in the place of a device or a pipe, or cut off whoever has the file open.
    let is_open = ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    if is_open || path.metadata().is_ok_and(|found| !found.is_file()) {
        return buffered(File::options().append(true).open(path)?, fill);
    }
    let file = AtomicWriteFile::open(path.canonicalize().unwrap_or_else(|_| path.to_owned()))?;
    buffered(file.as_file(), fill)?;
    Ok(file.commit()?)
}

fn buffered(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut writer = BufWriter::with_capacity(1 << 16, out);
    fill(&mut writer)?;
    Ok(writer.flush()?)
}
