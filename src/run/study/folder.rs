//! A study's folder: claiming it, noticing what has changed, and writing the results.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::plan::{Entry, Kind, Study};
use super::{Results, page};
use crate::config::Config;
use crate::error::checking;
use crate::fs::folder::{CHECKPOINT, Folder, REPORT, read_json};
use crate::run::Run;

const STUDY: &str = "study.json";
const RESULTS: &str = "results.json";
const MARKDOWN: &str = "table.md";
const CSV: &str = "table.csv";
const LATEX: &str = "table.tex";
const OUTPUTS: [&str; 5] = [RESULTS, MARKDOWN, CSV, LATEX, REPORT];

/// What a folder is for, written before its first run.
#[derive(Serialize, Deserialize)]
struct Mark {
    kind: Kind,
    fingerprint: String,
}

impl Entry {
    /// A run's folder, inside the study's.
    pub(super) fn folder(&self, seed: u64) -> PathBuf {
        Path::new(&self.name).join(format!("seed-{seed}"))
    }
}

impl Study {
    /// As text, since many readers of JSON round 64-bit numbers.
    pub(super) fn fingerprint_text(&self) -> String {
        format!("{:016x}", self.fingerprint)
    }

    /// Locks `path`, and checks that what it holds belongs to this study.
    pub(super) fn claim(&self, path: &Path) -> Result<Folder> {
        let shown = path.display();
        std::fs::create_dir_all(path).with_context(|| format!("cannot create {shown}"))?;
        let folder = Folder::lock(path)?;
        let mark: Option<Mark> = folder.file(STUDY).exists().then(|| read_json(&folder.file(STUDY))).transpose()?;
        checking(|| {
            if let Some(Mark { kind, fingerprint }) = &mark {
                ensure!(*kind == self.kind, "{shown} holds another kind of study; choose another `out`");
                ensure!(
                    *fingerprint == self.fingerprint_text(),
                    "the runs in {shown} used other data or another split; choose another `out`"
                );
            } else {
                for name in OUTPUTS.iter().chain(&[CHECKPOINT]) {
                    ensure!(!folder.file(name).exists(), "{shown} already holds a {name}; choose another `out`");
                }
            }
            for entry in &self.entries {
                for &seed in self.seeds_of(entry) {
                    let run = path.join(entry.folder(seed));
                    // A run that cannot be read fails in its turn, and does not hold up the others.
                    if let Ok(Some(found)) = Run::begun_with(&run) {
                        self.ensure_same(&run, found, entry, seed)?;
                    }
                }
            }
            Ok(())
        })?;
        OUTPUTS.iter().chain(&[STUDY]).try_for_each(|name| crate::fs::atomic::remove_leftovers(&folder.file(name)))?;
        if mark.is_none() {
            folder.write_json(STUDY, &Mark { kind: self.kind, fingerprint: self.fingerprint_text() })?;
        }
        Ok(folder)
    }

    /// Checks that the run in `run`, which began with `found`, is the one that `entry` and `seed` describe.
    pub(super) fn ensure_same(&self, run: &Path, found: (u64, Config), entry: &Entry, seed: u64) -> Result<()> {
        let advice = "choose another `out`, or remove that run";
        ensure!(found.0 == self.fingerprint, "{} used other data or another split; {advice}", run.display());
        let (then, now) =
            (serde_json::to_value(found.1)?, serde_json::to_value(Config { seed, ..entry.config.clone() })?);
        let changed = now.as_object().into_iter().flatten().filter(|(name, value)| then[name] != **value);
        let changes: Vec<_> = changed.map(|(name, value)| format!("{name} {}, not {value}", then[name])).collect();
        ensure!(changes.is_empty(), "{} has other settings ({}); {advice}", run.display(), changes.join("; "));
        Ok(())
    }
}

impl Results {
    /// Reads the results of the study that last finished in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        read_json(&folder.join(RESULTS))
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        folder.write(MARKDOWN, self.markdown())?;
        folder.write(CSV, self.csv()?)?;
        folder.write(LATEX, self.latex())?;
        folder.write(REPORT, page::render(self))?;
        folder.write_json(RESULTS, self)
    }
}
