//! The vectors as `.npy` files.

use bstr::ByteSlice;
use mgcf_engine::serve::export;

use crate::support::*;

#[test]
fn the_arrays_and_id_lists_are_the_models() {
    let (desk, model) = (Desk::new(), fixture());
    assert_eq!(desk.call("export run --out new/folder", 0).0.lines().count(), 4);
    for (side, ids, vectors) in
        [("user", &model.users, &model.embeddings.users), ("item", &model.items, &model.embeddings.items)]
    {
        let bytes = desk.read(&format!("new/folder/{side}_vectors.npy"));
        let array = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!((array.shape(), array.order()), (&[ids.len() as u64, 12][..], npyz::Order::C));
        assert_eq!(&array.into_vec::<f32>().unwrap(), vectors);
        assert!(desk.read(&format!("new/folder/{side}_ids.txt")).lines().eq(ids.iter()));
    }
}

#[test]
fn only_overwrite_replaces_files_and_only_its_own() {
    let desk = Desk::new();
    desk.put("run/item_ids.txt", "mine");
    desk.refuses("export run --out run", 1, "--overwrite");
    assert!(desk.read("run/item_ids.txt") == b"mine" && !desk.path("run/user_vectors.npy").exists());
    desk.call("export run --out run --overwrite", 0);
    assert!(desk.read("run/item_ids.txt").starts_with(b"caf\xe9\n") && desk.read("run/model.safetensors") == FIXTURE);
}

#[test]
fn a_failure_replaces_no_file() {
    let (desk, mut model) = (Desk::new(), fixture());
    desk.put("user_vectors.npy", "earlier");
    std::fs::create_dir(desk.path("item_ids.txt")).unwrap();
    assert_fails(export(&model, &desk.path(""), true), "item_ids.txt");
    model.users = model.users.iter().map(|id| id.replace(" ", "\n")).collect();
    assert_fails(export(&model, &desk.path(""), true), "\"a\\nb\" has a line break");
    assert_eq!(desk.read("user_vectors.npy"), b"earlier");
}
