//! Every spelling of a file gives the same pairs.

use std::io::Write;

use mgcf_engine::data::{Format, Header, IdKind, Ids, ReadOptions, Source, read_id_list, read_pairs};

use crate::support::*;

const PAIRS: &str = "1>10 1>20 2>10 3>30";

#[track_caller]
fn assert_all_read_alike(texts: &[&str]) {
    for text in texts {
        assert_eq!(load(text).map(|data| all(&data)).map_err(|e| format!("{e:#}")), Ok(PAIRS.into()), "{text:?}");
    }
}

#[test]
fn tables_read_with_any_separator_ending_and_quoting() {
    for separator in [",", ";", "\t", " ", "   ", "::", "|", ", ", " ; "] {
        for (header, quote, ending) in [(true, "", "\n"), (false, "", "\r\n"), (true, "\"", "\r"), (false, "\"", "\n")]
        {
            let rows = ["userId movieId rating", "1 10 4.5", "1 20 3", "2 10 5", "3 30 1"];
            let line =
                |row: &&str| row.split(' ').map(|it| format!("{quote}{it}{quote}")).collect::<Vec<_>>().join(separator);
            assert_all_read_alike(&[&rows[usize::from(!header)..].iter().map(line).collect::<Vec<_>>().join(ending)]);
        }
    }
}

#[test]
fn adjacency_lists_read_however_they_are_saved() {
    assert_all_read_alike(&[
        "1 10 20\n2 10\n3 30\n",
        "1 10 20 \r\n\r\n2 10\r\n4\r\n3 30",
        "1,10,20,10,20\n2,10,,,\n3,30,,,\n",
        "1\t10 20\n2\t10\n3\t30\n",
        "1 10 20;\n2 10;\n3 30;\n",
        "Visits by user\n1 10 20\n2 10\n3 30\n",
        "# made in March\n1 10 20\n2 10\n3 30\n",
    ]);
    assert_eq!(load("1 10 20\n4\n2 10\n").unwrap().users.get(1), b"4");
}

#[test]
fn headers_resolve_in_any_order_and_case() {
    assert_all_read_alike(&[
        "ITEM_ID,User-ID\n10,1\n20,1\n10,2\n30,3\n",
        "user_id:token\titem_id:token\trating:float\n1\t10\t1\n1\t20\t1\n2\t10\t1\n3\t30\t1\n",
        "timestamp,visitorid,event,itemid,transactionid\n1433221332117,1,view,10,\n1433221332118,1,cart,20,7\n\
         1433221332119,2,view,10,\n1433221332120,3,view,30,\n",
        ",customer_id,user_name,title,ISBN\n0,1,a,b,10\n1,1,a,c,20\n2,2,d,b,10\n3,3,e,f,30\n",
        "# item user\n10 1\n20 1\n10 2\n30 3\n",
    ]);
}

#[test]
fn what_spreadsheets_and_people_add_is_ignored() {
    assert_all_read_alike(&[
        "\u{feff}user,item\n1,10\n1,20\n,\n\n2,10\n  \n3,30\n",
        "sep=;\nRatings, March 2024;;\n;;\nuser;item;rating\n1;10;4,5\n1;20;3,5\n2;10;1,5\n3;30;2,5\n",
        "Export of 2024\n1,10,5\n1,20,5\n2,10,5\n3,30,5\n",
        "Ratings by user and item\n1 10 5\n1 20 5\n2 10 5\n3 30 5\n",
        "1 10 4,5\n1 20 3,5\n2 10 1,5\n3 30 2,5\n",
        "1,10,a;b\n1,20,a;c\n2,10,b;c\n3,30,c;d\n",
        "\"user,item,note\"\n\"1,10,\"\"a, b\"\"\"\n\"1,20,c\"\n\"2,10,d\"\n\"3,30,e\"\n",
        "user,item,review\n1,10,\"two\n\n\"\"lines\"\"\"\n1,20,5\" tall\n2,10,\n3,30,\"\"\n",
        "user,item\n1,10\n1,20\n\u{feff}user,item\n2,10\n3,30,,\n",
        "user,item\n1\u{a0}, 10\n1,20\n2,10\n3,30\n",
    ]);
}

#[test]
fn compressed_and_utf16_files_read() {
    let text = "user,item\n1,10\n1,20\n2,10\n3,30\n";
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(all(&load(utf16).unwrap()), PAIRS);

    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(text.as_bytes()).unwrap();
    let (packed, folder) = (packer.finish().unwrap(), folder(&[]));
    assert_eq!(all(&Source::new(put(folder.path(), "a.csv.GZ", &packed)).load().unwrap()), PAIRS);
    assert_fails(Source::new(put(folder.path(), "cut.gz", &packed[..packed.len() - 6])).load(), &["cut.gz"]);
}

#[test]
fn ids_are_opaque_and_numbered_by_first_appearance() {
    let data = load(b"user,item\n7,caf\xe9\n007,1000000000000000\n7,1000000000000001\n#7,caf\xe9\n").unwrap();
    assert_eq!(data.users, Ids::from_iter(["7", "007", "#7"]));
    assert_eq!(data.items, Ids::from_iter([&b"caf\xe9"[..], b"1000000000000000", b"1000000000000001"]));
    let lookup = &data.items;
    assert_eq!(
        [lookup.find(b"1000000000000001"), lookup.find(b"caf\xe9"), lookup.find(b"caf")],
        [Some(2), Some(0), None]
    );
}

#[test]
fn ids_check_their_parts() {
    let ids = Ids::from_iter(["a", "", "bc"]);
    assert_eq!(Ids::from_parts(ids.bytes().to_vec(), ids.ends().to_vec()).unwrap(), ids);
    for ends in [vec![], vec![4], vec![2, 1, 3]] {
        assert!(Ids::from_parts(b"abc".to_vec(), ends).is_err());
    }
}

#[test]
fn flags_settle_what_a_file_leaves_open() {
    let with_format = |text, format| all(&load_with(text, |source| source.read.format = Some(format)).unwrap());
    assert_eq!(with_format("1 10 5\n2 20 4\n", Format::Table), "1>10 2>20");
    assert_eq!(with_format("1 10 5\n2 20 4\n", Format::Adjacency), "1>10 1>5 2>20 2>4");
    assert_eq!(with_format("1 10 5\n1 20\n", Format::Table), "1>10 1>20");
    assert_eq!(with_format("1 10 5\n1 20\n", Format::Adjacency), "1>10 1>20 1>5");

    let with_columns = |text, user: &str, item: &str| {
        let data =
            load_with(text, |it| (it.read.user_column, it.read.item_column) = (user.parse().ok(), item.parse().ok()));
        all(&data.unwrap())
    };
    assert_eq!(with_columns("what,who\ntea,a\njam,a\n", "WHO", "what"), "a>jam a>tea");
    assert_eq!(with_columns("what,who\ntea,a\njam,a\n", "who", "1"), "a>jam a>tea");
    assert_eq!(with_columns("what,who\n10,1\n20,1\n", "2", "1"), "1>10 1>20");
    assert_eq!(with_columns("10,5,1\n20,5,2\n", "3", "1"), "1>10 2>20");
    let headless = load_with("guest,tea\n1,10\n1,20\n", |source| source.read.header = Some(Header::No));
    assert_eq!(all(&headless.unwrap()), "1>10 1>20 guest>tea");
}

#[test]
fn a_user_may_first_repeat_far_into_a_table() {
    let text: String = (0..100_000).chain([0]).zip(0..).map(|(user, row)| format!("{user},{},5\n", row % 7)).collect();
    let report = load(text).unwrap().report;
    assert_eq!((report.users, report.items, report.train + report.valid + report.test), (100_000, 7, 100_001));
}

#[test]
fn a_file_reads_unsplit() {
    let folder = folder(&[("pairs.txt", "b 10\na 20\nb 10\n")]);
    let (users, items, pairs, report) = read_pairs(folder.path().join("pairs.txt"), &ReadOptions::default()).unwrap();
    assert_eq!((users, items), (Ids::from_iter(["b", "a"]), Ids::from_iter(["10", "20"])));
    assert_eq!(pairs.pairs().collect::<Vec<_>>(), [(0, 0), (1, 1)]);
    assert!(report.to_string().contains("repeated pairs: 1"), "{report}");
}

#[test]
fn a_list_of_ids_reads() {
    let folder = folder(&[("ids.txt", "\u{feff}007\r\n\r\n \"a, \"\"b\"\"\" \r\nrye bread")]);
    assert_eq!(
        read_id_list(folder.path().join("ids.txt"), IdKind::Item, &Ids::default()).unwrap(),
        [&b"007"[..], b"a, \"b\"", b"rye bread"]
    );
}

#[test]
fn a_list_of_ids_is_found_among_columns_or_refused() {
    let known: Ids = ["7", "8", "=9", "a,b"].into_iter().collect();
    let read = |text: &str| {
        let ids = read_id_list(put(folder(&[]).path(), "ids.csv", text), IdKind::User, &known)?;
        anyhow::Ok(String::from_utf8(ids.join(&b' '))?)
    };
    for text in [
        "email,userId\nx,7\ny,8\nz,8\n",
        "USER_ID\n7\n8\n",
        "Exported\nrank;customer\n1;7\n2;8",
        "{\"user\": 7}\n{\"user\": \"8\"}",
    ] {
        assert_eq!(read(text).unwrap(), "7 8", "{text}");
    }
    assert_eq!(read("a,b\n7\n'=9\n").unwrap(), "a,b 7 =9");
    assert_fails(read("7,ann\n8,bob\n"), &["line 1", "header"]);
}
