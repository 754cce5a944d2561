//! Properties of the reader and the splits over generated files.

use std::collections::BTreeSet;

use mgcf_engine::data::{Dataset, Shares, Source, Split, SplitBy};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::*;

const PIECES: &[&str] = &[
    ",", ";", "\t", " ", "::", "\"", "\n", "\n", "\r", "1", "2", "4,5", "user", "item", "time", "# ", "é", "\u{feff}",
    "1/2/24",
];

fn awkward_id() -> impl Strategy<Value = String> {
    "[a-c0-2#%\"é]([a-c0-2 ,;|:\t\"]{0,14}[a-c0-2\",])?"
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_table_reads_back_in_any_dialect(
        mut pairs in vec((awkward_id(), awkward_id()), 1..30),
        separator in select(&b",;\t|"[..]),
        crlf: bool,
    ) {
        let ending = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut table = csv::WriterBuilder::new().delimiter(separator).terminator(ending).from_writer(Vec::new());
        table.write_record(["item", "rating", "user"]).unwrap();
        pairs.retain(|(_, item)| !item.starts_with(['#', '%']));
        prop_assume!(!pairs.is_empty());
        pairs.push(pairs[0].clone());
        pairs.iter().for_each(|(user, item)| table.write_record([item, "4,5", user]).unwrap());
        let expected = Dataset::from_pairs(pairs, &Split::default()).unwrap();
        prop_assert_eq!(parts(&load(table.into_inner().unwrap()).unwrap()), parts(&expected));
    }

    #[test]
    fn numbers_without_a_header_read_right_or_not_at_all(
        rows in vec((0..20u32, vec(11..99u32, 1..5)), 1..30),
        separator in select(&[",", ";", "\t", " ", "::"][..]),
    ) {
        let line = |(user, rest): &(u32, Vec<u32>)| {
            rest.iter().fold(user.to_string(), |line, id| format!("{line}{separator}{id}"))
        };
        let text = rows.iter().map(line).collect::<Vec<_>>().join("\n");
        let one_width = rows.iter().all(|row| row.1.len() == rows[0].1.len());
        let repeats = rows.iter().map(|row| row.0).collect::<BTreeSet<_>>().len() < rows.len();
        let taken = if one_width { 1 } else { usize::MAX };
        let pairs =
            rows.iter().flat_map(|(user, rest)| rest.iter().take(taken).map(move |item| format!("{user}>{item}")));
        let expected = Vec::from_iter(pairs.collect::<BTreeSet<_>>()).join(" ");
        let clear = one_width == repeats || one_width && rows[0].1.len() == 1;
        prop_assert_eq!(load(text).ok().map(|data| all(&data)), clear.then_some(expected));
    }

    #[test]
    fn any_text_gives_a_result_or_an_error(pieces in vec(select(PIECES), 0..60), by_time: bool) {
        let by = if by_time { SplitBy::Cutoff } else { SplitBy::Random };
        if let Ok(data) = load_with(pieces.concat(), |source| source.split.by = by) {
            prop_assert!(!data.train.is_empty() && data.users.iter().chain(data.items.iter()).all(|id| !id.is_empty()));
        }
    }

    #[test]
    fn a_split_partitions_the_pairs_and_reads_back(
        pairs in vec((select(&["a", "# b", "c,d", "\"e\"", "007"][..]), awkward_id()), 20..60),
        by in select(&[SplitBy::Random, SplitBy::Time, SplitBy::Cutoff, SplitBy::Last][..]),
        shares in (1..9u8, 0..9u8, 0..9u8),
    ) {
        let shares = Shares { train: shares.0.into(), valid: shares.1.into(), test: shares.2.into() };
        let data = Dataset::from_pairs(pairs.clone(), &Split { shares, by, ..Split::default() }).unwrap();
        let distinct = BTreeSet::from_iter(pairs).len();
        prop_assert_eq!(data.parts().iter().map(|part| part.len()).sum::<usize>(), distinct);
        prop_assert_eq!(data.train.union(&data.valid).union(&data.test).len(), distinct);
        prop_assert!(by == SplitBy::Cutoff || data.report.cold_users == 0);

        let folder = folder(&[]);
        data.write_parts(folder.path(), false).unwrap();
        prop_assert_eq!(parts(&Source::new(folder.path()).load().unwrap()), parts(&data));
    }
}
