//! `s3://`, against a real server on loopback. Explicit keys keep the client from looking for any.

use std::io::Read;
use std::net::{Shutdown, TcpStream};

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use super::*;
use crate::support::{Bed, Engine, Listener, Runner, server_url};

/// A folder of the test's own in the server's bucket.
struct Bucket {
    server: url::Url,
    client: AmazonS3,
    folder: String,
    bed: Bed,
}

impl Bucket {
    fn new(source: &str) -> Self {
        let server = url::Url::parse(&server_url("S3")).unwrap();
        let client = AmazonS3Builder::new()
            .with_endpoint(server.origin().ascii_serialization())
            .with_allow_http(true)
            .with_bucket_name(&server.path()[1..])
            .with_access_key_id(server.username())
            .with_secret_access_key(server.password().unwrap())
            .build();
        let bed = Bed::new(Engine::Sqlite);
        bed.write("feed.yaml", format!("name: t\ntable: t\nkey: [id]\nsource: {{ {source} }}\n{ITEMS}"));
        Self { server, client: client.unwrap(), folder: feedmill::config::random_token(), bed }
    }

    fn url(&self) -> String {
        format!("s3:/{}/{}", self.server.path(), self.folder)
    }

    fn put(&self, name: &str, content: impl Into<Vec<u8>>) {
        RUNTIME.block_on(self.client.put(&format!("{}/{name}", self.folder).into(), content.into().into())).unwrap();
    }

    fn list(&self, folder: &str) -> Vec<object_store::ObjectMeta> {
        RUNTIME.block_on(self.client.list(Some(&format!("{}/{folder}", self.folder).into())).try_collect()).unwrap()
    }

    fn command(&self, name: &str) -> Runner {
        (self.bed.command(&[name, "feed.yaml"]).env("BUCKET", self.url()))
            .env("AWS_ENDPOINT", self.server.origin().ascii_serialization())
            .env("AWS_ACCESS_KEY_ID", self.server.username())
            .env("AWS_SECRET_ACCESS_KEY", self.server.password().unwrap())
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        for object in self.list("") {
            let _ = RUNTIME.block_on(self.client.delete(&object.location));
        }
    }
}

#[test]
#[ignore = "needs S3"]
fn s3_globs_choose_objects_and_failures_name_their_cause() {
    let bucket = Bucket::new("url: '${BUCKET}/in/part-*.csv.gz'");
    bucket.command("preview").fails(65, "no file matches");
    for name in ["part-2 é", "part-1", "part-old/3", "other"] {
        bucket.put(&format!("in/{name}.csv.gz"), gzip(items(1, name)));
    }
    let printed = bucket.command("preview").succeeds().stdout;
    let names: Vec<_> =
        printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["name"].take()).collect();
    assert_eq!(names, ["part-1 1", "part-2 é 1"]);

    let one = |name| bucket.command("preview").args(&["--source", &format!("{}/in/{name}", bucket.url())]);
    assert!(one("other.csv.gz").succeeds().stdout.contains("other 1"));
    one("absent.csv").fails(65, "no file matches");
    for runner in [bucket.command("preview"), one("other.csv.gz")] {
        assert!(!runner.env("AWS_SECRET_ACCESS_KEY", "s3cret").fails(78, "credentials").stderr.contains("s3cret"));
    }
}

#[test]
#[ignore = "needs S3"]
fn s3_downloads_resume() {
    let bucket = Bucket::new("url: '${BUCKET}/f.csv'");
    bucket.put("f.csv", items(20_000, "Cup"));
    let address = bucket.server.socket_addrs(|| None).unwrap()[0];
    let cutter = Listener::new(move |mut client| {
        let mut server = TcpStream::connect(address)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both)));
        std::io::copy(&mut Read::by_ref(&mut server).take(20_000), &mut client)?;
        client.shutdown(Shutdown::Both)
    });
    let cut = bucket.command("preview").env("AWS_ENDPOINT", format!("http://{}", cutter.address)).succeeds();
    assert!(cut.stdout == bucket.command("preview").succeeds().stdout);
}

#[test]
#[ignore = "needs S3"]
fn s3_serves_as_source_spool_and_archive() {
    let bucket = Bucket::new("url: '${BUCKET}/in/*.csv', archive: '${BUCKET}/kept'");
    // Over 10 MiB, so that the archive takes it in parts.
    let large = items(400, &"x".repeat(30_000));
    bucket.put("in/1.csv", large.clone());
    bucket.put("in/2.csv", "id,name,price\nlast,Mug,6\n");
    let run = bucket.command("run").env("SPOOL_URL", format!("{}/spool", bucket.url())).env("CHUNK_RECORDS", 16);

    // The second task shows up and dies, so the reader spools its share and later loads that too.
    let tasks = run.tasks("one", 2);
    tasks[1].crashes_at("register.after_commit");
    tasks[0].crashes_at("spool.after_put");
    assert!(!bucket.list("spool").is_empty());
    assert_eq!(tasks[0].succeeds().totals(), "401 inserted");
    assert_eq!(bucket.list("spool").len(), 0);
    assert_eq!(bucket.list("kept/t/one")[0].size, large.len() as u64);

    assert!(run.succeeds().stderr.contains("not downloaded"));
    bucket.put("in/2.csv", "id,name,price\nlast,Mug,7\n");
    assert_eq!(run.succeeds().count("updated"), 1);
    let replay = run.args(&["--source", &format!("{}/kept/t/one/*", bucket.url())]).succeeds();
    assert_eq!((replay.count("read"), replay.count("updated")), (401, 1));
}
