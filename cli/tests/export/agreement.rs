//! For one recording and filter, every export has the report's stacks and weights.

use std::collections::BTreeMap;

use perfcore_core::format::{Context, CpuMode, ReadFormat, Reading, Sample, Words};

use crate::databases::{Database, Route};
use crate::readers::{self, Stack};
use crate::*;

const EVENTS: [&str; 2] = ["first", "second"];
/// Code that a JIT map names, code in a file that is missing, and addresses in no mapping.
const JIT: u64 = 0x10_0000;
const MISSING: u64 = 0x20_0000;
const UNMAPPED: u64 = 0x7000_0000;

/// Sums equal stacks. Views differ in what they call code with no name, so here it is `?`.
fn merged(stacks: impl IntoIterator<Item = Stack>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (names, weight) in stacks.into_iter().filter(|stack| stack.1 != 0) {
        let is_unnamed = |name: &str| name.starts_with(['[', '0']) || name == "unknown";
        let names = names.iter().map(|name| if is_unnamed(name) { "?" } else { name });
        *sums.entry(Vec::from_iter(names).join(";")).or_default() += weight;
    }
    sums
}

fn sql_stacks(database: &Database<'_>, event: usize, weight: &str) -> Vec<Stack> {
    let rows = database.query(&format!(
        "WITH RECURSIVE stacks (id, names) AS (SELECT 0, '' UNION ALL
           SELECT p.id, names || ';' || symbol FROM stacks JOIN call_paths_view p
           ON p.parent_id = stacks.id AND p.id > 0)
         SELECT comm || iif(call_path_id, names, ';' || f.name) || ' ' || {weight}
         FROM samples s JOIN stacks ON stacks.id = call_path_id JOIN comms c ON c.id = comm_id
         JOIN symbols f ON f.id = symbol_id WHERE evsel_id = {event} + 1"
    ));
    readers::folded_stacks(&rows.join("\n"))
}

/// Compares the samples of each event, and their periods if those are not times. Returns the
/// stacks that it saw.
fn check(sandbox: &Sandbox, flags: &str, events: &[&str]) -> Vec<String> {
    let export = |more: &str| sandbox.perfcore(&format!("export {flags} --format {more}"));
    export("pprof -o out").ok();
    let database = Database::new(sandbox, Route::Sqlite);
    export("sqlite -o db").ok();
    let sampled = readers::pprof(&sandbox.read("out")).1.len() / 2;
    let measures = [("count", "samples", "1"), ("period", "period", "period")];
    let mut seen = Vec::new();
    for (column, (measure, weight, sql_weight)) in measures.into_iter().enumerate() {
        if column == 1 && events == ["cpu-clock"] {
            break;
        }
        let report = |more: &str| {
            let graph = format!("--no-children --no-group -s comm -g folded,0,caller,{measure}");
            sandbox.perfcore(&format!("report --stdio {flags} {graph} {more}")).ok()
        };
        // SQL has no inlined functions.
        let reports = [report(""), report("--no-inline")];
        for (index, event) in events.iter().enumerate() {
            let [expected, without_inlines] = reports.each_ref().map(|text| {
                let table = text.split("# Samples: ").find(|it| it.contains(&format!("'{event}'")));
                let rows = table.unwrap_or("").lines().skip(1).filter(|it| !it.starts_with('#'));
                merged(readers::report_stacks(&Vec::from_iter(rows).join("\n")))
            });
            let one = |format: &str| export(&format!("{format} -e {event} --weight {weight}")).ok();
            let samples = if sampled == 1 { "samples".into() } else { format!("{event}_samples") };
            let mut views = vec![
                ("folded", readers::folded_stacks(&one("folded"))),
                ("pprof", readers::pprof_stacks(&sandbox.read("out"), [&samples, *event][column])),
            ];
            let firefox = export(&format!("firefox -e {event}"));
            if firefox.status == Some(1) {
                firefox.assert_says(1, " passes --");
                assert_eq!(expected, BTreeMap::new(), "{flags}");
                continue;
            }
            views.push(("flamegraph", readers::flame_stacks(&one("flamegraph"), column)));
            // A track has the last name of its thread.
            let unnamed = |(names, weight): Stack| (names[1..].to_vec(), weight);
            let samples = readers::firefox_stacks(&firefox.json()).into_iter().map(unnamed);
            let samples = samples.map(|(names, period)| (names, [1, period][column]));
            let folded = views[0].1.iter().cloned().map(unnamed);
            assert_eq!(merged(samples), merged(folded), "firefox, {measure} of {event}: {flags}");
            for (view, stacks) in views {
                assert_eq!(merged(stacks), expected, "{view}, {measure} of {event}: {flags}");
            }
            let sql = merged(sql_stacks(&database, index, sql_weight));
            assert_eq!(sql, without_inlines, "SQL, {measure} of {event}: {flags}");
            seen.extend(expected.into_keys());
        }
    }
    seen
}

/// Two processes with three threads, which change their names as they go.
fn generated(random: &mut fastrand::Rng, reads_group: bool) -> Builder {
    let read = if reads_group { SampleType::READ } else { SampleType::CALLCHAIN };
    let mut attr = Builder::usual_attr(SampleType::CALLCHAIN | read);
    // Page faults, whose periods are no times.
    attr.config = 2;
    attr.read_format = ReadFormat::GROUP | ReadFormat::ID;
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    EVENTS.iter().for_each(|name| _ = builder.add_event(name.as_bytes(), attr));
    builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text").comm(b"app", true);
    builder.map(JIT, 0x1000, b"//anon").map(MISSING, 0x1000, b"/missing/libx.so");
    builder.fork(1, 2).fork(3, 3);
    let bytes = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
    let kernel = [MAIN, WALK, SPIN, TEXT + 0x10_0000];
    let user = [JIT + 0x10, JIT + 0x110, JIT + 0x800, MISSING + 0x10, UNMAPPED, UNMAPPED + 64];
    let mut counts = [0; 2];
    for _ in 0..150 {
        let (pid, tid) = [(1, 1), (1, 2), (3, 3)][random.usize(..3)];
        builder.thread(pid, tid).origin.cpu = Some(random.u32(..2));
        builder.event = if reads_group { 0 } else { random.usize(..2) };
        if random.u8(..12) == 0 {
            builder.comm([&b"app"[..], b"worker", b"idle"][random.usize(..3)], false);
        }
        let mut address = |among: &[u64]| among[random.usize(..among.len())] + random.u64(..3);
        let is_kernel = address(&[0]) == 0;
        let mut chain = Vec::new();
        for (marker, part) in [(Context::KERNEL, &kernel[..]), (Context::USER, &user)] {
            let depth = if marker == Context::USER || is_kernel { address(&[0, 2, 3]) } else { 0 };
            chain.extend((depth != 0).then_some(marker));
            chain.extend((0..depth).map(|_| address(part)));
        }
        // A precise event's address may be in another function than the callchain's first, or
        // even on the other side of a system call.
        let precise = if address(&[0]) == 0 { address(&kernel) } else { address(&user) };
        let ip = chain.get(1).copied().filter(|_| random.u8(..4) != 0).unwrap_or(precise);
        let mode = if ip >= TEXT { CpuMode::Kernel } else { CpuMode::User };
        counts = counts.map(|count| count + random.u64(..4) * 7);
        let group = bytes(&[2, counts[0], Builder::id_of(0), counts[1], Builder::id_of(1)]);
        let (chain, period) = (bytes(&chain), random.u64(..50));
        builder.encode(|out, layout, origin| {
            let mut sample = Sample::default();
            (sample.origin, sample.ip, sample.period) = (*origin, Some(ip), period);
            sample.callchain = Words::new(&chain, Endian::NATIVE);
            sample.reading = Reading::parse(&group, Endian::NATIVE, attr.read_format);
            out.sample(mode as u16, &sample, layout)
        });
    }
    builder
}

#[test]
fn on_generated_recordings_under_random_filters() {
    let filters: [&[&str]; 9] = [
        &["--comms app", "--comms worker,idle"],
        &["--pid 1", "--pid 3"],
        &["--tid 2,3", "--tid 1"],
        &["--dsos [kernel.kallsyms]", "--dsos libx.so,[unknown]"],
        &["--symbols walk,jitted", "--symbols spin"],
        &["-U"],
        &["--time 50%/2", "--time 10%-70%"],
        &["--cpu 1"],
        &["--max-stack 1", "--max-stack 2", "--max-stack 4"],
    ];
    let mut seen = Vec::new();
    for seed in 0..18 {
        let random = &mut fastrand::Rng::with_seed(seed as u64);
        let sandbox = sandbox_with(&mut generated(random, seed % 2 == 1));
        std::fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
            .write("tmp/perf-1.map", format!("{JIT:x} 100 jitted\n{:x} 100 also\n", JIT + 0x100));
        let mut flags = "--kallsyms kallsyms --symfs .".to_owned();
        // Each filter has its turn, along with some others.
        for (index, choices) in filters.iter().enumerate() {
            if index == seed % filters.len() || random.u8(..6) == 0 {
                flags += &format!(" {}", choices[random.usize(..choices.len())]);
            }
        }
        seen.extend(check(&sandbox, &flags, &EVENTS));
    }
    for part in ["worker;", ";jitted;main", ";?;also", ";walk;?"] {
        assert!(seen.iter().any(|stack| stack.contains(part)), "no stack had {part}");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn on_a_real_program_with_inlined_functions() {
    let sandbox = Sandbox::new();
    real::record(&sandbox, "");
    for flags in ["", "-U", "--symbols inc_x_loop --max-stack 2"] {
        let seen = check(&sandbox, flags, &["cpu-clock"]);
        assert!(seen.iter().any(|stack| stack.ends_with(";a;inc_x_loop;inc_x")), "{seen:?}");
    }
}
