//! A profile as tables: one row for each combination of the sort keys.

mod call_tree;
mod keys;
mod unnamed;

use core::cmp::Ordering;
use core::ops::Range;

use crate::collections::{Interner, Vec};
use crate::profile::{Filter, Profile, Sites, Weight};
use crate::resolve::Namer;
use crate::{Heap, Result};
pub use call_tree::{CallNode, CallTree, Direction};
use keys::Keys;
pub use keys::{Context, Place, SortKey};
pub use unnamed::{Unnamed, unnamed_modules};

/// What a report shows.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// The columns that tell rows apart.
    pub keys: &'a [SortKey],
    /// Whether callers are also credited with the samples of what they call.
    pub children: bool,
    /// For each table, the events that it has columns for. They may not overlap.
    pub tables: &'a [Range<usize>],
    /// The rows that are wanted. The others still count towards the totals.
    pub filter: &'a Filter,
}

/// A row's number in its [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId(u32);

/// What one event has in one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    /// The samples taken in the row's own code.
    pub own: Weight,
    /// Those and the samples in all that it calls, each counted once however deep a recursion is.
    pub children: Weight,
}

/// The rows of one event, or of one group.
#[derive(Debug)]
pub struct Table {
    /// The events.
    pub events: Range<usize>,
    /// For each event, all its samples.
    pub totals: Vec<Weight>,
    /// For each event, the samples that count towards a row.
    pub kept: Vec<Weight>,
    /// The rows, heaviest first.
    pub order: Vec<RowId>,
    /// Numbers of a context and of a place.
    rows: Interner<(u32, u32)>,
    /// For each row, a cell for each event.
    cells: Vec<Cell>,
    marks: Vec<Marks>,
}

/// What is kept of each row only while its table is built.
#[derive(Clone, Copy, Debug, Default)]
struct Marks {
    /// The last bucket that was added to the row's `children`, plus one.
    last_bucket: u32,
    /// The most frames below the row. It puts a caller before a callee of the same weight.
    height: u32,
}

impl Table {
    /// A row's cells, one for each event.
    #[inline]
    pub fn cells(&self, row: RowId) -> &[Cell] {
        &self.cells[row.0 as usize * self.events.len()..][..self.events.len()]
    }

    #[inline]
    fn add_row(&mut self, key: (u32, u32)) -> Result<usize> {
        self.cells.reserve(self.events.len())?;
        self.marks.reserve(1)?;
        let row = self.rows.intern(key)? as usize;
        if row == self.marks.len() {
            self.cells.resize(self.cells.len() + self.events.len(), Cell::default())?;
            self.marks.push(Marks::default())?;
        }
        Ok(row)
    }
}

/// The tables of a profile.
#[derive(Debug)]
pub struct Report {
    /// One for each of [`Layout::tables`].
    pub tables: Vec<Table>,
    keys: Keys,
    children: bool,
}

impl Report {
    /// Sums up a profile. `sites` names only the frames that the layout needs.
    pub fn new(
        heap: &Heap,
        profile: &Profile,
        sites: &mut Sites,
        namer: &mut Namer<'_>,
        layout: Layout<'_>,
    ) -> Result<Report> {
        let (mut tables, mut table_of_event) = (Vec::new(heap), Vec::new(heap));
        for events in layout.tables {
            table_of_event.resize(events.end.max(table_of_event.len()), usize::MAX)?;
            table_of_event[events.clone()].fill(tables.len());
            tables.push(Table {
                events: events.clone(),
                totals: Vec::filled(heap, events.len(), Weight::default())?,
                kept: Vec::filled(heap, events.len(), Weight::default())?,
                order: Vec::new(heap),
                rows: Interner::new(heap),
                cells: Vec::new(heap),
                marks: Vec::new(heap),
            })?;
        }
        let mut keys = Keys::new(heap, profile, namer.machine, layout)?;
        let depth = if layout.children { usize::MAX } else { 1 };
        let mut is_needed = Vec::filled(heap, profile.frames().len(), false)?;
        let mut is_walked = Vec::filled(heap, profile.path_count(), false)?;
        for (bucket, _) in profile.buckets() {
            if table_of_event.get(bucket.event as usize).is_none_or(|&table| table == usize::MAX)
                || keys.add_context(namer.machine, layout.filter, &bucket)?.is_none()
            {
                continue;
            }
            let mut next = Some(bucket.path);
            while let Some(path) = next.filter(|path| !is_walked[path.index()]) {
                let (frame, caller) = profile.split(path);
                (is_walked[path.index()], is_needed[frame.index()]) = (true, true);
                next = caller.filter(|_| layout.children);
            }
        }
        for frame in profile.frames_by_address(&is_needed)? {
            keys.add_places(profile, sites, namer, layout.filter, frame)?;
        }
        drop((is_needed, is_walked));
        for ((bucket, weight), stamp) in profile.buckets().zip(1..) {
            let table = table_of_event.get(bucket.event as usize);
            let Some(table) = table.and_then(|&table| tables.get_mut(table)) else { continue };
            let (column, width) = (bucket.event as usize - table.events.start, table.events.len());
            table.totals[column] += weight;
            let Some(context) = keys.context(&bucket) else { continue };
            let mut is_kept = false;
            for (frame, depth) in profile.stack(bucket.path).take(depth).zip(0..) {
                if let (0, Some(place)) = (depth, keys.own_place(frame)) {
                    let row = table.add_row((context, place))?;
                    table.cells[row * width + column].own += weight;
                    is_kept = true;
                }
                for place in keys.places(frame).flatten().filter(|_| layout.children) {
                    let row = table.add_row((context, place))?;
                    is_kept = true;
                    let marks = &mut table.marks[row];
                    marks.height = marks.height.max(depth);
                    if core::mem::replace(&mut marks.last_bucket, stamp) != stamp {
                        table.cells[row * width + column].children += weight;
                    }
                }
            }
            if is_kept {
                table.kept[column] += weight;
            }
        }
        let mut report = Report { tables, keys, children: layout.children };
        report.sort(heap, sites, namer, layout.keys)?;
        Ok(report)
    }

    fn sort(
        &mut self,
        heap: &Heap,
        sites: &mut Sites,
        namer: &mut Namer<'_>,
        by: &[SortKey],
    ) -> Result<()> {
        self.keys.load_names(sites, namer)?;
        for table in self.tables.iter_mut() {
            let mut order = Vec::collect(heap, (0..table.rows.len() as u32).map(RowId))?;
            order.sort_unstable_by(|&a, &b| {
                let keys = [a, b].map(|row| table.rows[row.0 as usize]);
                let cells = || table.cells(b).iter().zip(table.cells(a));
                let compare = |of: fn(&Cell) -> u64| {
                    let unequal = cells().find(|(b, a)| of(b) != of(a));
                    unequal.map_or(Ordering::Equal, |(b, a)| of(b).cmp(&of(a)))
                };
                compare(|cell| cell.children.period)
                    .then_with(|| {
                        table.marks[b.0 as usize].height.cmp(&table.marks[a.0 as usize].height)
                    })
                    .then_with(|| compare(|cell| cell.own.period))
                    .then_with(|| self.keys.compare(sites, by, keys))
            });
            (table.order, table.marks) = (order, Vec::new(heap));
        }
        Ok(())
    }

    /// The values of a row's sort keys.
    pub fn row(&self, table: &Table, row: RowId) -> (&Context, &Place) {
        self.keys.get(table.rows[row.0 as usize])
    }

    /// The text of a thread's name in a [`Context`], or of a module's name in a [`Place`].
    pub fn text(&self, id: crate::collections::StringId) -> &[u8] {
        self.keys.text(id)
    }

    /// Whether callers are credited with the samples of what they call.
    pub fn has_children(&self) -> bool {
        self.children
    }

    /// The weight by which a cell is ranked: with its callees if the layout has children.
    pub fn rank(&self, cell: &Cell) -> Weight {
        if self.children { cell.children } else { cell.own }
    }
}
