//! The expected fields of made-up recordings, and `test-parser`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use perfcore_core::Heap;
use perfcore_core::format::Metadata;
use perfcore_core::generate::Dialect;
use perfcore_core::read::{Entry, Reader};

use crate::salvage::generated;
use crate::support::{Sandbox, corpus, perf_is_6_1};

/// With a parser that is right since it cheats, and passes its output through `filter`.
fn test_parser(sandbox: &Sandbox, flags: &str, filter: &str) -> (Option<i32>, String) {
    sandbox.write("parser", format!("cat \"${{1%.data}}.expected\" | {filter}"));
    let ran = sandbox.perfcore(&format!("test-parser {flags} . sh parser"));
    (ran.status, ran.stdout)
}

#[test]
fn a_parser_that_misreads_or_omits_callchains_fails() {
    let sandbox = Sandbox::new();
    generated(&sandbox, "-n 6 --damaged 0 --dialect all --expected");
    let (status, text) = test_parser(&sandbox, "", "cat");
    assert!(status == Some(0) && text.starts_with("all 6 recordings agree"), "{text}");
    let omit = "sed 's/ callchain=[^ ]*//'";
    for (filter, found) in [("sed 's/callchain=/&1,/'", "found 1,0xf"), (omit, "found nothing")] {
        let (status, text) = test_parser(&sandbox, "", filter);
        let first = text.lines().next().unwrap();
        assert!(status == Some(1) && first.starts_with("./valid-0.data: sample "), "{text}");
        assert!(first.contains(": callchain: expected 0xf") && first.contains(found), "{text}");
    }
    assert_eq!(test_parser(&sandbox, "--skip callchain", omit).0, Some(0));
    assert_eq!(test_parser(&sandbox, "--skip raw", omit).0, Some(1));
    assert!(test_parser(&sandbox, "", "cat; exit 3").1.contains("failed, with exit status: 3"));
    assert!(test_parser(&sandbox, "", "true").1.contains("valid-0.data: sample 1 is missing"));
}

#[test]
fn saved_output_reads_the_same_from_any_system() {
    let sandbox = Sandbox::new();
    generated(&sandbox, "-n 1");
    assert_eq!(fs::read_dir(sandbox.path(".")).unwrap().count(), 2, "a corpus has only recordings");
    sandbox.perfcore("test-parser .").assert_says(1, "generate --expected");
    generated(&sandbox, "-n 1 --expected");
    assert!(sandbox.perfcore("test-parser .").stdout.contains("valid-0.out"));
    let text = String::from_utf8(sandbox.read("valid-0.expected")).unwrap();
    let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.into_bytes(), windows.into_bytes(), wide] {
        sandbox.write("valid-0.out", saved);
        sandbox.perfcore("test-parser .").ok();
    }
}

/// The numbers of the kinds of record and of the features, in a recording that can be read.
fn contents(recording: &[u8]) -> Vec<(&'static str, u32)> {
    let mut reader = Reader::new(&Heap::global()).in_file_order();
    _ = reader.read(&recording, &mut |_: &Metadata, _: &Entry<'_>| Ok(()));
    let kinds = reader.counts().iter().map(|(kind, _)| ("record", kind.0));
    kinds.chain(reader.metadata().features().map(|it| ("feature", it.0.into()))).collect()
}

#[test]
#[ignore = "needs corpus"]
fn all_that_the_public_recordings_have_is_generated() {
    let real = corpus::recordings().into_iter().flat_map(|path| contents(&fs::read(path).unwrap()));
    let mut missing = BTreeSet::from_iter(real);
    assert!(missing.len() > 70, "{missing:?}");
    for (dialect, seed) in Dialect::ALL.iter().cycle().zip(0..240) {
        let made = contents(dialect.valid(&Heap::global(), seed).unwrap().bytes());
        missing.retain(|item| !made.contains(item));
    }
    assert_eq!(missing, BTreeSet::new());
}

/// The fields of one sample, by name.
type Fields = BTreeMap<String, String>;

/// Takes in a line of `perf report -D`. `list` is the field that such lines now belong to.
fn take_dumped(line: &str, list: &mut &str, fields: &mut Fields) {
    let words: Vec<_> =
        line.split([' ', ',', ':']).filter(|it| !it.trim_matches('.').is_empty()).collect();
    let mut add = |name: &str, value: &str| {
        *fields.entry(name.to_owned()).or_default() += &format!("{value},");
    };
    let hex = |digits: &str| format!("0x{}", digits.trim_start_matches("0x"));
    let number = |text: &str| u64::from_str_radix(&hex(text)[2..], 16).unwrap();
    match words[..] {
        ["FP", "chain", ..] => *list = if *list == "deferred" { "deferred" } else { "callchain" },
        ["branch", "stack", "counters", ..] => *list = "branch.counters",
        [kind @ ("user" | "intr"), "regs", _, _, "ABI", bits] => {
            *list = if kind == "user" { "regs_user.values" } else { "regs_intr.values" };
            add(&format!("regs_{kind}.abi"), if bits == "32-bit" { "1" } else { "2" });
        }
        [_, from, "->", to, cycles, "cycles", ref rest @ ..] => {
            let letters = rest.iter().take_while(|&&it| it != "0").copied().collect::<String>();
            let flags = "MPTA".chars().zip(0..).filter(|it| letters.contains(it.0));
            add("branch.flags", &flags.map(|(_, bit)| 1 << bit).sum::<u8>().to_string());
            add("branch.from", &hex(from));
            add("branch.to", &hex(to));
            add("branch.cycles", cycles);
        }
        ["weight", whole] => add("weight", whole),
        ["weight", low, middle, high] => {
            let whole = low.parse::<u64>().unwrap() | number(middle) << 32 | number(high) << 48;
            add("weight", &whole.to_string());
        }
        [name @ ("data_src" | "phys_addr" | "transaction"), value] => add(name, &hex(value)),
        ["time", which @ ("enabled" | "running"), time] => {
            add(&format!("read.{which}"), &hex(time))
        }
        ["id", id, "value", value, ref lost @ ..] => {
            add("read.ids", &hex(id));
            add("read.values", &hex(value));
            lost.last().inspect(|lost| add("read.lost", lost));
        }
        [_, word, ..] if line.starts_with(".... ") && word.len() == 18 => add(list, word),
        [_, word, ..] if line.starts_with("..... ") && word.len() == 16 => add(list, &hex(word)),
        _ => {}
    }
}

/// Each sample in the text of `perf report -D`, by its time.
fn dumped_samples(dump: &str) -> BTreeMap<String, Fields> {
    let (mut samples, mut time, mut list) = (BTreeMap::<_, Fields>::new(), String::new(), "");
    for line in dump.lines().filter(|line| !line.starts_with(".  ")) {
        if let Some((place, rest)) = line.split_once(": PERF_RECORD_SAMPLE(IP, ") {
            let place: Vec<_> = place.split(' ').rev().collect();
            let rest: Vec<_> =
                rest.split([' ', ':', '/', ')']).filter(|it| !it.is_empty()).collect();
            let names = ["mode", "pid", "tid", "ip", "", "period", "", "addr"];
            let fields = names.into_iter().zip(rest).chain(place.get(3).map(|&cpu| ("cpu", cpu)));
            let owned =
                fields.filter(|it| !it.0.is_empty()).map(|(name, it)| (name.into(), it.into()));
            (time, list) = (place[2].to_owned(), "");
            samples.insert(time.clone(), owned.collect());
        } else if line.contains("PERF_RECORD_CALLCHAIN_DEFERRED") {
            list = "deferred";
        } else if line.contains("PERF_RECORD_") {
            time.clear();
        } else if let Some(fields) = samples.get_mut(&time) {
            take_dumped(line, &mut list, fields);
        }
    }
    samples
}

#[test]
#[ignore = "needs compiler, perf"]
fn perf_finds_the_expected_fields() {
    let sandbox = Sandbox::new();
    sandbox.write("fields.c", include_str!("fields.c"));
    sandbox.shell("cc -shared -fPIC fields.c -o fields.so").ok();
    let dialects = if perf_is_6_1() { "" } else { ",perf-7.2" };
    let flags = format!("-n 18 --damaged 0 --expected --dialect perf-6.1,directory{dialects}");
    let mut unseen =
        vec!["read.lost", "branch.to", "regs_user", "regs_intr", "trace", "weight", "phys"];
    for file in generated(&sandbox, &flags) {
        let name = file["name"].as_str().unwrap();
        let perf = |command: &str| sandbox.shell(&format!("perf {command} -i {name}")).ok();
        let mut samples = dumped_samples(&perf("report -D"));
        let traced = perf("script --ns -F time,trace");
        for (time, trace) in traced.lines().filter_map(|line| line.split_once(": count=")) {
            let (numbers, text) = trace.split_once(" text=").unwrap();
            let (count, address) = numbers.split_once(" address=").unwrap();
            let text: String = text
                .bytes()
                .take_while(|&byte| byte != b' ')
                .map(|byte| format!("{byte},"))
                .collect();
            let fields =
                [("trace.count", count), ("trace.address", address), ("trace.text", &text)];
            let sample = samples.get_mut(&time.trim().replace('.', "")).unwrap();
            sample.extend(fields.map(|(name, value)| (name.into(), value.into())));
        }
        let mut output = String::new();
        for line in perf("script -F time --dlfilter ./fields.so").lines() {
            output += line;
            let time = line.split([' ', '=']).nth(2).unwrap();
            samples[time].iter().for_each(|(name, value)| output += &format!(" {name}={value}"));
            output += "\n";
        }
        unseen.retain(|name| !output.contains(name));
        sandbox.write(&name.replace(".data", ".out"), output);
    }
    assert_eq!(unseen, [""; 0], "these seeds lack fields");
    // perf shows none of these, and 6.1 only two of the three parts of a weight.
    let more = if perf_is_6_1() { ",weight" } else { "" };
    sandbox.perfcore(&format!("test-parser --skip stack,aux,branch.hw_index{more} .")).ok();
}
