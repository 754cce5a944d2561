//! A run's folder, and the lock that keeps a second run out of it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The model's file name.
pub const MODEL: &str = "model.safetensors";
/// The checkpoint's file name.
pub const CHECKPOINT: &str = "checkpoint.safetensors";
/// The summary's file name.
pub const SUMMARY: &str = "summary.json";
/// The report's file name.
pub const REPORT: &str = "report.html";
/// The name of the file that a run locks.
pub const LOCK: &str = ".lock";

/// A folder that no other run can write to while this value lives. The system frees the lock if the process dies.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: Lock,
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that another thread is starting holds a copy of the file.
        let _ = self.0.unlock();
    }
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        let lock = File::options().create(true).append(true).open(path.join(LOCK));
        let lock = lock.with_context(|| format!("cannot write to {}", path.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another run is writing to {}", path.display()),
            locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        [MODEL, CHECKPOINT, SUMMARY, REPORT]
            .iter()
            .try_for_each(|name| crate::fs::atomic::remove_leftovers(&path.join(name)))?;
        Ok(Self { path: path.to_owned(), _lock: Lock(lock) })
    }

    /// Makes a folder that appears at `path` already locked, and with whatever `fill` has put in it.
    pub fn create(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let make = || -> Result<_> {
            let whole = std::path::absolute(path)?;
            let parent = whole.parent().context("it has no parent")?;
            fs::create_dir_all(parent)?;
            let staged = tempfile::Builder::new().prefix(".new-run-").tempdir_in(parent)?;
            // A folder inside the temporary one gets ordinary permissions.
            let inner = staged.path().join("run");
            fs::create_dir(&inner)?;
            let folder = Self::lock(&inner)?;
            fill(&inner)?;
            fs::rename(&inner, path).context("another run may have just taken it")?;
            Ok(Self { path: path.to_owned(), ..folder })
        };
        make().with_context(|| format!("cannot create {}", path.display()))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        crate::fs::write(self.file(name), |out| Ok(out.write_all(bytes.as_ref())?))
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, serde_json::to_string_pretty(value)? + "\n")
    }
}

/// Reads what [`Folder::write_json`] wrote.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    read().with_context(|| format!("{} cannot be read", path.display()))
}
