//! Compression, zips, globs and the archive.

use super::*;

#[test]
fn members_of_gzip_and_zstd_join_mid_row() {
    let text = items(3000, "Cup");
    let parts = || text.as_bytes().chunks(text.len() / 3 + 1);
    for bytes in [parts().flat_map(gzip).collect::<Vec<_>>(), parts().flat_map(zstd).collect()] {
        assert_eq!(load("f.csv", bytes).unwrap().documents, load("f.csv", &text).unwrap().documents);
    }
}

#[test]
fn a_cut_archive_is_refused() {
    let text = items(3000, "Cup");
    for bytes in [gzip(&text), zstd(&text), zip(&[("f.csv", text.as_bytes())])] {
        for length in [bytes.len() / 2, bytes.len() - 1] {
            assert_refused(load("f.csv", &bytes[..length]), &["cut off or damaged"]);
        }
    }
}

#[test]
fn a_bomb_is_refused() {
    let row = zstd(format!("1,{},5,{}\n", "Cup", "x".repeat(1 << 20)));
    assert_refused(load("f.csv.zst", [zstd("id,name,price,pad\n"), row.repeat(1000)].concat()), &["bomb"]);
    assert_refused(load("f.jsonl.zst", zstd("\n".repeat(4 << 20))), &["bomb"]);
    let tiny = r#"{"id":"1","name":"Cup","price":5},"#.repeat(300_000);
    assert_refused(load("f.json.zst", zstd(format!("{{\"item\": [{tiny}"))), &["bomb", "records"]);
    assert_refused(load("f.csv.gz", gzip(gzip(gzip(gzip(items(1, "Cup")))))), &["3 times"]);
}

#[test]
fn a_zip_gives_its_only_file_or_the_chosen_ones() {
    let (a, b) = (items(1, "A"), items(1, "B"));
    let hidden = zip(&[("__MACOSX/._a.csv", b"junk"), (".DS_Store", b"junk"), ("a.csv", a.as_bytes())]);
    assert_eq!(load("f.zip", hidden).unwrap().column("name"), ["A 1"]);
    let many = zip(&[("x/b.CSV", b.as_bytes()), ("read-me.txt", b"hello"), ("x/a.csv", a.as_bytes())]);
    assert_refused(load("f.zip", &many), &["source.member", "read-me.txt"]);
    assert_eq!(load_with("f.zip", &many, "member: '*.csv'", ITEMS).unwrap().column("name"), ["A 1", "B 1"]);
    assert_refused(load_with("f.zip", &many, "member: '*.xml'", ITEMS), &["no file in f.zip"]);
    assert_refused(load("f.xlsx", zip(&[("xl/workbook.xml", b"<a/>")])), &["Excel"]);
}

#[test]
fn a_glob_gives_its_files_by_name_and_shows_when_one_is_missing_or_cut() {
    let folder = tempfile::Builder::new().prefix("[odd]").tempdir().unwrap();
    let write = |name: &str, content: &str| std::fs::write(folder.path().join(name), content).unwrap();
    let spec = spec(folder.path(), "url: '*.csv'", ITEMS);
    assert_refused(load_spec(&spec), &["no file matches"]);
    write("b.csv", "price,id,name\n5,2,B\n");
    write("a.csv", &items(1, "A"));
    write(".a.csv", "being uploaded");
    let whole = load_spec(&spec).unwrap();
    assert_eq!(whole.column("name"), ["A 1", "B"]);

    let signs = || load_spec(&spec).unwrap().facts.signs_of_cut(&whole.facts);
    assert_eq!(signs(), None);
    write("a.csv", items(1, "A").trim_end());
    assert!(signs().unwrap().contains("a.csv has no line end"));
    std::fs::remove_file(folder.path().join("a.csv")).unwrap();
    assert!(signs().unwrap().contains("a.csv is missing"));
}

#[test]
fn a_file_that_grows_while_it_is_read_must_be_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.csv");
    std::fs::write(&path, items(1, "Cup")).unwrap();
    let append = |_| {
        std::fs::File::options().append(true).open(&path).unwrap().write_all(b"2,Mug,6\n").unwrap();
        ControlFlow::Continue(())
    };
    let outcome = with_reading(&spec(folder.path(), "url: f.csv", ITEMS), |reading| source::read(&reading, append));
    assert_fails(outcome, Kind::Service, &["changed"]);
}

#[test]
fn the_archive_replays_a_delivery_in_its_order_and_keeps_a_refused_one() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    std::fs::write(at("z.csv.gz"), gzip(items(2, "Z"))).unwrap();
    std::fs::write(at("a.zip"), zip(&[("a.csv", items(1, "A").as_bytes())])).unwrap();
    let kept = spec(folder.path(), "url: [z.csv.gz, a.zip], archive: kept", ITEMS);
    let run = |id| with_reading(&kept, |reading| collect(&kept, &Reading { archive_as: Some(id), ..reading }));
    let first = run("run-1").unwrap().unwrap();
    assert_eq!(load_spec(&spec(folder.path(), "url: kept/run-1/*", ITEMS)).unwrap().documents, first.documents);

    std::fs::write(at("z.csv.gz"), gzip(items(200_000, "Z").replace("price", "cost"))).unwrap();
    assert_refused(run("../run-2"), &["price"]);
    for (copy, original) in [("kept/_../run-2/1-z.csv.gz", "z.csv.gz"), ("kept/_../run-2/2-a.zip", "a.zip")] {
        assert!(std::fs::read(at(copy)).unwrap() == std::fs::read(at(original)).unwrap());
    }
}

#[test]
fn a_folder_is_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = source::Store::open(folder.path().join("new").to_str().unwrap(), Duration::from_secs(30)).unwrap();
    RUNTIME.block_on(async {
        for name in ["run/1-b", "run/1-a é", "run/2", "other"] {
            store.put(name, name.into()).await.unwrap();
        }
        assert_eq!(store.list("run/1").await.unwrap(), ["run/1-a é", "run/1-b"]);
        assert_eq!(store.get("run/1-a é").await.unwrap().unwrap(), "run/1-a é");
        for _ in 0..2 {
            store.delete("other").await.unwrap();
        }
        assert_eq!(store.get("other").await.unwrap(), None);
        assert_eq!(store.list("absent/").await.unwrap().len(), 0);
        assert!(store.put("../outside", "x".into()).await.is_err());
    });
}
