//! The running system as the browser's source.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use perfcore::live::LiveSession;
use perfcore_core::format::AttrFlags;
use perfcore_core::profile::{Filter, History, Sites, View};
use perfcore_core::session::unnamed_warnings;
use perfcore_linux::live::ROUND_INTERVAL;
use perfcore_linux::measure::{Scope, Target, wait_readable};

use crate::describe::header;
use crate::failure::Result;
use crate::measure::matching;
use crate::output::percent;
use crate::ui::{SampleSource, SourceChange};

/// What the flags ask for, besides the samples.
pub struct Plan {
    pub target: Target,
    pub delay: Duration,
    /// Whether each refresh shows only the samples since the last.
    pub forgets: bool,
}

/// Joins a [`LiveSession`] to the fading profile of its samples, and refreshes that on time.
pub struct Live {
    pub has_ended: bool,
    pub next_refresh: Instant,
    plan: Plan,
    pub session: LiveSession,
    history: History,
    /// The names of the frames of the profile that is shown.
    sites: Sites,
    last_refresh: Instant,
    samples_a_second: f64,
    kernel_percent: f64,
    unnamed: Vec<String>,
    /// What was first said of processes that match and are not sampled.
    gaps: Vec<String>,
}

impl Live {
    pub fn new(
        plan: Plan,
        session: LiveSession,
        (history, sites): (History, Sites),
        started: Instant,
    ) -> Self {
        Live {
            has_ended: false,
            next_refresh: Instant::now() + plan.delay,
            plan,
            session,
            history,
            sites,
            last_refresh: started,
            samples_a_second: 0.0,
            kernel_percent: 0.0,
            unnamed: Vec::new(),
            gaps: Vec::new(),
        }
    }

    /// Takes in the records of a short wait, and refreshes the profile if that is due.
    pub fn step(&mut self, keyboard: Option<BorrowedFd<'_>>) -> Result<SourceChange> {
        let is_still = self.has_ended || self.history.is_frozen;
        let left = self.next_refresh.saturating_duration_since(Instant::now());
        wait_readable(
            keyboard.as_slice(),
            if is_still { ROUND_INTERVAL } else { left.min(ROUND_INTERVAL) },
        );
        self.has_ended |= !is_still && self.plan.target.has_ended();
        self.session.update(self.has_ended, &mut self.history)?;
        let is_due = !is_still && (self.has_ended || Instant::now() >= self.next_refresh);
        if is_due { self.refresh() } else { Ok(SourceChange::Nothing) }
    }

    fn refresh(&mut self) -> Result<SourceChange> {
        self.sites.clear();
        if self.session.is_overgrown() && !self.has_ended {
            self.history.clear()?;
            self.session.restart()?;
            self.last_refresh = Instant::now();
            self.next_refresh = self.last_refresh + self.plan.delay.min(2 * ROUND_INTERVAL);
            return Ok(SourceChange::Everything);
        }
        self.session.recover_losses()?;
        // Each count would make another note.
        if self.gaps.is_empty() {
            self.gaps = matching::gaps(&self.plan.target.scope);
            self.gaps.iter().for_each(|gap| self.session.notes.add(gap));
        }
        let counts = self.history.refresh(self.plan.forgets)?;
        let elapsed = std::mem::replace(&mut self.last_refresh, Instant::now()).elapsed();
        self.samples_a_second = counts.all as f64 / elapsed.as_secs_f64();
        self.kernel_percent = percent(counts.in_kernel, counts.all);
        self.next_refresh = self.last_refresh + self.plan.delay;
        self.find_unnamed()?;
        Ok(SourceChange::Profile)
    }

    fn find_unnamed(&mut self) -> Result<()> {
        let all = Filter::new(self.history.shown.heap());
        let view = &mut self.view(&all)?;
        view.load_tops()?;
        let unnamed = unnamed_warnings(view)?.map(|mut warning| {
            // Advice to give it cannot help, since `top` has no such flag.
            warning.circumstances.has_symfs = true;
            warning.to_string()
        });
        self.unnamed = unnamed.collect();
        Ok(())
    }

    /// Such as `4000Hz cpu-clock`.
    fn events(&self) -> String {
        let events = self.session.metadata().events();
        let attr = events[0].attr();
        let unit = if attr.flags.has(AttrFlags::FREQ) { "Hz" } else { "" };
        format!("{}{unit} {}", attr.period_or_frequency, header::names(events, "/"))
    }

    fn target(&self) -> String {
        let list = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
        match (&self.plan.target.scope, &self.plan.target.cpus) {
            (Scope::Processes(pids), _) => format!("target_pid: {}", list(pids)),
            (Scope::Threads(tids), _) => format!("target_tid: {}", list(tids)),
            (Scope::Matching(it), _) if it.has_matched() => format!("processes {it}"),
            (Scope::Matching(it), _) => format!("no process {it} yet"),
            (_, Some(cpus)) => format!("all, CPU: {}", list(cpus)),
            _ => "all".into(),
        }
    }

    /// The line above a plain table.
    pub fn heading(&self) -> String {
        let (rate, kernel, lost) = (self.samples_a_second, self.kernel_percent, self.session.lost);
        let (events, target) = (self.events(), self.target());
        format!(
            "   PerfTop:{rate:8.0} irqs/sec  kernel:{kernel:4.1}%  lost: {lost} [{events}],  ({target})"
        )
    }
}

impl SampleSource for Live {
    fn view<'a>(&'a mut self, filter: &'a Filter) -> Result<View<'a>> {
        let (metadata, namer) = self.session.names();
        Ok(View { metadata, profile: &self.history.shown, filter, sites: &mut self.sites, namer })
    }

    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<SourceChange> {
        self.step(Some(keyboard))
    }

    fn header(&self) -> String {
        let seconds = self.plan.delay.as_secs_f64();
        format!("Events: {}\nTarget: {}\nRefresh: every {seconds} s", self.events(), self.target())
    }

    fn warnings(&self) -> Vec<String> {
        let lost = (self.session.lost != 0).then(|| {
            format!(
                "{} records were lost; give the rings more room with -m, or sample less often",
                self.session.lost
            )
        });
        let pauses = self.session.pauses().map(|pauses| pauses.to_string());
        let notes = self.session.notes.all().iter().chain(&self.unnamed);
        notes.cloned().chain(lost).chain(pauses).collect()
    }

    fn status(&self) -> Option<String> {
        let state = match (self.has_ended, self.history.is_frozen, self.plan.forgets) {
            (true, ..) => "  The target has ended.",
            (_, true, _) => "  Frozen; f goes on.",
            (.., true) => "  [z]",
            _ => "",
        };
        let (rate, kernel, lost) = (self.samples_a_second, self.kernel_percent, self.session.lost);
        let throttled = self.session.pauses().map(|all| format!("  throttled: {}", all.count));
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
