//! What a comparison keeps of one recording.

use std::collections::BTreeMap;

use perfcore_core::export::{Kind, NameTree, PeriodUnit, Shape};
use perfcore_core::profile::{Needs, View};
use perfcore_core::wait::State;
use perfcore_core::{Key, Query, Report, Text, Weight};

use super::DiffOptions;
use super::matching::{RowNames, UNKNOWN};
use super::names::Meanings;
use crate::events::is_named;
use crate::wall::user_stack;
use crate::{Recording, Result};

/// One event of one recording, summed by names.
#[derive(Debug)]
pub struct EventSums {
    pub(super) name: Vec<u8>,
    pub(super) is_time: bool,
    /// They have all the keys, since modules are matched by their functions.
    pub(super) rows: BTreeMap<RowNames, Weight>,
    /// What percentages are of.
    pub(super) whole: Weight,
    /// The flags that have left samples out, if any did.
    pub(super) filters: String,
    /// The stacks, if they were read.
    pub(super) stacks: Option<NameTree>,
    /// Of the names in the rows and the stacks.
    pub(super) meanings: Meanings,
}

impl EventSums {
    /// The keys whose values mean the same in two recordings.
    pub const KEYS: [Key; 3] = [Key::Comm, Key::Module, Key::Function];

    /// What a recording must be read with. Only a flame graph needs stacks.
    pub fn query(query: Query, has_stacks: bool) -> Query {
        query.children(false).call_graphs(has_stacks).keeping(Needs::FUNCTIONS)
    }

    /// Whether no sample passes the filter.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn new(
        view: &mut View<'_>,
        query: &Query,
        event: usize,
        is_relative: bool,
    ) -> perfcore_core::Result<Self> {
        let events = event..event + 1;
        let report = Report::new(view, &Query::by(Self::KEYS), &[events], false)?;
        let mut rows = BTreeMap::<_, Weight>::new();
        let mut meanings = Meanings::new(view.namer.machine.modules());
        let has_waits = view.metadata.events()[event].has_waits();
        if has_waits {
            add_by_place(view, event, &mut rows, &mut meanings)?;
        }
        for row in report.rows_of(event).filter(|_| !has_waits) {
            let found = row.field(Key::Function).and_then(|field| field.function());
            let known = found.map(|function| *view.sites.function(function.id));
            if known.is_some_and(|function| function.is_named()) {
                meanings.add(view.namer.symbolizer, row.function().0)?;
            }
            // Addresses mean nothing in another build, so a module's are taken together.
            let function =
                if known.and_then(|it| it.symbol).is_some() { row.function().0 } else { UNKNOWN };
            let comm = row.field(Key::Comm).map_or(Text(b""), |field| field.text());
            let names = [comm.0, row.module().0, function].map(Vec::from);
            let level = found.map_or('.', |function| function.level.letter());
            *rows.entry((names, level)).or_default() += row.self_weight();
        }
        let whole = if is_relative { report.tables[0].kept[0] } else { report.total(event) };
        let shape = Shape { threads: false, modules: true, namesakes: false };
        let stacks = (query.depth() != 0).then(|| NameTree::of(view, event, shape)).transpose()?;
        for label in stacks.iter().flat_map(NameTree::labels) {
            if matches!(label.kind, Kind::User | Kind::Kernel | Kind::Inlined) {
                meanings.add(view.namer.symbolizer, label.name)?;
            }
        }
        let PeriodUnit { name, is_time } = PeriodUnit::from(&view.metadata.events()[event]);
        let filters = query.filters().to_string();
        Ok(EventSums { name: name.to_vec(), is_time, rows, whole, filters, stacks, meanings })
    }
}

/// Every wait ends in the kernel's scheduler, so it goes by the function that has caused it.
fn add_by_place(
    view: &mut View<'_>,
    event: usize,
    rows: &mut BTreeMap<RowNames, Weight>,
    meanings: &mut Meanings,
) -> perfcore_core::Result<()> {
    let (profile, machine) = (view.profile, view.namer.machine);
    for (bucket, weight) in profile.buckets().filter(|it| it.0.event as usize == event) {
        let top = view.load(profile.split(bucket.path).0)?.last().map(|site| site.function);
        let Some(mut id) = top else { continue };
        if !view.keeps(&bucket)? {
            continue;
        } else if profile.tag(&bucket, Key::State.index()) != Some(State::Running as u64) {
            let (stack, in_library) = user_stack(view, &bucket)?;
            id = stack.get(in_library).map_or(id, |caller| caller.0);
        }
        let (function, name) =
            (*view.sites.function(id), view.name(id)?.unwrap_or(UNKNOWN).to_vec());
        if function.is_named() {
            meanings.add(view.namer.symbolizer, &name)?;
        }
        let module = machine.modules().name(function.module);
        let names = [machine.thread_label(bucket.thread).to_vec(), module.into(), name];
        *rows.entry((names, function.level.letter())).or_default() += weight;
    }
    Ok(())
}

#[doc(hidden)]
impl Recording {
    /// The sums of each wanted event that has samples. `query` is from [`EventSums::query`].
    pub fn event_sums(&mut self, query: &Query, options: &DiffOptions) -> Result<Vec<EventSums>> {
        let (asked, mut query) = (query, query.try_clone()?);
        // A pipe tells its events only as it is read.
        if self.metadata().waits().is_some() || self.metadata().events().is_empty() {
            query = query.and_by(Key::State).call_graphs(true);
        }
        let query = &query;
        self.read(query)?;
        let (totals, wanted) = (self.session.totals()?, options.event.as_deref());
        let mut events = Vec::from_iter(0..totals.len());
        events.retain(|&at| {
            let name = self.metadata().events()[at].name();
            totals[at].samples != 0 && wanted.is_none_or(|it| is_named(name, it))
        });
        if events.is_empty() {
            let of = wanted.map(|name| format!(" of '{}'", Text(name))).unwrap_or_default();
            let problem =
                format!("it has no samples{of} to compare; see `perfcore report --stats`");
            return Err(self.error(problem));
        }
        let sum = |view: &mut View<'_>| -> perfcore_core::Result<Vec<_>> {
            events.iter().map(|&at| EventSums::new(view, asked, at, options.is_relative)).collect()
        };
        self.session.prepare(query, &mut |view| sum(view).map(drop))?;
        let sums = sum(&mut self.session.view(query)?)?;
        self.session.find_gaps_or_none_kept(query)?;
        Ok(sums)
    }
}
