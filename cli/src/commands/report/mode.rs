//! The flags that choose what a report counts, and that need more of a recording than its samples.

use perfcore::{Key, Query, Recording};
use perfcore_core::format::{BranchSampleType, Event, SampleType};
use perfcore_core::profile::Counted;
use perfcore_core::read::Reader;
use perfcore_core::report::NodeKey;

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::table::{self, GraphStyle, TableSettings};
use crate::viewers::{Viewer, wants_page};

pub const FLAGS: &[Flag] = &[
    Flag::new("fields", "The columns, in this order: keys, and overhead, overhead_children, latency, sample or period; +LIST adds to the usual")
        .short('F')
        .value("LIST")
        .drop_in(),
    Flag::new("hierarchy", "Show a tree, with a level for each key").short('H').drop_in(),
    Flag::new("parent", "Add a column of the innermost caller that matches this regular expression")
        .short('p')
        .value("REGEX")
        .drop_in(),
    Flag::new("exclude-other", "Leave out the samples that have no such caller").short('x').drop_in(),
    Flag::new("latency", "Rank by the share of elapsed time: a sample counts less the more threads ran beside it")
        .drop_in(),
    Flag::new("branch-stack", "Count recorded branches and not samples (default for text if there are any; or --no-branch-stack)")
        .short('b')
        .drop_in(),
    Flag::new("mem-mode", "Count the weight of accesses to memory, by where they found their data").drop_in(),
    Flag::new("tasks", "Only list the threads, each below its parent").drop_in(),
];

const BRANCH_KEYS: &str = "comm,dso_from,symbol_from,symbol_to,cycles";
const MEMORY_KEYS: &str = "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,\
    local_ins_lat,local_p_stage_cyc";

/// Those of the flags that only text and JSON obey.
const FOR_TEXT: [&str; 7] =
    ["fields", "hierarchy", "parent", "exclude-other", "latency", "branch-stack", "mem-mode"];

/// In call-stack mode, the records are callers and not a history of branches.
fn has_branches(event: &Event) -> bool {
    let attr = event.attr();
    attr.sample_type.has(SampleType::BRANCH_STACK)
        && !attr.branch_sample_type.has(BranchSampleType::CALL_STACK)
}

/// The query that the flags ask for. `viewer` is dropped if only text can show the answer.
pub fn query(
    arguments: &Arguments,
    settings: &mut TableSettings,
    recording: &Recording,
    viewer: &mut Option<Viewer>,
) -> Result<Query> {
    // A pipe tells its events only as it is read, so its header stays empty here.
    let mut header = Reader::new(recording.session.heap());
    recording.input.read_file_metadata(&mut header)?;
    let (metadata, is_text) = (header.metadata(), viewer.is_none() && !settings.is_json);
    // Counting branches would hide an event or a file that has none.
    let mut sampled =
        metadata.recorded_events().iter().filter(|event| !event.is_dummy()).peekable();
    let has_only_branches =
        sampled.peek().is_some() && sampled.all(has_branches) && recording.input.names().len() <= 1;
    let is_by_default = is_text && !arguments.has("mem-mode") && has_only_branches;
    let (counted, keys) = match (
        arguments.switch("branch-stack").unwrap_or(is_by_default),
        arguments.has("mem-mode"),
    ) {
        (true, true) => return Err(arguments.wrong_call("choose one of -b and --mem-mode")),
        (true, false) => (Counted::Branches, BRANCH_KEYS),
        (false, true) => (Counted::Weights, MEMORY_KEYS),
        (false, false) => (Counted::Periods, table::USUAL_KEYS),
    };
    let mut query = settings.query(arguments, keys, Some(metadata))?;
    if query.counted() == Counted::Branches && counted != Counted::Branches {
        if arguments.has("mem-mode") || arguments.switch("branch-stack").is_some() {
            return Err(arguments.wrong_call(
                "keys about branches cannot be used with --mem-mode or --no-branch-stack",
            ));
        }
    } else {
        query = query.counting(counted);
    }
    if query.counted() == Counted::Branches {
        (settings.children, settings.graph.style) = (false, GraphStyle::None);
        query = query.children(false).call_graphs(false);
    }
    let needs_text = FOR_TEXT.iter().any(|flag| arguments.has(flag))
        || query.counted() != Counted::Periods
        || settings.has_latency
        || settings.graph.key != NodeKey::Function && arguments.is_typed("call-graph");
    if needs_text && viewer.take().is_some() && (arguments.has("tui") || wants_page(arguments)) {
        let problem = "the browser and the page cannot show this kind of report; use --stdio";
        return Err(arguments.wrong_call(problem));
    }
    #[cfg(feature = "drop-in")]
    if arguments.has("parent") || arguments.has("exclude-other") {
        use perfcore_linux::pattern::Pattern;
        query = query.and_by(Key::Parent).only_with_parent(arguments.has("exclude-other"));
        if let Some(pattern) =
            arguments.converted("parent", "an extended regular expression", Pattern::new)?
        {
            query = query.parents(Box::leak(Box::new(move |name: &[u8]| pattern.is_in(name))));
        }
    }
    Ok(query)
}

/// Fails if the recording lacks what the query needs.
pub fn check(recording: &Recording, query: &Query, settings: &TableSettings) -> Result<()> {
    let (metadata, events) = (recording.metadata(), recording.metadata().events());
    let has_key = |name| query.keys().iter().any(|key: &Key| key.name() == name);
    let lack = match query.counted() {
        _ if !cfg!(feature = "drop-in") => return Ok(()),
        Counted::Branches if !metadata.has_sample_field(SampleType::BRANCH_STACK) => {
            "no branches; record with -b"
        }
        Counted::Weights if !metadata.has_sample_field(SampleType::DATA_SRC) => {
            "no data sources; record with -d -W"
        }
        _ if (settings.has_latency || has_key("parallelism")) && !metadata.has_switch_records() => {
            "no context switches; record with --latency"
        }
        _ if ["mem", "snoop", "tlb", "locked", "blocked"].into_iter().any(has_key)
            && !metadata.has_sample_field(SampleType::DATA_SRC) =>
        {
            "no data sources; record with -d"
        }
        Counted::Periods
            if ["symbol_daddr", "dso_daddr"].into_iter().any(has_key)
                && !metadata.has_sample_field(SampleType::ADDR) =>
        {
            "no addresses of data; record with -d"
        }
        _ if has_key("parent") && !metadata.has_stacks() => "no callers; record with -g",
        _ if settings.graph.wants_branches
            && events.iter().any(has_branches)
            && settings.graph.style != GraphStyle::None =>
        {
            "branches, which perfcore cannot draw among callers; leave `branch` out of -g"
        }
        _ => return Ok(()),
    };
    Err(recording.error(format_args!("it has {lack}")).into())
}
