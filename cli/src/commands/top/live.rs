//! The running system as the browser's source.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use perfcore_core::format::{AttrFlags, Metadata, Record};
use perfcore_core::profile::{Detail, Sites};
use perfcore_core::read::Throttling;
use perfcore_core::report::unnamed_modules;
use perfcore_core::{Endian, Faults, Heap, escape::Text};
use perfcore_linux::locate;
use perfcore_linux::measure::record::ROUND_INTERVAL;
use perfcore_linux::measure::{Notes, Sampler, Scope, Target, wait_readable};

use super::collector::Collector;
use super::history::History;
use super::world::World;
use crate::describe::header;
use crate::failure::Result;
use crate::output::percent;
use crate::ui::{Change, Data, Source};

/// What the flags ask for, besides the samples.
pub struct Plan {
    pub target: Target,
    pub files: locate::Options,
    pub delay: Duration,
    /// Whether each refresh shows only the samples since the last.
    pub forgets: bool,
}

pub struct Live {
    pub has_ended: bool,
    pub next_refresh: Instant,
    plan: Plan,
    heap: Heap,
    collector: Collector,
    metadata: Metadata,
    world: World,
    history: History,
    lost: u64,
    throttling: Throttling,
    /// The sum of the pauses, once there is one.
    pauses: Faults,
    /// Whether records were lost since `/proc` was read.
    has_gap: bool,
    last_refresh: Instant,
    samples_a_second: f64,
    kernel_percent: f64,
    pub notes: Vec<String>,
    unnamed: Vec<String>,
}

fn survey(metadata: &Metadata, plan: &Plan, history: &mut History) -> Result<World> {
    let mut world = World::new(metadata, &plan.target.scope, &plan.files)?;
    world.describe(metadata, history).map(|()| world)
}

impl Live {
    pub fn start(
        plan: Plan,
        (sampler, metadata): (Sampler, Metadata),
        mut history: History,
        mut notes: Notes,
    ) -> Result<Self> {
        let heap = Heap::global();
        // Before `/proc` is read, so that no change is missed.
        let collector = Collector::start(sampler)?;
        let started = Instant::now();
        let world = survey(&metadata, &plan, &mut history)?;
        let mut flags = metadata.events().iter().map(|event| event.attr().flags);
        let has_kernel = flags.any(|flags| !flags.has(AttrFlags::EXCLUDE_KERNEL));
        let mut notes = notes.take_new().to_vec();
        notes.extend(world.kernel.warning().filter(|_| has_kernel));
        Ok(Live {
            world,
            has_ended: false,
            next_refresh: Instant::now() + plan.delay,
            plan,
            throttling: Throttling::new(&heap),
            pauses: Faults::default(),
            heap,
            collector,
            metadata,
            has_gap: false,
            history,
            lost: 0,
            last_refresh: started,
            samples_a_second: 0.0,
            kernel_percent: 0.0,
            notes,
            unnamed: Vec::new(),
        })
    }

    /// Takes in the records of a short wait, and refreshes the profile if that is due.
    pub fn step(&mut self, keyboard: Option<BorrowedFd<'_>>) -> Result<Change> {
        let is_still = self.has_ended || self.history.is_frozen;
        let left = self.next_refresh.saturating_duration_since(Instant::now());
        wait_readable(
            keyboard.as_slice(),
            if is_still { ROUND_INTERVAL } else { left.min(ROUND_INTERVAL) },
        );
        if !is_still && self.plan.target.has_ended() {
            self.has_ended = true;
            self.collector.stop();
        }
        let batch = self.collector.take();
        self.lost += batch.lost;
        for note in &batch.notes {
            if !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
        self.has_gap |= batch.lost != 0;
        let records = Record::all(&batch.bytes, Endian::NATIVE);
        records
            .filter_map(|record| self.throttling.take(&record))
            .for_each(|pause| self.pauses.note(pause));
        self.world.take(&self.metadata, &batch.bytes, &mut self.history)?;
        let is_due = !is_still && (self.has_ended || Instant::now() >= self.next_refresh);
        if is_due { self.refresh() } else { Ok(Change::Nothing) }
    }

    pub fn throttle_warning(&self) -> Option<String> {
        self.pauses.iter().next().map(ToString::to_string)
    }

    fn refresh(&mut self) -> Result<Change> {
        if self.world.is_overgrown() && !self.has_ended {
            self.history.clear()?;
            self.world = survey(&self.metadata, &self.plan, &mut self.history)?;
            self.last_refresh = Instant::now();
            self.next_refresh = self.last_refresh + self.plan.delay.min(2 * ROUND_INTERVAL);
            return Ok(Change::Everything);
        }
        self.world.check_kernel(&self.metadata)?;
        if std::mem::take(&mut self.has_gap) {
            self.world.read_processes(&self.metadata, &self.plan.target.scope)?;
        }
        let counts = self.history.refresh(self.plan.forgets)?;
        let elapsed = std::mem::replace(&mut self.last_refresh, Instant::now()).elapsed();
        self.samples_a_second = counts.all as f64 / elapsed.as_secs_f64();
        self.kernel_percent = percent(counts.in_kernel, counts.all);
        self.next_refresh = self.last_refresh + self.plan.delay;
        self.find_unnamed()?;
        Ok(Change::Profile)
    }

    fn find_unnamed(&mut self) -> Result<()> {
        const MOST_LINES: usize = 8;
        let Data { heap, profile, mut namer, .. } = self.data();
        let (mut sites, mut total) = (Sites::new(heap, Detail::default()), 0);
        for (bucket, weight) in profile.buckets() {
            sites.load(profile, &mut namer, profile.split(bucket.path).0)?;
            total += weight.samples;
        }
        let unnamed = unnamed_modules(heap, profile, &sites, &namer)?;
        let major = unnamed.iter().filter(|module| percent(module.samples, total) >= 1.0);
        let lines = major.take(MOST_LINES).map(|module| {
            format!(
                "no names in {}: {}",
                Text(namer.machine.modules().path(module.module)),
                module.reason
            )
        });
        self.unnamed = lines.collect();
        Ok(())
    }

    /// Such as `4000Hz cpu-clock`.
    fn events(&self) -> String {
        let (events, attr) = (self.metadata.events(), self.metadata.events()[0].attr());
        let unit = if attr.flags.has(AttrFlags::FREQ) { "Hz" } else { "" };
        format!("{}{unit} {}", attr.period_or_frequency, header::names(events, "/"))
    }

    fn target(&self) -> String {
        let list = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
        match (&self.plan.target.scope, &self.plan.target.cpus) {
            (Scope::Processes(pids), _) => format!("target_pid: {}", list(pids)),
            (Scope::Threads(tids), _) => format!("target_tid: {}", list(tids)),
            (_, Some(cpus)) => format!("all, CPU: {}", list(cpus)),
            _ => "all".into(),
        }
    }

    /// The line above a plain table.
    pub fn heading(&self) -> String {
        let (rate, kernel, lost) = (self.samples_a_second, self.kernel_percent, self.lost);
        let (events, target) = (self.events(), self.target());
        format!(
            "   PerfTop:{rate:8.0} irqs/sec  kernel:{kernel:4.1}%  lost: {lost} [{events}],  ({target})"
        )
    }
}

impl Source for Live {
    fn data(&mut self) -> Data<'_> {
        let namer = self.world.resolver.namer(&mut self.world.locator);
        Data { heap: &self.heap, metadata: &self.metadata, profile: &self.history.shown, namer }
    }

    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<Change> {
        self.step(Some(keyboard))
    }

    fn header(&self) -> String {
        let seconds = self.plan.delay.as_secs_f64();
        format!("Events: {}\nTarget: {}\nRefresh: every {seconds} s", self.events(), self.target())
    }

    fn warnings(&self) -> Vec<String> {
        let lost = (self.lost != 0).then(|| {
            format!(
                "{} records were lost; give the rings more room with -m, or sample less often",
                self.lost
            )
        });
        self.notes
            .iter()
            .chain(&self.unnamed)
            .cloned()
            .chain(lost)
            .chain(self.throttle_warning())
            .collect()
    }

    fn status(&self) -> Option<String> {
        let state = match (self.has_ended, self.history.is_frozen, self.plan.forgets) {
            (true, ..) => "  The target has ended.",
            (_, true, _) => "  Frozen; f goes on.",
            (.., true) => "  [z]",
            _ => "",
        };
        let (rate, kernel, lost) = (self.samples_a_second, self.kernel_percent, self.lost);
        let throttled = self.pauses.iter().next().map(|all| format!("  throttled: {}", all.count));
        let throttled = throttled.unwrap_or_default();
        Some(format!("{rate:.0} samples/s  kernel: {kernel:.1}%  lost: {lost}{throttled}{state}"))
    }

    fn press(&mut self, letter: char) {
        match letter {
            'z' => self.plan.forgets ^= true,
            _ => {
                self.history.is_frozen ^= true;
                self.last_refresh = Instant::now();
                self.next_refresh = self.last_refresh + self.plan.delay;
            }
        }
    }
}
