//! `stat report`: counts from perf.data.

use perfcore::stat::{
    Aggregation, CountTable, Snapshot, StatRecording, UnusableCounts, assign_domains,
};
use perfcore_core::Heap;
use perfcore_core::read::Reader;
use perfcore_linux::file::shown;

use super::flags;
use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::output;
use crate::recording;

pub fn run(arguments: &Arguments) -> Result<u8> {
    let mut printer = flags::printer(arguments)?;
    let asked = flags::aggregation(arguments)?;
    let mut input = recording::input(arguments)?;
    let mut reader = Reader::new(&Heap::global()).in_file_order();
    let mut stored = StatRecording::default();
    input.read(&mut reader, &mut stored)?;
    for fault in reader.faults().iter() {
        output::warn(format_args!("{}: {fault}", input.name_of(fault.file)));
    }
    let metadata = reader.metadata();
    let fail = |problem: &str| Err(Failure::about(input.path(), problem));
    match stored.complete(metadata) {
        Ok(()) => {}
        Err(UnusableCounts::Corrupt) => return fail("its counts are corrupt"),
        Err(UnusableCounts::Missing) => {
            return fail(
                "it holds no counts; make it with `perfcore stat record`, or try `perfcore report`",
            );
        }
    }
    let config = stored.config();
    let name = shown(input.path());
    let aggregation = asked.or(stored.aggregation().filter(|it| cfg!(feature = "drop-in") || !it.needs_domains())).unwrap_or_else(|| {
        output::warn(format_args!(
            "{name}: the grouping that it was recorded with is not known, so these are the sums; \
             give one such as --per-cache or -A for more"
        ));
        Aggregation::All
    });
    match aggregation {
        Aggregation::All => {}
        Aggregation::Thread if stored.sites.iter().all(|site| site.tid.is_some()) => {}
        Aggregation::Thread => {
            return fail("its counts are not by thread; record them with -p or -t");
        }
        _ if stored.sites.iter().all(|site| site.cpu.is_some()) => {}
        _ => return fail("its counts are not by CPU; record them with -a"),
    }
    if cfg!(feature = "drop-in") {
        assign_domains(&mut stored.sites, aggregation, metadata)
            .map_err(|lack| Failure::about(input.path(), lack))?;
    }
    let scale = arguments.switch("scale").unwrap_or(config.scale);
    printer.hides_zeros = aggregation == Aggregation::Thread && config.hides_zeros;
    let mut table = CountTable::new(&stored.events, &stored.sites, aggregation, scale);
    let title = [b"'", &metadata.command_line().collect::<Vec<_>>().join(&b' ')[..], b"'"].concat();
    let mut earlier = Snapshot::default();
    for now in stored.snapshots() {
        table.clear();
        table.add(&earlier, &now);
        if config.interval.is_some() {
            printer.interval(&table, now.time)?;
            earlier = now;
        } else {
            printer.total(&table, &title, None)?;
        }
    }
    if stored.malformed > 0 {
        output::warn(format_args!("{name}: {} malformed records were skipped", stored.malformed));
    }
    Ok(0)
}
