//! Sums readings into the rows that are shown, and keeps their spread over repeated runs.

use perfcore_core::counter::{Count, Metric, Quantity, Reading, Spread};
use perfcore_core::format::{Attr, AttrFlags};
use perfcore_linux::measure::event::Sum;
use perfcore_linux::measure::{CpuThread, Event, Topology};

/// What gets a row of its own, for each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    Cpu,
    All,
    Socket,
    Die,
    Core,
    Thread,
    Node,
    Cluster,
    /// The caches of this level, or with 0 each CPU's last.
    Cache(u8),
}

impl Aggregation {
    /// The highest level of a cache.
    pub const LAST_CACHE: u8 = 4;

    /// How a file stores it. The numbers below 8 are those of perf 6.1, which lacks the others.
    pub(super) fn number(self) -> u64 {
        match self {
            Self::Cpu => 0,
            Self::All => 1,
            Self::Socket => 2,
            Self::Die => 3,
            Self::Core => 4,
            Self::Thread => 5,
            Self::Node => 7,
            Self::Cluster => 16,
            Self::Cache(level) => 32 + u64::from(level),
        }
    }

    /// Whether [`assign_domains`](super::assign_domains) must place the sites first.
    pub fn needs_domains(self) -> bool {
        matches!(self, Self::Node | Self::Cluster | Self::Cache(_))
    }
}

/// A thread or CPU that has counters.
#[derive(Clone, Debug, Default)]
pub struct CounterSite {
    pub cpu: Option<u32>,
    pub topology: Topology,
    /// The level and the ID of its cache, or 0 and the ID of its cluster or node.
    pub domain: (u32, u32),
    pub tid: Option<u32>,
    pub thread_name: Vec<u8>,
}

/// The readings of every event at every site, at one time.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By event, then by site. `None` where there is no counter.
    pub readings: Vec<Vec<Option<Reading>>>,
    /// Nanoseconds since the start.
    pub time: u64,
}

/// Sites that are summed.
#[derive(Debug)]
pub struct SiteGroup {
    key: (Topology, Option<u32>),
    pub aggregation: Aggregation,
    pub first: CounterSite,
    pub sites: Vec<usize>,
}

/// An event, or the sum of one event's parts on several PMUs.
#[derive(Debug)]
struct Series {
    event: Event,
    sum: Sum,
}

/// One series in one group, over all runs.
#[derive(Clone, Copy, Debug, Default)]
struct CountCell {
    has_counter: bool,
    lacks_part: bool,
    value: Spread,
    enabled: Spread,
    running: Spread,
}

/// One line of the result.
#[derive(Debug)]
pub struct CountRow<'a> {
    pub event: &'a Event,
    pub group: &'a SiteGroup,
    /// In the event's unit, or the words that stand for a missing value.
    pub value: Result<f64, &'static str>,
    pub error_percent: f64,
    pub running_time: u64,
    pub running_percent: f64,
    pub metric: Option<Metric>,
}

/// A cell for each event and group of sites. Takes [`Snapshot`]s, and gives the rows to show.
#[derive(Debug)]
pub struct CountTable {
    pub aggregation: Aggregation,
    scale: bool,
    series: Vec<Series>,
    groups: Vec<SiteGroup>,
    /// By series, then by group.
    cells: Vec<CountCell>,
    /// In nanoseconds.
    pub elapsed: Spread,
}

fn series_of(events: &[Event]) -> Vec<Series> {
    let mut series = Vec::new();
    for (index, event) in events.iter().enumerate() {
        series.push(Series { event: event.clone(), sum: Sum::of(events, index, false) });
        let sum = Sum::of(events, index, true);
        if let Some(whole) = event.whole.as_ref().filter(|_| sum.parts().all(|part| part <= index))
        {
            let mut event = event.clone();
            (event.name, event.whole) = (whole.name.clone(), None);
            series.push(Series { event, sum });
        }
    }
    series
}

fn groups_of(sites: &[CounterSite], aggregation: Aggregation) -> Vec<SiteGroup> {
    let key = |site: &CounterSite| match aggregation {
        Aggregation::All => (Topology::default(), None),
        Aggregation::Cpu => (Topology::default(), site.cpu),
        Aggregation::Thread => (Topology::default(), site.tid),
        Aggregation::Socket => (Topology { die: 0, core: 0, ..site.topology }, None),
        Aggregation::Die => (Topology { core: 0, ..site.topology }, None),
        Aggregation::Core => (site.topology, None),
        Aggregation::Node => (Topology::default(), Some(site.domain.1)),
        Aggregation::Cluster | Aggregation::Cache(_) => {
            (Topology { core: site.domain.0, ..site.topology }, Some(site.domain.1))
        }
    };
    let mut groups: Vec<SiteGroup> = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let key = key(site);
        let at = groups.binary_search_by_key(&key, |group| group.key).unwrap_or_else(|at| {
            groups.insert(at, SiteGroup { key, aggregation, first: site.clone(), sites: vec![] });
            at
        });
        groups[at].sites.push(index);
    }
    groups
}

fn quantity(event: &Event) -> Quantity {
    // These have no attribute, and an empty one would stand for cycles.
    if event.tool.is_some() {
        return Quantity::Other;
    }
    let mut attr: Attr = event.attr;
    (attr.kind, attr.config) = event.generic.unwrap_or((attr.kind, attr.config));
    Quantity::of(&attr)
}

/// Events are set against each other only if they count in the same modes on the same PMU.
fn context(event: &Event) -> (u64, Option<&str>) {
    let modes = AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HOST;
    (event.attr.flags.0 & modes.0, event.whole.as_ref().and(event.name.split('/').next()))
}

impl CountTable {
    pub fn new(
        events: &[Event],
        sites: &[CounterSite],
        aggregation: Aggregation,
        scale: bool,
    ) -> Self {
        let series = series_of(events);
        let groups = groups_of(sites, aggregation);
        let cells = vec![CountCell::default(); series.len() * groups.len()];
        CountTable { aggregation, scale, series, groups, cells, elapsed: Spread::default() }
    }

    /// For a later run, in which a process may have other threads than in the first. A new one has
    /// no row of its own.
    pub fn take_threads(&mut self, places: &[CpuThread]) {
        if places.iter().any(|place| place.tid.is_none()) {
            return;
        }
        self.groups.iter_mut().for_each(|group| group.sites.clear());
        for (index, place) in places.iter().enumerate() {
            let tid = place.tid.filter(|_| self.aggregation == Aggregation::Thread);
            if let Ok(at) = self.groups.binary_search_by_key(&tid, |group| group.key.1) {
                self.groups[at].sites.push(index);
            }
        }
    }

    /// Takes what happened between two snapshots as one run.
    pub fn add(&mut self, earlier: &Snapshot, now: &Snapshot) {
        self.elapsed.add(now.time.saturating_sub(earlier.time) as f64);
        let at = |snapshot: &Snapshot, event: usize, site: usize| {
            *snapshot.readings.get(event)?.get(site)?
        };
        let is_anywhere: Vec<bool> =
            now.readings.iter().map(|sites| sites.iter().any(Option::is_some)).collect();
        for (index, cell) in self.cells.iter_mut().enumerate() {
            let series = &self.series[index / self.groups.len()];
            let group = &self.groups[index % self.groups.len()];
            let mut count = Count::default();
            for &site in &group.sites {
                let change = |event| {
                    Some(at(now, event, site)?.since(at(earlier, event, site).unwrap_or_default()))
                };
                cell.has_counter |= series.sum.add_to(&mut count, &change);
                cell.lacks_part |= series.sum.lacks_part(
                    group.first.cpu.is_some(),
                    &|event| at(now, event, site).is_some(),
                    &|event| is_anywhere.get(event) == Some(&true),
                );
            }
            if cell.lacks_part {
                count = Count::default();
            }
            count.value(self.scale).iter().for_each(|&value| cell.value.add(value as f64));
            cell.enabled.add(count.raw.enabled as f64);
            cell.running.add(count.raw.running as f64);
        }
    }

    /// Forgets the runs so far.
    pub fn clear(&mut self) {
        self.cells.fill(CountCell::default());
        self.elapsed = Spread::default();
    }

    /// The rows, in perf's order.
    pub fn rows(&self) -> Vec<CountRow<'_>> {
        let (width, height) = (self.groups.len(), self.series.len());
        let by_group = !matches!(self.aggregation, Aggregation::Cpu | Aggregation::Thread);
        let position = |index: usize| {
            if by_group { (index % height, index / height) } else { (index / width, index % width) }
        };
        let positions = (0..width * height).map(position);
        positions.filter_map(|(series, group)| self.row(series, group)).collect()
    }

    /// `None` for an event that is counted, but not at these sites.
    fn row(&self, series: usize, group: usize) -> Option<CountRow<'_>> {
        let cells = |series: usize| &self.cells[series * self.groups.len()..][..self.groups.len()];
        let (event, cell) = (&self.series[series].event, cells(series)[group]);
        if !cell.has_counter && cells(series).iter().any(|cell| cell.has_counter) {
            return None;
        }
        let beside = |wanted| {
            // CPU time is not known by mode, nor by kind of core.
            let is_time = wanted == Quantity::CpuTime;
            let (modes, pmu) = context(event);
            let fits = |it: &Event| context(it).1 == pmu && (is_time || context(it).0 == modes);
            let found = (0..self.series.len()).filter(|&at| {
                quantity(&self.series[at].event) == wanted && fits(&self.series[at].event)
            });
            found.filter_map(|at| cells(at)[group].value.mean()).next()
        };
        let count = cell.value.mean();
        let [enabled, running, elapsed] =
            [cell.enabled, cell.running, self.elapsed].map(|time| time.mean().unwrap_or(0.0));
        let is_supported = cell.has_counter && !cell.lacks_part;
        let missing = if is_supported { "<not counted>" } else { "<not supported>" };
        Some(CountRow {
            event,
            group: &self.groups[group],
            value: count.map(|count| count * event.scale.unwrap_or(1.0)).ok_or(missing),
            error_percent: 100.0 * cell.value.relative_error(),
            running_time: running as u64,
            running_percent: if running < enabled { 100.0 * running / enabled } else { 100.0 },
            metric: count
                .and_then(|count| Metric::derive(quantity(event), count, elapsed, &beside)),
        })
    }
}

#[cfg(test)]
mod tests {
    use perfcore_linux::measure::{System, parse_events};

    use super::*;

    #[test]
    fn a_later_run_sums_the_threads_that_it_has() {
        let mut events = Vec::new();
        parse_events(&System::with_sysfs("/nonexistent"), "faults", &mut events).unwrap();
        let sites = [7, 8].map(|tid| CounterSite { tid: Some(tid), ..CounterSite::default() });
        let ran = |value| Some(Reading { value, enabled: 1, running: 1 });
        for (aggregation, value) in [(Aggregation::All, 111.0), (Aggregation::Thread, 1.0)] {
            let mut table = CountTable::new(&events, &sites, aggregation, true);
            table.take_threads(&[8, 9, 10].map(|tid| CpuThread { tid: Some(tid), cpu: None }));
            let readings = vec![vec![ran(1), ran(10), ran(100)]];
            table.add(&Snapshot::default(), &Snapshot { readings, time: 1 });
            assert_eq!(table.rows().iter().map(|row| row.value).collect::<Vec<_>>(), [Ok(value)]);
        }
    }

    #[test]
    fn each_cpu_has_its_own_scale_error_and_figures() {
        let mut events = Vec::new();
        parse_events(
            &System::with_sysfs("/nonexistent"),
            "cpu-clock,cycles,branches,instructions",
            &mut events,
        )
        .unwrap();
        let sites = [0, 1].map(|cpu| CounterSite { cpu: Some(cpu), ..CounterSite::default() });
        let mut table = CountTable::new(&events, &sites, Aggregation::Cpu, true);
        let ran = |value, running| Some(Reading { value, enabled: 100, running });
        for cycles in [140, 160] {
            let readings = vec![
                vec![ran(100, 100); 2],
                vec![ran(cycles, 50), ran(100, 100)],
                vec![ran(0, 0), None],
                vec![None; 2],
            ];
            table.add(&Snapshot::default(), &Snapshot { readings, time: 200 });
        }
        let show = |row: &CountRow| {
            let metric = row.metric.map(|metric| metric.value);
            format!("{:?} {:.1} {} {metric:?}", row.value, row.error_percent, row.running_percent)
        };
        let expected = [
            "Ok(300.0) 6.7 50 Some(3.0)",
            "Ok(100.0) 0.0 100 Some(1.0)",
            "Err(\"<not counted>\") 0.0 0 None",
            "Err(\"<not supported>\") 0.0 100 None",
            "Err(\"<not supported>\") 0.0 100 None",
        ];
        assert_eq!(table.rows()[2..].iter().map(show).collect::<Vec<_>>(), expected);
    }
}
