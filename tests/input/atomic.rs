//! A file is written whole or not at all.

use mgcf_engine::fs;

use crate::support::*;

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = folder(&[("file", "old")]);
    let path = folder.path().join("file");
    let failed = fs::write(&path, |out| {
        out.write_all(&[0; 1 << 20])?;
        anyhow::bail!("no room")
    });
    assert_fails(failed, &["file", "no room"]);
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));

    let ordinary = path.metadata().unwrap().permissions();
    fs::write(&path, |out| Ok(out.write_all(b"new")?)).unwrap();
    assert_eq!((std::fs::read(&path).unwrap(), path.metadata().unwrap().permissions()), (b"new".to_vec(), ordinary));
}
