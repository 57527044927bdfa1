//! Takes a recording through every stage of a report, and checks that the totals add up. The fuzz
//! targets use this file too.

use perfcore_core::format::Metadata;
use perfcore_core::profile::{Needs, View};
use perfcore_core::report::{Direction, NodeKey};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::symbols::Locator;
use perfcore_core::tracepoint::Printer;
use perfcore_core::{Export, Format, Heap, Key, Measure, Query, Report, Result, Session, Weight};

/// Sums the samples on their way into the profile, and prints those of tracepoints.
struct Tally {
    printer: Printer,
    totals: Vec<Weight>,
}

impl Observer for Tally {
    fn sample(
        &mut self,
        metadata: &Metadata,
        _: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        self.totals.resize(metadata.events().len(), Weight::default());
        self.totals[resolved.event] += Weight { period: resolved.period, samples: 1 };
        let raw = resolved.fields.raw;
        self.printer.print(metadata, resolved.event, raw, &mut |_, _| None, &mut String::new())?;
        Ok(())
    }
}

/// Returns the number of samples in the report.
pub fn report(heap: &Heap, recording: &[u8], files: impl Locator) -> Result<u64> {
    let mut session = Session::with_locator(heap, Some(files))?;
    let mut tally = Tally { printer: Printer::new(heap), totals: Vec::new() };
    let mut query = Query::by([Key::Comm, Key::Cpu, Key::Module, Key::Function])
        .children(true)
        .keeping(Needs::THREAD_IDS | Needs::LINES);
    query.grouping = None;
    session.sum(&query, &mut |reader, sink| reader.read(&recording, sink), Some(&mut tally))?;
    tally.totals.resize(session.metadata().events().len(), Weight::default());

    let report = session.report_with(&query, &mut grow_call_trees)?;
    grow_call_trees(&mut session.view(&query)?, &report)?;
    for (event, &total) in tally.totals.iter().enumerate() {
        let mut sum = Weight::default();
        for row in report.rows_of(event) {
            let samples = row.self_weight().samples..=total.samples;
            assert!(samples.contains(&row.children_weight().samples));
            sum += row.self_weight();
        }
        assert_eq!([report.total(event), sum], [total; 2]);
    }
    drop(report);
    check_exports(&mut session, tally.totals[0])?;
    Ok(tally.totals.iter().map(|total| total.samples).sum())
}

/// The same number, with every shortcut that a report without callers takes.
pub fn flat_report(heap: &Heap, recording: &[u8], files: impl Locator) -> Result<u64> {
    let mut session = Session::with_locator(heap, Some(files))?;
    session.read(&recording, &Query::by([Key::Function]))?;
    Ok(session.totals()?.iter().map(|total| total.samples).sum())
}

fn grow_call_trees(view: &mut View<'_>, report: &Report) -> Result<()> {
    if let Some(table) = report.tables.first()
        && let Some(&row) = table.order.first()
    {
        let buckets = report.buckets_of(table, view.profile, table.events.start, &[row])?;
        for direction in [Direction::Callers, Direction::FromCallers, Direction::Callees] {
            report.call_tree((table, row), &buckets[0], (direction, NodeKey::Function), view)?;
        }
    }
    Ok(())
}

/// `total` is that of the first event.
fn check_exports(session: &mut Session<'_, impl Locator>, total: Weight) -> Result<()> {
    let export = |format| Export::new(format, Query::default()).event(0).measure(Measure::Samples);
    let mut samples = 0;
    session.export(&export(Format::Folded), &mut |line| {
        let count = str::from_utf8(line).ok().and_then(|line| line.trim_end().rsplit(' ').next());
        samples += count.and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        Ok(())
    })?;
    assert_eq!(samples, total.samples);
    session.export(&export(Format::FlameGraph), &mut |_| Ok(()))?;
    session.export(&export(Format::Pprof), &mut |_| Ok(()))
}
