//! The order of imports: each module uses only those that `src/lib.rs` declares before it.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension(path.extension().unwrap_or("rs".as_ref()))],
    }
}

#[test]
fn imports_point_one_way_and_only_the_command_knows_clap() {
    let declared = Regex::new(r"(?m)^pub mod (\w+);").unwrap();
    let modules: Vec<_> =
        declared.captures_iter(include_str!("../src/lib.rs")).map(|found| found[1].to_owned()).collect();
    let order = "error options random memory fs data backend config nn metrics score model serve train run cli";
    assert_eq!(modules.join(" "), order);

    // A grouped `crate::{…}` or a climb to the root would hide an import, and matches no module.
    let used = Regex::new(r"crate::(\w+|\{)|super::super").unwrap();
    for (floor, module) in modules.iter().enumerate() {
        for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module)) {
            let text = std::fs::read_to_string(&file).unwrap();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                for found in used.captures_iter(line) {
                    let is_below =
                        found.get(1).is_some_and(|name| modules[..=floor].iter().any(|it| it == name.as_str()));
                    assert!(is_below, "{}: {line}", file.display());
                }
                assert!(module == "cli" || !line.contains("clap"), "{}: {line}", file.display());
            }
        }
    }
}
