//! Takes a recording through every stage of a report, and checks that the totals add up. The fuzz
//! targets use this file too.

use perfcore_core::export::{self, Measure, NameTree, Subject, flamegraph, folded, pprof};
use perfcore_core::format::Metadata;
use perfcore_core::module::ModuleId;
use perfcore_core::profile::{Batch, Detail, Filter, Needs, Profile, Sites, Weight};
use perfcore_core::read::Reader;
use perfcore_core::report::{Direction, Layout, Report, SortKey, unnamed_modules};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample, Resolver};
use perfcore_core::symbols::{Locator, SymbolId, Symbolizer};
use perfcore_core::tracepoint::Printer;
use perfcore_core::{Heap, Result};

/// Sums the samples on their way into the profile, and prints those of tracepoints.
struct Tally {
    profile: Profile,
    printer: Printer,
    totals: Vec<Weight>,
}

impl Observer for Tally {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        self.totals.resize(metadata.events().len(), Weight::default());
        self.totals[resolved.event] += Weight { period: resolved.period, samples: 1 };
        let raw = resolved.fields.raw;
        self.printer.print(metadata, resolved.event, raw, &mut |_, _| None, &mut String::new())?;
        self.profile.sample(metadata, namer, resolved)
    }
}

/// Returns the number of samples in the report.
pub fn report(heap: &Heap, recording: &[u8], files: &mut dyn Locator) -> Result<u64> {
    let (mut reader, mut resolver) = (Reader::new(heap), Resolver::new(heap)?);
    let (profile, printer) = (Profile::new(heap, true)?, Printer::new(heap));
    let mut tally = Tally { profile, printer, totals: Vec::new() };
    tally.profile.shed_detail_above(heap.limit() / 2);
    reader.read(&recording, &mut resolver.sink(files, &mut tally))?;
    tally.totals.resize(reader.metadata().events().len(), Weight::default());

    let mut subject = Subject {
        heap,
        profile: &tally.profile,
        filter: &Filter::new(heap),
        sites: &mut Sites::new(heap, Detail { inlines: true, lines: true, full_paths: false }),
        namer: resolver.namer(files),
    };
    check_tables(&mut subject, reader.metadata(), &tally.totals)?;
    check_exports(&mut subject, reader.metadata(), tally.totals[0])?;
    Ok(tally.totals.iter().map(|total| total.samples).sum())
}

/// The same number, with every shortcut that a report without callers takes.
pub fn flat_report(heap: &Heap, recording: &[u8], files: &mut dyn Locator) -> Result<u64> {
    let (mut resolver, mut profile) = (Resolver::new(heap)?, Profile::new(heap, false)?);
    resolver.selection.max_frames = 0;
    profile.merge_namesakes();
    let mut batch = Batch::new(&mut profile);
    batch.round_to_functions(&Choosy);
    Reader::new(heap).read(&recording, &mut resolver.sink(files, &mut batch))?;
    batch.flush(&mut resolver.namer(files))?;
    drop(batch);
    Ok(profile.buckets().map(|(_, weight)| weight.samples).sum())
}

fn check_tables(subject: &mut Subject<'_>, metadata: &Metadata, totals: &[Weight]) -> Result<()> {
    let Subject { heap, profile, filter, sites, namer } = subject;
    let layout = Layout {
        keys: &[SortKey::Comm, SortKey::Dso, SortKey::Symbol],
        children: true,
        tables: &metadata.groups().collect::<Vec<_>>(),
        filter,
    };
    let report = Report::new(heap, profile, sites, namer, layout)?;
    for table in &report.tables {
        assert_eq!(table.totals[..], totals[table.events.clone()]);
        for (column, &total) in table.totals.iter().enumerate() {
            let mut sum = Weight::default();
            for cell in table.order.iter().map(|&row| table.cells(row)[column]) {
                assert!((cell.own.samples..=total.samples).contains(&cell.children.samples));
                sum += cell.own;
            }
            assert_eq!(sum, total);
        }
    }
    if let Some(table) = report.tables.first()
        && let Some(&row) = table.order.first()
    {
        let buckets = report.buckets_of(table, profile, table.events.start, &[row])?;
        for direction in [Direction::Callers, Direction::FromCallers, Direction::Callees] {
            report.call_tree((table, row), &buckets[0], direction, profile, sites, namer)?;
        }
    }
    unnamed_modules(heap, profile, sites, namer).map(drop)
}

/// `total` is that of the first event.
fn check_exports(subject: &mut Subject<'_>, metadata: &Metadata, total: Weight) -> Result<()> {
    let events: Vec<export::Event<'_>> = metadata.events().iter().map(Into::into).collect();
    let (tree, measure) = (NameTree::of(subject, 0, flamegraph::SHAPE)?, Measure::Samples);
    assert_eq!(tree.totals()?[0], total);
    let options = flamegraph::Options { title: b"", event: events[0], measure, changes: None };
    flamegraph::write(&tree, &options, &mut String::new())?;
    folded::write(&tree, measure, &mut |_| Ok(()))?;
    pprof::write(subject, pprof::Description { events: &events, duration: 0 }, &mut |_| Ok(()))
}

struct Choosy;

impl Needs for Choosy {
    fn addresses(&self, _: &mut Symbolizer, function: SymbolId) -> Result<bool> {
        Ok(function.index() % 3 == 2)
    }

    fn functions(&self, namer: &mut Namer<'_>, module: ModuleId) -> Result<bool> {
        Ok(!namer.rules_out(module, "main")?)
    }
}
