//! Finding the files of the parts in a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The files of train, validation and test. A part may have none, or several like ones.
#[derive(Default)]
pub(super) struct Files {
    pub parts: [Vec<PathBuf>; 3],
    /// Whether the first part is all the data, and not its training part.
    pub single: bool,
}

const PARTS: [&[&str]; 3] = [&["train"], &["valid", "validation", "val", "dev"], &["test"]];

impl Files {
    /// The files of one part.
    pub fn like(path: &Path) -> Result<Vec<PathBuf>> {
        like_files(path)
    }

    /// The files of `data`, where `given` paths take the place of its validation and test parts.
    pub fn find(data: &Path, given: [Option<&Path>; 2]) -> Result<Self> {
        let mut files = Self::default();
        let entries = if data.is_dir() { entries(data)? } else { Vec::new() };
        // `train.txt` leaves `train_notes.txt` alone. Without it, `shop.train.inter` or `train-00001.parquet` will do.
        let strict = entries.iter().any(|path| is_called(path, PARTS[0], true));
        let named = PARTS.map(|names| Vec::from_iter(entries.iter().filter(|path| is_called(path, names, strict))));
        for (part, given) in [None, given[0], given[1]].into_iter().enumerate() {
            files.parts[part] = match given {
                Some(path) => like_files(path)?,
                None => one_part(&named[part], PARTS[part][0])?,
            };
        }
        if named[0].is_empty() {
            ensure!(
                named.iter().all(Vec::is_empty),
                "{} holds no train.* file; to split a single file, name that file",
                data.display()
            );
            files.parts[0] = like_files(data)?;
            files.single = given == [None, None];
        }
        Ok(files)
    }
}

/// The files in `folder` that are named for `part`, in any case and with any extension.
pub(super) fn part_files(folder: &Path, part: &str) -> Result<Vec<PathBuf>> {
    let names = PARTS.into_iter().find(|names| names[0] == part).unwrap_or_default();
    Ok(entries(folder)?.into_iter().filter(|path| is_called(path, names, true)).collect())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether the first word of a file's name is one of `names`, or unless `strict` any word.
fn is_called(path: &Path, names: &[&str], strict: bool) -> bool {
    match strict {
        true => !path.is_dir() && name(path).split('.').next().is_some_and(|stem| names.contains(&stem)),
        false => name(path).split(|it: char| !it.is_alphanumeric()).any(|word| names.contains(&word)),
    }
}

/// What a folder holds, in order, without hidden files and markers such as Spark's `_SUCCESS`.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.retain(|path| !name(path).starts_with(['.', '_']));
    paths.sort();
    Ok(paths)
}

/// The files of a part. Several are its shards if their names differ only in numbers after the part's own.
fn one_part(found: &[&PathBuf], part: &str) -> Result<Vec<PathBuf>> {
    let pattern = |path: &Path| {
        let name = name(path);
        let (start, rest) = name.split_at(name.find(&part[..3]).unwrap_or(0));
        start.to_owned() + &rest.replace(|it: char| it.is_ascii_digit(), "")
    };
    if let Some(other) = found.iter().find(|path| pattern(path) != pattern(found[0])) {
        bail!(
            "both {} and {} could be the {part} part; remove one, or name the files with `valid` and `test`",
            found[0].display(),
            other.display()
        );
    }
    Ok(found.iter().map(|path| like_files(path)).collect::<Result<Vec<_>>>()?.concat())
}

/// `path` if it is no folder. Otherwise the files in it and in its partitions, such as `day=1/`, which must be of
/// one type.
fn like_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![(path.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop() {
        for entry in entries(&folder)? {
            match entry.is_dir() {
                // The depth ends a loop of links.
                true => folders.extend((name(&entry).contains('=') && depth < 8).then_some((entry, depth + 1))),
                false if ["readme", "license", "licence"].iter().any(|it| name(&entry).starts_with(it)) => {}
                false => files.push(entry),
            }
        }
    }
    files.sort();
    let kind = |path: &PathBuf| {
        let name = name(path);
        let (_, extension) = name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.')?;
        Some(extension.replace(|it: char| it.is_ascii_digit(), ""))
    };
    // RecBole keeps its catalogues beside the interactions.
    if files.iter().any(|path| kind(path).as_deref() == Some("inter")) {
        files.retain(|path| kind(path).as_deref() == Some("inter"));
    }
    ensure!(!files.is_empty(), "{} holds no train.* file, and no other data", path.display());
    if let Some(other) = files.iter().find(|path| kind(path) != kind(&files[0])) {
        bail!(
            "{} holds no train.* file, and its files are of several types, such as {} and {}; name the one to read",
            path.display(),
            files[0].display(),
            other.display()
        );
    }
    Ok(files)
}
