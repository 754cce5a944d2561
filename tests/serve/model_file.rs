//! The model file: each version stays readable, and a bad file is refused.

use bstr::ByteSlice;
use mgcf_engine::model::Model;
use mgcf_engine::score::Embeddings;
use mgcf_engine::serve::{List, Recommender, Similar};

use crate::support::*;

#[track_caller]
fn assert_gives(list: List<'_>, expected: [(&str, f32); 3]) {
    assert_eq!(list.items().map(|(item, _)| item).collect::<Vec<_>>(), expected.map(|(item, _)| item));
    // Processors without fused multiply-add round the last place differently.
    assert!(list.items().zip(expected).all(|((_, found), (_, score))| (found - score).abs() < 1e-6), "{:?}", list.hits);
}

#[test]
fn the_version_1_file_gives_its_ids_and_recommendations() {
    let model = fixture();
    let users: [&[u8]; 7] = [b"007", b"7", b"1000000000000000", "Zoë".as_bytes(), b"Zo\xeb", b"-5", b"a b"];
    assert!(model.users.iter().take(7).eq(users));
    let items: [&[u8]; 6] = [b"caf\xe9", b"caf\xe8", "茶".as_bytes(), b"0451524934", b"12\" record", b"C:\\tea"];
    assert_eq!([0, 1, 2, 42, 58, 68].map(|item| model.items.get(item)), items);
    assert_eq!((model.users.len(), model.items.len(), model.config.dim()), (81, 71, 12));
    assert_eq!([&model.train, &model.valid, &model.test].map(|part| part.len()), [692, 96, 214]);

    let recommender = Recommender::new(&model).unwrap();
    let of = |user: &[u8]| recommender.recommend(user, 3).unwrap();
    assert_gives(of(b"007"), [("sku-53", 0.047223), ("sku-34", 0.044355), ("sku-31", 0.039248)]);
    assert_gives(of(b"7"), [("sku-10", 0.043010), ("sku-23", 0.039620), ("sku-38", 0.030006)]);
    assert_gives(of(b"Zo\xeb"), [("sku-50", 0.050020), ("sku-39", 0.047883), ("sku-26", 0.047564)]);
    let from_history = recommender.for_history(&[items[0], items[2]], 3).unwrap().0;
    assert_gives(from_history, [("sku-57", 0.017215), ("sku-29", 0.015872), ("sku-11", 0.015381)]);
    assert_gives(
        Similar::new(&model).unwrap().to("=SUM(A1)", 3).unwrap(),
        [("sku-60", 0.717058), ("sku-26", 0.680545), ("sku-37", 0.674944)],
    );
}

#[test]
fn the_version_2_file_gives_its_blended_recommendations() {
    let (desk, bytes) = (Desk::new(), include_bytes!("../fixtures/model-v2.safetensors"));
    assert!(bytes.contains_str(r#""format_version":"2""#));
    assert_gives_lists(Model::load(desk.put("old", bytes)).unwrap(), include_str!("../fixtures/lists-v2.jsonl"), 0.9);
}

const VERSION_3_LISTS: &str = include_str!("../fixtures/lists-v3.jsonl");

/// Checks that at least `share` of the fixture's top fives are in those of the run.
#[track_caller]
fn assert_gives_lists(model: Model, lists: &str, share: f64) {
    let (recommender, lists) = (Recommender::new(model).unwrap(), json_lines(lists));
    let shared = |expected: &serde_json::Value| {
        let list = recommender.recommend(expected["user"].as_str().unwrap(), 5).unwrap();
        list.items()
            .filter(|(item, _)| expected["items"].as_array().unwrap().contains(&item.to_string().into()))
            .count()
    };
    let found = lists.iter().map(shared).sum::<usize>() as f64 / (5 * lists.len()) as f64;
    assert!(lists.len() == 40 && found >= share, "{found}");
}

#[test]
fn the_version_3_file_gives_its_reranked_lists() {
    let bytes = include_bytes!("../fixtures/model-v3.safetensors");
    assert!(bytes.contains_str(r#""format_version":"3""#));
    // Its further hops are fitted anew.
    let model = Model::from_bytes(&bytes[..]).unwrap();
    assert!(Model::from_bytes(model.to_bytes().unwrap()).unwrap() == model);
    assert_gives_lists(model, VERSION_3_LISTS, 0.9);
}

#[test]
fn the_version_4_files_give_their_lists_and_resume() {
    let (desk, lists) = (Desk::new(), include_str!("../fixtures/lists-v4.jsonl"));
    let model = Model::from_bytes(&include_bytes!("../fixtures/model-v4.safetensors")[..]).unwrap();
    assert!(model.evidence.rules.repeats && model.title(b"i3").unwrap() == "Thing 3");
    // Instruction sets round differently, which can swap a close fifth and sixth.
    assert_gives_lists(model, lists, 0.98);
    desk.put("run/checkpoint.safetensors", include_bytes!("../fixtures/checkpoint-v4.safetensors"));
    let summary = json(&desk, "train --resume run --json");
    assert!(summary["epochs"][1]["epoch"] == 2 && summary["blend"]["user"].is_f64());
}

#[test]
fn version_3_checkpoints_resume_in_either_training() {
    let first = include_bytes!("../fixtures/checkpoint-v3.safetensors");
    for (bytes, refits) in [(&first[..], false), (include_bytes!("../fixtures/checkpoint-v3-refit.safetensors"), true)]
    {
        let desk = Desk::new();
        desk.put("run/checkpoint.safetensors", bytes);
        let notes = desk.call("train --resume run", 0).1;
        assert!(
            !notes.contains("epoch   1") || !refits && notes.find("epoch   5") < notes.find("epoch   1"),
            "{notes}"
        );
        assert_eq!(notes.contains("Score "), !refits);
        // The rest of the training rounds differently on other instruction sets, and a second stage that was still to
        // be fitted is today's.
        assert_gives_lists(Model::load(desk.path("run")).unwrap(), VERSION_3_LISTS, if refits { 0.8 } else { 0.6 });
    }
}

#[test]
fn a_recommender_outlives_its_model_and_serves_other_threads() {
    let recommender = std::sync::Arc::new(Recommender::new(fixture()).unwrap());
    let shared = recommender.clone();
    let hits = std::thread::spawn(move || shared.recommend("7", 3).unwrap().hits).join().unwrap();
    assert_eq!(hits, recommender.recommend("7", 3).unwrap().hits);
    assert!(recommender.recommend("nobody", 3).unwrap_err().is::<mgcf_engine::error::UnknownId>());
    assert!(Model::from_bytes(&FIXTURE[..500]).unwrap_err().is::<mgcf_engine::error::Damaged>());
}

#[test]
fn older_checkpoints_are_resumed_with_their_own_settings() {
    let desk = Desk::new();
    let first = include_bytes!("../fixtures/checkpoint-v1.safetensors");
    for (version, bytes) in [(1, &first[..]), (2, include_bytes!("../fixtures/checkpoint-v2.safetensors"))] {
        assert!(bytes.contains_str(format!(r#""format_version":"{version}""#)));
        std::fs::create_dir(desk.path(&version.to_string())).unwrap();
        desk.put(&format!("{version}/checkpoint.safetensors"), bytes);
        let summary = &json_lines(&desk.call(&format!("train --resume {version} --json"), 0).0.replace('\n', ""))[0];
        assert!(summary["config"]["dim"] == 4 && summary["epochs"][1]["epoch"] == 2);
        assert!(summary["config"]["rerank"] == false && summary["blend"].is_null() == (version == 1));
    }
}

#[test]
fn a_large_model_reads_back_the_same() {
    let (desk, mut model) = (Desk::new(), fixture());
    // Each matrix then takes several reads.
    model.config.network.as_mut().unwrap().dim *= 100;
    let Embeddings { ego, users, items, history, .. } = learned(&mut model);
    for matrix in [ego, users, items, history] {
        *matrix = (0..matrix.len() * 100).map(|n| n as f32).collect();
    }
    model.save(desk.path("copy")).unwrap();
    assert!(Model::load(desk.path("copy")).unwrap() == model);
    let served = Model::load_to_serve(desk.path("copy")).unwrap();
    assert!(Model::from_bytes(model.to_bytes().unwrap()).unwrap() == model);
    learned(&mut model).ego.clear();
    assert!(served == model);
    assert_fails(served.save(desk.path("copy")), "no ego embeddings");
}

#[test]
fn a_truncated_or_lengthened_file_is_refused() {
    let desk = Desk::new();
    for length in (0..16).chain((16..FIXTURE.len()).step_by(499)).chain([FIXTURE.len() - 1]) {
        assert_fails(Model::load(desk.put("model", &FIXTURE[..length])), "truncated");
    }
    assert_fails(Model::load(desk.put("model", [FIXTURE, b"\0"].concat())), "damaged");
}

#[test]
fn a_flipped_bit_is_refused_in_every_region() {
    let desk = Desk::new();
    let (length, header) = safetensors::SafeTensors::read_metadata(FIXTURE).unwrap();
    let edges = header.tensors().into_values().flat_map(|info| [info.data_offsets.0, info.data_offsets.1 - 1]);
    let places = (0..8 + length).chain(edges.map(|at| 8 + length + at)).chain((0..FIXTURE.len()).step_by(101));
    for at in places {
        let mut bytes = FIXTURE.to_vec();
        bytes[at] ^= 1 << (at % 8);
        let path = desk.put("bent", bytes);
        assert_fails(Model::load(&path), "bent");
        assert_fails(Model::load_to_serve(&path), "bent");
    }
}

#[test]
fn a_newer_or_foreign_file_is_named_as_such() {
    let desk = Desk::new();
    desk.put("newer", FIXTURE.replace(r#""format_version":"1""#, r#""format_version":"9""#));
    desk.put("foreign", FIXTURE.replace("mgcf-engine model", "some other format"));
    desk.put("text", "user,item\n1,2\n");
    desk.refuses("recommend newer --all", 1, "format version 9, and this release reads up to 4");
    desk.refuses("evaluate foreign", 1, "not an mgcf-engine model");
    desk.refuses("export text --out vectors", 1, "is no model file");
    std::fs::rename(desk.path("run/model.safetensors"), desk.path("run/checkpoint.safetensors")).unwrap();
    desk.refuses("similar run --item 1", 1, "train --resume run");
}
