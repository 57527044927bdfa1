//! A profile as tables: one row for each combination of the sort keys.

mod call_tree;
mod row;
mod values;

use core::cmp::Ordering;
use core::ops::Range;

use crate::Result;
use crate::collections::{Interner, Vec};
use crate::escape::Text;
use crate::profile::{Bucket, View, Weight};
use crate::query::{Field, Key, Query};
pub use call_tree::{CallNode, CallTree, Direction, NodeKey};
pub use row::Row;
use values::Values;

const RECENT_ROWS: usize = 8192;

/// A row's number in its [`ReportTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId(u32);

/// What one event has in one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    /// The samples taken in the row's own code.
    pub own: Weight,
    /// Those and the samples in all that it calls, each counted once however deep a recursion is.
    pub children: Weight,
    /// The periods of both, each divided by the number of threads that ran at its time. That is the
    /// share of the elapsed time, in 1024ths of the event's unit. 0 unless the query asks for it.
    pub latency: [u64; 2],
}

impl core::ops::AddAssign for Cell {
    fn add_assign(&mut self, other: Cell) {
        self.own += other.own;
        self.children += other.children;
        self.latency = [0, 1].map(|at| self.latency[at].saturating_add(other.latency[at]));
    }
}

/// The rows of one event, or of one group.
#[derive(Debug)]
pub struct ReportTable {
    /// The events.
    pub events: Range<usize>,
    /// For each event, all its samples.
    pub totals: Vec<Weight>,
    /// For each event, the samples that count towards a row.
    pub kept: Vec<Weight>,
    /// For each event, the [latency](Cell::latency) of `totals` and of `kept`.
    pub latencies: Vec<[u64; 2]>,
    /// The rows, heaviest first.
    pub order: Vec<RowId>,
    /// For each row, the numbers of its [`Values`].
    rows: Interner<(u32, u32)>,
    /// For each row, a cell for each event.
    cells: Vec<Cell>,
    marks: Vec<Marks>,
    /// By the number of a row's values about code, the row that had them last. It saves most lookups.
    recent: Vec<u32>,
}

/// What is kept of each row only while its table is built.
#[derive(Clone, Copy, Debug, Default)]
struct Marks {
    /// The last bucket that was added to the row's `children`, plus one.
    last_bucket: u32,
    /// The most frames below the row. It puts a caller before a callee of the same weight.
    height: u32,
}

impl ReportTable {
    /// A row's cells, one for each event.
    #[inline]
    pub fn cells(&self, row: RowId) -> &[Cell] {
        &self.cells[row.0 as usize * self.events.len()..][..self.events.len()]
    }

    #[inline]
    fn row_of(&mut self, key: (u32, u32)) -> Result<usize> {
        let slot = key.1 as usize % RECENT_ROWS;
        match self.recent.get(slot) {
            Some(&row) if self.rows.get(row as usize) == Some(&key) => Ok(row as usize),
            _ => self.add_row(key).inspect(|&row| {
                self.recent.get_mut(slot).into_iter().for_each(|it| *it = row as u32)
            }),
        }
    }

    #[inline(never)]
    fn add_row(&mut self, key: (u32, u32)) -> Result<usize> {
        self.cells.reserve(self.events.len())?;
        self.marks.reserve(1)?;
        let row = self.rows.intern(key)? as usize;
        if row == RECENT_ROWS / 16 && !self.cells.heap().is_limited() {
            self.recent.resize(RECENT_ROWS, 0)?;
        }
        if row == self.marks.len() {
            self.cells.resize(self.cells.len() + self.events.len(), Cell::default())?;
            self.marks.push(Marks::default())?;
        }
        Ok(row)
    }
}

/// The answer to a [`Query`]: for each event, a row for each combination of its keys.
///
/// It holds its own names, so it outlives the session that made it.
#[derive(Debug)]
pub struct Report {
    #[doc(hidden)]
    pub tables: Vec<ReportTable>,
    values: Values,
    children: bool,
    /// The kind of the tag that says how many threads ran, if there is one.
    parallelism: Option<u8>,
}

#[doc(hidden)]
impl Report {
    /// Sums up a view by the keys of `query`, and names only the frames that those need. Each of
    /// `tables` has the events of one table. They may not overlap.
    pub fn new(
        view: &mut View<'_>,
        query: &Query,
        tables: &[Range<usize>],
        children: bool,
    ) -> Result<Report> {
        let heap = view.heap();
        let mut report = Report {
            tables: Vec::new(heap),
            values: Values::new(view, query)?,
            children,
            parallelism: query.parallelism_tag(),
        };
        let mut table_of_event = Vec::new(heap);
        for events in tables {
            table_of_event.resize(events.end.max(table_of_event.len()), None)?;
            table_of_event[events.clone()].fill(Some(report.tables.len()));
            report.tables.push(ReportTable {
                events: events.clone(),
                totals: Vec::filled(heap, events.len(), Weight::default())?,
                kept: Vec::filled(heap, events.len(), Weight::default())?,
                latencies: Vec::filled(heap, events.len(), [0; 2])?,
                order: Vec::new(heap),
                rows: Interner::new(heap),
                cells: Vec::new(heap),
                marks: Vec::new(heap),
                recent: Vec::new(heap),
            })?;
        }
        let table_of = |bucket: &Bucket| *table_of_event.get(bucket.event as usize)?;
        report.find_values(view, &|bucket| table_of(bucket).is_some())?;
        for ((bucket, weight), stamp) in view.profile.buckets().zip(1..) {
            if let Some(table) = table_of(&bucket) {
                report.add(view, table, (&bucket, weight), stamp)?;
            }
        }
        report.sort().map(|()| report)
    }

    /// Works out the values of each thread and frame that the wanted buckets have.
    fn find_values(
        &mut self,
        view: &mut View<'_>,
        is_wanted: &dyn Fn(&Bucket) -> bool,
    ) -> Result<()> {
        let profile = view.profile;
        let mut is_needed = Vec::filled(view.heap(), profile.frames().len(), false)?;
        let mut is_walked = Vec::filled(view.heap(), profile.path_count(), false)?;
        for (bucket, _) in profile.buckets() {
            if !is_wanted(&bucket) || self.values.add_thread(view, &bucket)?.is_none() {
                continue;
            }
            let mut next = Some(bucket.path);
            while let Some(path) = next.filter(|path| !is_walked[path.index()]) {
                let (frame, caller) = profile.split(path);
                is_walked[path.index()] = true;
                is_needed[frame.index()] = true;
                next = caller.filter(|_| self.children);
            }
        }
        let frames = Vec::collect(view.heap(), profile.frames_by_address(&is_needed)?)?;
        if cfg!(feature = "cpp-demangle") && self.values.shows_functions() {
            view.load_all(&frames)?;
            frames.iter().try_for_each(|&id| view.meet_names(id))?;
        }
        frames.iter().try_for_each(|&id| self.values.add_frame(view, id))
    }

    /// Adds a bucket to its rows. `stamp` differs from bucket to bucket.
    #[inline]
    fn add(
        &mut self,
        view: &View<'_>,
        table: usize,
        (bucket, weight): (&Bucket, Weight),
        stamp: u32,
    ) -> Result<()> {
        let (table, values) = (&mut self.tables[table], &self.values);
        let (column, width) = (bucket.event as usize - table.events.start, table.events.len());
        let threads = self.parallelism.and_then(|kind| view.profile.tag(bucket, kind));
        let latency =
            threads.map_or(0, |threads| weight.period.saturating_mul(1024) / threads.max(1));
        let add_latency = |sum: &mut u64| *sum = sum.saturating_add(latency);
        table.totals[column] += weight;
        add_latency(&mut table.latencies[column][0]);
        let Some(of_thread) = values.of_thread(bucket) else { return Ok(()) };
        let mut is_kept = false;
        if let Some(of_code) = values.of_own_site(view.profile.split(bucket.path).0) {
            let row = table.row_of(values.row(of_thread, of_code))?;
            table.cells[row * width + column].own += weight;
            add_latency(&mut table.cells[row * width + column].latency[0]);
            is_kept = true;
        }
        let stack = view.profile.stack(bucket.path).take_while(|_| self.children);
        for (frame, depth) in stack.zip(0..) {
            for of_code in values.of_frame(frame).flatten() {
                let row = table.row_of(values.row(of_thread, of_code))?;
                is_kept = true;
                let marks = &mut table.marks[row];
                marks.height = marks.height.max(depth);
                if core::mem::replace(&mut marks.last_bucket, stamp) != stamp {
                    table.cells[row * width + column].children += weight;
                    add_latency(&mut table.cells[row * width + column].latency[1]);
                }
            }
        }
        if is_kept {
            table.kept[column] += weight;
            add_latency(&mut table.latencies[column][1]);
        }
        Ok(())
    }

    fn sort(&mut self) -> Result<()> {
        let values = &self.values;
        for table in self.tables.iter_mut() {
            let heap = table.cells.heap();
            let mut order = Vec::collect(heap, (0..table.rows.len() as u32).map(RowId))?;
            order.sort_unstable_by(|&a, &b| {
                let cells = || table.cells(b).iter().zip(table.cells(a));
                let compare = |of: fn(&Cell) -> u64| {
                    let unequal = cells().find(|(b, a)| of(b) != of(a));
                    unequal.map_or(Ordering::Equal, |(b, a)| of(b).cmp(&of(a)))
                };
                let height = |row: RowId| table.marks[row.0 as usize].height;
                let lists = [a, b].map(|row| table.rows[row.0 as usize]);
                compare(|cell| cell.children.period)
                    .then_with(|| height(b).cmp(&height(a)))
                    .then_with(|| compare(|cell| cell.own.period))
                    .then_with(|| values.compare(lists))
                    .then(a.0.cmp(&b.0))
            });
            (table.marks, table.recent) = (Vec::new(heap), Vec::new(heap));
            table.order = order;
        }
        Ok(())
    }

    /// A row's value for a key, if the query has that key.
    pub fn field(&self, table: &ReportTable, row: RowId, key: Key) -> Option<Field<'_>> {
        self.values.field(table.rows[row.0 as usize], key)
    }

    /// A row's value for each key.
    pub fn fields(&self, table: &ReportTable, row: RowId) -> impl Iterator<Item = Field<'_>> {
        let lists = table.rows[row.0 as usize];
        self.values.keys.iter().filter_map(move |&key| self.values.field(lists, key))
    }

    /// The query's keys that apply to a table's rows, or to some of them.
    pub fn keys_of(&self, table: &ReportTable) -> impl Iterator<Item = Key> {
        let applies = |&key: &Key| match table.rows.is_empty() {
            true => !matches!(key, Key::Trace | Key::TraceField(_)),
            false => table.rows.iter().any(|&lists| self.values.field(lists, key).is_some()),
        };
        self.values.keys.iter().copied().filter(applies)
    }

    /// The name of a key as `--sort` was given it, and the heading of its column.
    pub fn name_and_heading(&self, key: Key) -> [Text<'_>; 2] {
        match key {
            Key::TraceField(index) => {
                let name =
                    self.values.field_names.iter().nth(usize::from(index) + 1).unwrap_or_default();
                [Text(name), Text(name.rsplit(|&byte| byte == b'.').next().unwrap_or(name))]
            }
            _ => [key.name(), key.heading()].map(|text| Text(text.as_bytes())),
        }
    }

    /// Whether callers are credited with the samples of what they call.
    pub fn has_children(&self) -> bool {
        self.children
    }

    /// The weight by which a cell is ranked: with its callees if the report has children.
    pub fn rank(&self, cell: &Cell) -> Weight {
        if self.children { cell.children } else { cell.own }
    }
}
