//! The cases. All but those of `targets` run on PostgreSQL.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use crate::feed::{self, CHILDREN, COLUMNS};
use crate::floors::{self, Route};
use crate::rig::{Rig, Timing, report, seconds, server_url};
use crate::web;

const CSV: &str = "url: feed.csv";

const EXPRESSIONS: &str = r#"  label: { expr: 'brand + " " + row.title', clean: [upper] }
  is_cheap: { type: boolean, expr: 'row.price < 20.0 && row.available' }
  shelf: { expr: 'row.stock > 100 ? "plenty" : row.stock > 0 ? "few" : "none"' }
filter: category != "hidden" && title.size() > 2
"#;

const HEAVY_COLUMNS: &str = r#"  text: { from: description, clean: [strip_html, nfkc, lower, squish] }
  keywords: { type: json, expr: 'row.text.split(" ").filter(word, word.size() > 8)' }
  names_brand: { type: boolean, expr: 'row.text.split(" ").exists(word, word == brand)' }
"#;

const APP_TABLES: &str = "
    CREATE TABLE products (id bigserial PRIMARY KEY, sku varchar(64) NOT NULL UNIQUE, title varchar(255) NOT NULL,
        description text, brand varchar(255), category varchar(255), price numeric(10,2), stock bigint,
        available boolean, listed_at timestamptz, link text);
    CREATE INDEX ON products (brand);
    CREATE TABLE product_tags (id bigserial PRIMARY KEY, sku varchar(64) NOT NULL REFERENCES products (sku),
        position bigint NOT NULL, tag varchar(255), UNIQUE (sku, position));
    CREATE TABLE product_images (id bigserial PRIMARY KEY, sku varchar(64) NOT NULL REFERENCES products (sku),
        position bigint NOT NULL, url text, UNIQUE (sku, position))";

fn plain() -> String {
    format!("{COLUMNS}{CHILDREN}")
}

/// Loads the current spec into an empty database, and gives that.
fn first_load(rig: &Rig, server: &str) -> (String, Timing) {
    let database = rig.database(server);
    let timing = rig.run(&database);
    (database, timing)
}

/// A delivery that comes again unchanged is all reading, so it is set beside the bare parser.
pub fn sources(rig: &Rig) {
    rig.spec(CSV, &plain());
    let (database, _) = first_load(rig, "POSTGRES");
    let file = rig.path("feed.csv");
    let from_web = |url: &str| {
        seconds(|| {
            floors::parse(
                "csv",
                reqwest::blocking::Client::builder().timeout(None).build().unwrap().get(url).send().unwrap(),
            )
        })
    };

    let served = file.clone();
    let url = web::serve(move |stream| {
        stream.write_all(web::head(served.metadata()?.len()).as_bytes())?;
        std::io::copy(&mut File::open(&served)?, stream).map(drop)
    });
    rig.spec(&format!("url: '{url}/feed.csv'"), &plain());
    report("Again: CSV over HTTP", rig.run(&database), from_web(&url));

    let s3 = url::Url::parse(&server_url("S3")).unwrap();
    let (endpoint, user, password) = (s3.origin().ascii_serialization(), s3.username(), s3.password().unwrap());
    let object = format!("{endpoint}{}/feed.csv", s3.path());
    let curl = || {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            "-u",
            &format!("{user}:{password}"),
            &object,
        ]);
        curl
    };
    rig.time(curl().arg("-T").arg(&file));
    rig.spec(&format!("url: 's3:/{}/feed.csv'", s3.path()), &plain());
    let variables = [("AWS_ENDPOINT", &*endpoint), ("AWS_ACCESS_KEY_ID", user), ("AWS_SECRET_ACCESS_KEY", password)];
    let timing = rig.time(rig.feedmill(&database, "run feed.yaml").envs(variables));
    let floor = seconds(|| {
        let mut download = curl().stdout(std::process::Stdio::piped()).spawn().unwrap();
        floors::parse("csv", download.stdout.take().unwrap());
        download.wait().unwrap();
    });
    report("Again: CSV from S3", timing, floor);

    for format in ["csv", "csv.gz", "csv.zst", "csv.zip", "tsv", "jsonl", "json", "xml"] {
        let name = format!("other.{format}");
        rig.write(&name, rig.delivery(|_| 0));
        rig.spec(&format!("url: {name}{}", if format == "xml" { ", records: item" } else { "" }), &plain());
        rig.run(&database);
        report(&format!("Again: {format}"), rig.run(&database), floors::parse_file(rig, &name));
        fs::remove_file(rig.path(&name)).unwrap();
    }
}

/// A first load is set beside a bulk load of ready rows, and a repeat beside the first load.
pub fn targets(rig: &Rig) {
    rig.write("next.csv", rig.delivery(|number| u64::from(number % 100 == 0)));
    let cases = [
        ("PostgreSQL", "POSTGRES", Route::KeysAfter),
        ("an app's tables", "POSTGRES", Route::Direct),
        ("MySQL", "MYSQL", Route::Staged),
        ("SQLite", "SQLITE", Route::Direct),
    ];
    for (name, server, route) in cases {
        let (database, is_app) = (rig.database(server), name.contains("app"));
        if is_app {
            rig.execute(&database, APP_TABLES);
        }
        rig.spec(CSV, &format!("{}create: {}\n", plain(), !is_app));
        let first = rig.run(&database);
        let repeat = rig.time(&mut rig.feedmill(&database, "run feed.yaml --source next.csv"));
        report(&format!("First: {name}"), first, floors::load(rig, &database, route));
        if server == "MYSQL" {
            report("The same, beside `LOAD DATA`", first, floors::load_data(rig, &database));
        }
        report("Then 1% changed", repeat, first.seconds);
        rig.database(server);
    }

    let fields: Vec<String> =
        (0..200).map(|column| if column == 0 { "sku".into() } else { format!("c{column}") }).collect();
    let wide = |number: u64| {
        (0..200).map(|column| (if column == 0 { number } else { number * column % 9973 }).to_string()).collect()
    };
    feed::write(&rig.path("next.csv"), &fields, (0..rig.records).map(wide));
    let column =
        |(index, name)| format!("  {name}: {{ type: {} }}\n", ["text", "integer", "text", "decimal"][index % 4]);
    rig.spec(
        "url: next.csv",
        &format!("key: [sku]\ncolumns:\n{}", fields.iter().enumerate().map(column).collect::<String>()),
    );
    let (database, first) = first_load(rig, "POSTGRES");
    report("First: 200 columns", first, floors::load(rig, &database, Route::KeysAfter));

    let tags = (0..100).map(|tag| format!("tag{tag}")).collect::<Vec<_>>().join("|");
    let tagged = |record: feed::Record| [&record[..10], &[tags.clone(), String::new()]].concat();
    rig.write("next.csv", rig.delivery(|_| 0).step_by(10).map(tagged));
    rig.spec("url: next.csv", &plain());
    let (database, first) = first_load(rig, "POSTGRES");
    report("First: 100 children, a tenth of the records", first, floors::load(rig, &database, Route::KeysAfter));
}

/// Each is set beside the plain first load.
pub fn features(rig: &Rig) {
    rig.spec(CSV, &plain());
    let (database, Timing { seconds: floor, .. }) = first_load(rig, "POSTGRES");
    let mut order: Vec<u64> = (0..rig.records).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    rig.write("next.csv", order.into_iter().map(|number| rig.catalog.record(number, u64::from(number % 100 == 0))));
    rig.spec("url: next.csv", &plain());
    report("Shuffled, 1% changed", rig.run(&database), floor);
    rig.write("next.csv", rig.delivery(|_| 2));
    let changed = rig.run(&database);
    report("Every record changed", changed, floor);
    report(
        "The same, beside one `UPDATE` from ready rows",
        changed,
        floors::update(rig, &first_load(rig, "POSTGRES").0),
    );

    rig.spec(CSV, &format!("{COLUMNS}{EXPRESSIONS}{CHILDREN}"));
    report("First: CEL", first_load(rig, "POSTGRES").1, floor);
    let lookup = "brand_id: { from: brand, lookup: { table: brands, by: name, missing: create } }";
    rig.spec(CSV, &plain().replace("brand: {}", lookup));
    report("First: `lookup`", first_load(rig, "POSTGRES").1, floor);

    // One row for each image, as Shopify exports them.
    let rows = |record: feed::Record| {
        let blank: Vec<String> =
            (0..11).map(|field| if field == 0 { record[0].clone() } else { String::new() }).collect();
        let row =
            |(index, image): (usize, &str)| [if index == 0 { &record[..11] } else { &blank }, &[image.into()]].concat();
        record[11].split('|').enumerate().map(row).collect::<Vec<_>>()
    };
    rig.write("next.csv", rig.delivery(|_| 0).flat_map(rows));
    let grouped = plain().replace(
        "{ from: images, split: '|' }, columns: { url: { from: . }",
        "{ rows: true }, columns: { url: { from: images }",
    );
    rig.spec("url: next.csv, group_by: id", &grouped);
    report("First: `group_by`", first_load(rig, "POSTGRES").1, floor);
}

/// Each is set beside the plain first load.
pub fn commands(rig: &Rig) {
    rig.spec(CSV, &plain());
    let (database, Timing { seconds: floor, .. }) = first_load(rig, "POSTGRES");
    rig.write("next.csv", rig.delivery(|_| 2));
    for (name, arguments) in [
        ("`preview`", "preview feed.yaml"),
        ("`init`", "init feed.csv"),
        ("`verify`", "verify feed.yaml"),
        ("`--dry-run`, every record changed", "run feed.yaml --dry-run --source next.csv"),
    ] {
        report(name, rig.time(&mut rig.feedmill(&database, arguments)), floor);
    }
}

/// Each is set beside the first load with search, which `docs/performance.md` sets beside other tools.
pub fn search(rig: &Rig) {
    rig.spec(CSV, &format!("{}search: {{ index: bench{} }}\n", plain(), rig.records));
    rig.write("next.csv", rig.delivery(|number| u64::from(number % 100 == 0)));
    for (name, server, url) in
        [("OpenSearch", "POSTGRES", server_url("SEARCH")), ("SQLite's FTS5", "SQLITE", String::new())]
    {
        let database = rig.database(server);
        let time = |arguments| rig.time(rig.feedmill(&database, arguments).env("ELASTICSEARCH_URL", &url));
        let first = time("run feed.yaml");
        report(&format!("First: with {name}"), first, first.seconds);
        report("Then `verify`", time("verify feed.yaml"), first.seconds);
        report("Then 1% changed", time("run feed.yaml --source next.csv"), first.seconds);
        report("Then `--reindex`", time("run feed.yaml --source next.csv --reindex"), first.seconds);
        rig.database(server);
    }
}

/// Files of 50 kB from a host that answers after 200 ms, beside `curl --parallel` at the same concurrency.
pub fn mirror(rig: &Rig) {
    let answer = [web::head(50_000).into_bytes(), vec![7; 50_000]].concat();
    let url = web::serve(move |stream| {
        std::thread::sleep(Duration::from_millis(200));
        stream.write_all(&answer)
    });
    let files = rig.records / 10;
    feed::write(
        &rig.path("next.csv"),
        &["sku", "image"],
        (0..files).map(|file| vec![file.to_string(), format!("{url}/{file}.jpg")]),
    );
    rig.spec(
        "url: next.csv",
        "key: [sku]\ncolumns: { sku: {}, image: { mirror: { to: files, allow_hosts: [127.0.0.1] } } }",
    );
    let (_, timing) = first_load(rig, "POSTGRES");
    fs::remove_dir_all(rig.path("files")).unwrap();
    let mut curl = Command::new("curl");
    curl.args(["-fsS", "--parallel", "--parallel-immediate", "--parallel-max", "256", "--create-dirs", "-o"]);
    let floor = rig.time(curl.arg(rig.path("files/#1.jpg")).arg(format!("{url}/[0-{}].jpg", files - 1))).seconds;
    fs::remove_dir_all(rig.path("files")).unwrap();
    report(&format!("`mirror`, {files} files"), timing, floor);
}

/// Four tasks beside one, each held to a quarter of a core: on a light spec, and on one heavy in CEL and cleaning.
pub fn quota(rig: &Rig) {
    let with_markup = |mut record: feed::Record| {
        record[2] = format!("<p>{}</p>", record[2].replace(", ", "</p>\n<p><b>Größe\u{3000}ＸＬ</b> &amp; "));
        record
    };
    rig.write("next.csv", rig.delivery(|_| 0).step_by(4).map(with_markup));
    let version_1 = std::path::Path::new("/sys/fs/cgroup/cpu");
    let (root, limit) =
        if version_1.exists() { (version_1, "cpu.cfs_quota_us") } else { (version_1.parent().unwrap(), "cpu.max") };
    let groups: Vec<_> =
        (0..4).map(|index| root.join(format!("feedmill-bench-{}-{index}", std::process::id()))).collect();
    for group in &groups {
        if let Err(error) = fs::create_dir(group).and_then(|()| fs::write(group.join(limit), "25000")) {
            return println!("| Tasks on a quarter of a core: not run, since {} gave: {error} |", group.display());
        }
    }
    let time = |count: usize| {
        let binary = rig.feedmill(&rig.database("POSTGRES"), "run");
        let task = |index: usize| {
            let mut task = Command::new("/bin/sh");
            task.args(["-c", "echo $$ >\"$0/cgroup.procs\" && exec \"$1\" run feed.yaml"])
                .arg(&groups[index])
                .arg(binary.get_program());
            task.env_clear()
                .envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))))
                .current_dir(rig.path(""));
            task.envs([
                ("RUN_ID", "bench".into()),
                ("TASK_COUNT", count.to_string()),
                ("TASK_INDEX", index.to_string()),
            ]);
            task
        };
        rig.time_together(&mut (0..count).map(task).collect::<Vec<_>>())
    };
    for (name, columns) in [("light", ""), ("heavy", HEAVY_COLUMNS)] {
        rig.spec("url: next.csv", &format!("{COLUMNS}{columns}{EXPRESSIONS}{CHILDREN}"));
        let (one, four) = (time(1), time(4));
        report(
            &format!("4 tasks beside 1, a quarter of a core each, a quarter of the records: {name}"),
            four,
            one.seconds,
        );
    }
    groups.iter().for_each(|group| fs::remove_dir(group).unwrap());
}
