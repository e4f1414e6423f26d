//! A series of runs, each held against the model.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::job::{Job, LEASE, Targets, World};
use super::model::{Delivery, Model, Totals, Vendor};
use super::report::Report;
use super::watch::{Ending, Watch};
use super::{RUNS_PER_SERIES, photos};
use crate::support::{Bed, DEADLINE, Engine, Outcome, Proxy, Runner, Shop, assert_same, products, together};

fn shop<'a>(bed: &'a Bed, model: &Model, photo_host: &str) -> Shop<'a> {
    let on_missing = if model.keeps_vanished { "keep" } else { "delete" };
    let guards = "guards: { max_deleted: 100%, max_nulled: 100%, max_rejected: 30% }";
    let (shop, rollups) = (Shop::new(bed), Shop::ROLLUPS);
    shop.respec(|spec| format!("{}{rollups}on_missing: {on_missing}\n{guards}", photos::add_column(&spec, photo_host)));
    shop
}

/// Lists the phases and the fault points of two undisturbed runs.
pub fn rehearse(bed: &Bed) -> Targets {
    let (photo_host, trace) = (photos::host(), bed.write("trace", ""));
    let shop = shop(bed, &Model::default(), &format!("http://{}/", photo_host.address));
    for day in 0..2 {
        let records = [products(0..100, day), vec![format!("mug,Mug,{day},")]].concat();
        let run = shop.deliver(&records).env("FEEDMILL_FAULT_TRACE", trace.display());
        together(&run.tasks(&day.to_string(), 2));
    }
    let points: BTreeSet<_> = std::fs::read_to_string(trace).unwrap().lines().map(String::from).collect();
    let phases = bed.db.rows("SELECT DISTINCT kind FROM feedmill.units ORDER BY 1");
    Targets { phases, points: points.into_iter().collect() }
}

struct Series<'a> {
    shop: Shop<'a>,
    rng: Rng,
    vendor: Vendor,
    model: Model,
    /// Reaches every server through its proxy.
    runner: Runner,
    vendor_url: String,
    runs: u64,
}

pub fn run(bed: &Bed, seed: u64, targets: &Targets, report: &Mutex<Report>) {
    let mut rng = Rng::with_seed(seed);
    let model = Model::new(rng.u8(..4) == 0);
    let photo_host = photos::host();
    let to_photos = Proxy::to(&format!("http://{}/", photo_host.address));
    let shop = shop(bed, &model, &to_photos.url);
    let mut runner = shop.run().env("CHUNK_RECORDS", 6).env("LEASE_SECONDS", LEASE.as_secs_f32());
    let mut proxies = vec![Proxy::to(&shop.web.url("")), to_photos];
    let database = (bed.db.engine != Engine::Sqlite).then_some(("DATABASE_URL", &bed.db.url));
    for (variable, url) in
        database.into_iter().chain(bed.search.iter().map(|search| ("ELASTICSEARCH_URL", &search.url)))
    {
        let proxy = Proxy::to(url);
        runner = runner.env(variable, &proxy.url);
        proxies.push(proxy);
    }
    if rng.u8(..4) == 0 {
        runner = runner.env("SPOOL_URL", bed.folder().display());
    }

    let vendor_url = proxies[0].url.clone();
    let mut series = Series { shop, rng, vendor: Vendor::default(), model, runner, vendor_url, runs: 0 };
    while series.runs < RUNS_PER_SERIES {
        series.round(&World { targets, report, watch: &Watch::default(), proxies: &proxies });
    }
    // One calm run clears away what the last one's faults left, and finds the manifest right.
    let rows = series.model.rows();
    let calm = series.shop.deliver(&rows).succeeds();
    assert_eq!(calm.totals(), format!("{} unchanged", rows.len()));
    series.shop.assert_holds(&rows);
    series.shop.assert_rolled_up();
    bed.assert_tidy();
}

/// One way in which a round may go.
struct History {
    /// What the tables hold, from the round's start to its end.
    states: Vec<Model>,
    totals: Totals,
}

impl History {
    fn then(&self, delivery: &Delivery) -> Self {
        let (next, totals) = self.end().after(delivery);
        Self { states: [&self.states[..], &[next]].concat(), totals }
    }

    fn end(&self) -> &Model {
        self.states.last().unwrap()
    }

    fn explains(&self, outcome: &Outcome) -> bool {
        self.totals.iter().all(|(name, count)| outcome.count(name) == *count)
    }

    /// Whether a reader could have seen these states in this order.
    fn passes_through(&self, seen: &[Vec<String>]) -> bool {
        let mut states = self.states.iter().map(Model::rows);
        seen.iter().all(|seen| states.any(|state| state == *seen))
    }
}

impl Series<'_> {
    /// A run to its end, at times after one that is abandoned and so may or may not be published.
    fn round(&mut self, world: &World<'_>) {
        let mut histories = vec![History { states: vec![self.model.clone()], totals: Totals::new() }];
        let (bed, deadline) = (self.shop.bed, Instant::now() + DEADLINE);
        let (seen, looks) = std::thread::scope(|scope| {
            let (reader, ending) = (scope.spawn(|| world.watch.keep(bed)), Ending(world.watch));
            let abandoned = (self.rng.u8(..5) == 0).then(|| {
                let (mut job, delivery) = self.job(world, &[]);
                let phase = self.rng.choice(&world.targets.phases).unwrap();
                while ![phase, "end"].contains(&job.phase().as_str()) {
                    job.step().into_iter().for_each(|outcome| drop(outcome.fails(exit_code(&delivery), "")));
                    pause(deadline);
                }
                job.delete();
                histories.push(histories[0].then(&delivery));
                *world.report.lock().unwrap().runs.entry("abandoned").or_default() += 1;
                (job, delivery)
            });
            self.see_through(world, abandoned, &mut histories, deadline);
            drop(ending);
            reader.join().unwrap()
        });
        world.report.lock().unwrap().snapshots += looks;
        let history = histories.iter().find(|history| history.passes_through(&seen));
        self.model = history.unwrap_or_else(|| panic!("a reader saw what no delivery held: {seen:?}")).end().clone();
    }

    /// Keeps only the histories that fit what the run's tasks report and store.
    fn see_through(
        &mut self,
        world: &World<'_>,
        mut abandoned: Option<(Job<'_>, Delivery)>,
        histories: &mut Vec<History>,
        deadline: Instant,
    ) {
        let flags =
            [&["--full"][..], &["--reindex"], &["--no-search"]].get(self.rng.usize(..10)).copied().unwrap_or_default();
        let (mut job, delivery) = self.job(world, flags);
        *histories = histories.iter().map(|history| history.then(&delivery)).collect();
        let is_indexed = flags != ["--no-search"];
        let (mut has_ended, mut is_checked) = (false, false);
        while !job.is_over() || abandoned.as_ref().is_some_and(|(job, _)| !job.is_over()) {
            for outcome in job.step() {
                let outcome = outcome.fails(exit_code(&delivery), "");
                histories.retain(|history| history.explains(&outcome));
                assert!(!histories.is_empty(), "the totals are wrong\n{outcome}");
                has_ended = true;
            }
            // The first exit vouches for everything. On SQLite, a frozen task can hold up even a reader.
            let is_blocked = self.shop.bed.db.engine == Engine::Sqlite
                && (job.has_frozen_task() || abandoned.as_ref().is_some_and(|(job, _)| job.has_frozen_task()));
            if has_ended && !is_checked && !is_blocked {
                self.check(histories, &delivery, is_indexed);
                is_checked = true;
            }
            if let Some((job, delivery)) = &mut abandoned {
                if has_ended {
                    job.thaw();
                }
                for outcome in job.step().into_iter().filter(|outcome| outcome.code != Some(69)) {
                    outcome.fails(exit_code(delivery), "");
                }
            }
            pause(deadline);
        }
        // Tasks that woke up or started late must not have changed anything.
        self.check(histories, &delivery, is_indexed);
        let end = if delivery.is_bad() { "refused" } else { "published" };
        *world.report.lock().unwrap().runs.entry(end).or_default() += 1;
    }

    fn check(&self, histories: &mut Vec<History>, delivery: &Delivery, is_indexed: bool) {
        let stored = self.shop.stored();
        let closest = histories.iter().map(|history| history.end().rows()).max_by_key(|rows| *rows == stored);
        assert_same("the tables", &stored, &closest.unwrap());
        histories.retain(|history| history.end().rows() == stored);
        // A refused run leaves the rollups and the index to the next one.
        if delivery.is_bad() {
            return;
        }
        photos::check(&mut self.shop.bed.db.session(), self.shop.bed.folder()).unwrap();
        self.shop.assert_rolled_up();
        if is_indexed {
            assert_same("the index", &self.shop.indexed(), &stored);
        }
    }

    fn job<'w>(&mut self, world: &'w World<'w>, flags: &[&str]) -> (Job<'w>, Delivery) {
        self.runs += 1;
        let (id, delivery) = (format!("run-{}", self.runs), self.vendor.deliver(&mut self.rng));
        self.shop.web.put(&id, &delivery.file);
        let runner = self.runner.clone().env("FEED", format!("{}{id}", self.vendor_url)).args(flags);
        (Job::new(world, self.rng.fork(), &id, &runner), delivery)
    }
}

fn exit_code(delivery: &Delivery) -> i32 {
    if delivery.is_bad() { 65 } else { 0 }
}

fn pause(deadline: Instant) {
    assert!(Instant::now() < deadline, "the run hangs");
    std::thread::sleep(Duration::from_millis(2));
}
