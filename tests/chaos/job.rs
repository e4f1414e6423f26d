//! The tasks of one run under a controller that retries them, as Kubernetes does, and harms them.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::report::{Fault, Report};
use super::watch::Watch;
use crate::support::{Outcome, Process, Proxy, Runner};

pub const LEASE: Duration = Duration::from_millis(250);

/// Where faults can be aimed, as an undisturbed run showed.
pub struct Targets {
    pub phases: Vec<String>,
    pub points: Vec<String>,
}

/// What the jobs of one series share.
pub struct World<'a> {
    pub targets: &'a Targets,
    pub report: &'a Mutex<Report>,
    pub watch: &'a Watch,
    /// The networks to the vendor and to the servers.
    pub proxies: &'a [Proxy],
}

struct Pod {
    index: usize,
    process: Process,
    /// The fault point at which it is to crash or freeze.
    doom: Option<String>,
    thaws_at: Option<Instant>,
    was_harmed: bool,
}

pub struct Job<'a> {
    world: &'a World<'a>,
    id: String,
    rng: Rng,
    tasks: Vec<Runner>,
    /// When to start which task.
    waiting: Vec<(Instant, usize)>,
    pods: Vec<Pod>,
    /// The faults still to come, each in its phase.
    planned: Vec<(String, Fault)>,
    dooms_left: u8,
    is_deleted: bool,
    /// What happened, for a failure's message.
    diary: String,
    began: Instant,
}

impl<'a> Job<'a> {
    pub fn new(world: &'a World<'a>, mut rng: Rng, id: &str, runner: &Runner) -> Self {
        let (tasks, began) = (runner.tasks(id, rng.usize(1..=4)), Instant::now());
        let delay = |rng: &mut Rng| if rng.u8(..4) == 0 { LEASE.mul_f32(2.0 * rng.f32()) } else { Duration::ZERO };
        let waiting = (0..tasks.len()).map(|index| (began + delay(&mut rng), index)).collect();
        let faults = [Fault::Kill, Fault::Terminate, Fault::Freeze, Fault::Double, Fault::Cut];
        let plan = |_| (rng.choice(&world.targets.phases).unwrap().clone(), rng.choice(faults).unwrap());
        let planned: Vec<_> = (0..6).map(plan).collect();
        let diary = format!("run {id}: {} tasks, planned {planned:?}\n", tasks.len());
        let (id, pods) = (id.into(), Vec::new());
        Self { world, id, rng, tasks, waiting, pods, planned, dooms_left: 2, is_deleted: false, diary, began }
    }

    pub fn phase(&self) -> String {
        self.world.watch.moment(&self.id).phase
    }

    pub fn is_over(&self) -> bool {
        self.pods.is_empty() && self.waiting.is_empty()
    }

    /// Does what is due, and gives the outcomes of tasks that ended for good.
    pub fn step(&mut self) -> Vec<Outcome> {
        let now = Instant::now();
        for (_, index) in self.waiting.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>() {
            self.start(index);
        }
        self.inject();
        for place in 0..self.pods.len() {
            let pod = &mut self.pods[place];
            if pod.thaws_at.take_if(|at| *at <= now).is_some() {
                pod.process.signal("CONT");
            } else if pod.thaws_at.is_none() && pod.doom.is_some() && pod.process.is_frozen() {
                pod.thaws_at = Some(now + LEASE.mul_f32(2.5 * self.rng.f32()));
                let (index, doom) = (pod.index, pod.doom.clone().unwrap());
                self.count(Fault::Freeze, &format!("task {index} at {doom}"));
            }
        }
        let ended: Vec<Pod> = self.pods.extract_if(.., |pod| !pod.process.is_running()).collect();
        ended.into_iter().filter_map(|pod| self.bury(pod)).collect()
    }

    /// As when the Job is deleted while one of its nodes is cut off: that one's task wakes up later.
    pub fn delete(&mut self) {
        self.pods.truncate(self.rng.usize(..=1));
        for pod in &mut self.pods {
            pod.process.signal("STOP");
            pod.thaws_at = Some(Instant::now() + LEASE.mul_f32(8.0 * self.rng.f32()));
        }
        (self.waiting, self.planned, self.is_deleted) = (Vec::new(), Vec::new(), true);
        self.count(Fault::DeleteJob, "the job");
    }

    pub fn thaw(&mut self) {
        self.pods.iter_mut().filter(|pod| pod.thaws_at.is_some()).for_each(|pod| pod.thaws_at = Some(self.began));
    }

    pub fn has_frozen_task(&self) -> bool {
        self.pods.iter().any(|pod| pod.process.is_frozen())
    }

    fn start(&mut self, index: usize) {
        let mut doom = None;
        if self.dooms_left > 0 && self.rng.bool() {
            self.dooms_left -= 1;
            let action = ["crash", "freeze"][self.rng.usize(..2)];
            doom = Some(format!("{action}:{}", self.rng.choice(&self.world.targets.points).unwrap()));
        }
        let process = self.tasks[index].clone().env("FEEDMILL_FAULT", doom.as_deref().unwrap_or_default()).spawn();
        self.note(&format!("task {index} starts"));
        self.world.report.lock().unwrap().processes += 1;
        self.pods.push(Pod { index, process, doom, thaws_at: None, was_harmed: false });
    }

    /// Carries out one fault that is planned for the current phase, mostly on the task that is at work.
    fn inject(&mut self) {
        let moment = self.world.watch.moment(&self.id);
        let is_due = |(phase, _): &(String, Fault)| *phase == moment.phase;
        let Some(due) = self.planned.iter().position(is_due).filter(|_| self.rng.u8(..3) == 0) else { return };
        let worker = moment.worker.filter(|_| self.rng.u8(..4) > 0);
        let is_fair_game =
            |pod: &&mut Pod| !pod.was_harmed && pod.thaws_at.is_none() && worker.is_none_or(|it| it == pod.index);
        let victims = self.pods.iter_mut().filter(is_fair_game).collect::<Vec<_>>();
        let Some(pod) = self.rng.choice(victims) else { return };
        if !pod.process.is_running() {
            return;
        }
        let (index, (_, fault)) = (pod.index, self.planned.remove(due));
        pod.was_harmed = matches!(fault, Fault::Kill | Fault::Terminate);
        match fault {
            Fault::Kill => pod.process.signal("KILL"),
            Fault::Terminate => pod.process.signal("TERM"),
            Fault::Freeze => {
                pod.process.signal("STOP");
                pod.thaws_at = Some(Instant::now() + LEASE.mul_f32(2.5 * self.rng.f32()));
            }
            Fault::Double => self.start(index),
            Fault::Cut if self.world.proxies.iter().map(Proxy::cut).sum::<usize>() == 0 => return,
            Fault::Cut | Fault::DeleteJob => {}
        }
        self.count(fault, &format!("task {index}"));
    }

    fn bury(&mut self, pod: Pod) -> Option<Outcome> {
        let (index, outcome) = (pod.index, pod.process.wait());
        self.note(&format!("task {index} ends with {:?}\n{}", outcome.code, outcome.stderr));
        match (outcome.code, pod.doom) {
            (None | Some(143), _) if pod.was_harmed => {}
            (None, Some(doom)) if doom.starts_with("crash") => {
                self.count(Fault::Kill, &format!("task {index} at {doom}"))
            }
            // No fault here lasts long enough to excuse even a failure that a retry would mend.
            _ => return Some(outcome),
        }
        if !self.is_deleted {
            self.waiting.push((Instant::now() + LEASE.mul_f32(2.0 * self.rng.f32().powi(4)), index));
        }
        None
    }

    fn count(&mut self, kind: Fault, victim: &str) {
        let phase = self.phase();
        self.note(&format!("{kind:?} {victim} in {phase}"));
        *self.world.report.lock().unwrap().faults.entry((phase, kind)).or_default() += 1;
    }

    fn note(&mut self, event: &str) {
        writeln!(self.diary, "{:6.3} {}", self.began.elapsed().as_secs_f32(), event.trim_end()).unwrap();
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.diary);
        }
    }
}
