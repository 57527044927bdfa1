//! What each command makes of several files.

use perfcore_core::Endian;
use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{Attr, Feature, Sample, SampleType};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::write::Builder;

use super::sums::names;
use super::{assert_is_sum, profile_at, rows};
use crate::KALLSYMS;
use crate::support::scheduler::{DISK, LOCK, SLEEPING, Scheduler};
use crate::support::{Sandbox, assert_has};

/// Three files whose names are not in the order of their times.
fn three_files() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, second, comm) in [("a", 3, "third"), ("b", 1, "first"), ("c", 2, "second")] {
        sandbox.write(&format!("all/{name}"), profile_at(second, comm.as_bytes()).file().unwrap());
    }
    sandbox.write("kallsyms", KALLSYMS);
    sandbox
}

#[test]
fn files_are_read_in_time_order_however_they_are_named() {
    let sandbox = three_files();
    let comms = |flags: &str| {
        let script = sandbox.perfcore(&format!("script -F comm {flags}")).ok();
        Vec::from_iter(script.split_whitespace().step_by(2)).join(" ")
    };
    for files in ["-i all", "-i all/a all/b all/c", "-i all/c -i all/a -i all/b", "all/a all"] {
        assert_eq!(comms(files), "first second third");
    }
    assert_eq!(comms("-i all --time 1.5,2.5"), "second");
    assert_eq!(comms("-i all --time 60%-100%"), "third");
}

#[test]
fn the_other_commands_take_them_too() {
    let sandbox = three_files();
    let folded = sandbox.perfcore("export --format folded --kallsyms kallsyms -i all").ok();
    assert_has(&folded, "third;main;spin 70");
    assert_eq!(folded.lines().count(), 6);
    assert_eq!(sandbox.perfcore("evlist -i all/a all/b").ok(), "cpu-clock\n");
    assert_has(&sandbox.perfcore("buildid-list -H -i all/a all/b").ok(), "[kernel.kallsyms]");
    assert_has(&sandbox.perfcore("report --stats -i all").ok(), "SAMPLE events:          6");
    assert_has(
        &sandbox.perfcore("check all/a all/b").ok(),
        "all/a and 1 more: valid, with 4 whole",
    );
    for sides in ["all all/a", "all/a all/b vs all/c"] {
        assert_has(&sandbox.perfcore(&format!("diff --kallsyms kallsyms {sides}")).ok(), "spin");
    }
    sandbox.perfcore("diff all/a all/b all/c").assert_says(2, "put `vs` between the sides");
    sandbox.perfcore("repair all/a all/b").assert_says(2, "name one recording");
    // The first operand is a recording, and the other a symbol although a file has its name.
    sandbox.write("main", "text");
    let annotated = sandbox.perfcore("annotate --stdio --kallsyms kallsyms -i all/a all/b main");
    annotated.assert_says(1, "all/a and 1 more: ");
    annotated.assert_says(1, "main");
}

#[test]
fn a_function_has_one_row_although_each_boot_moves_it() {
    let sandbox = Sandbox::new();
    for (name, shift) in [("a", 0), ("b", 0x20_0000)] {
        let mut builder = Builder::new(&perfcore_core::Heap::global(), Endian::Little);
        builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::default()));
        let start = crate::TEXT + shift;
        let section = [&1u32.to_le_bytes()[..], &names(1, "[kernel.kallsyms]", &[0], start, "f")];
        let metadata = &mut builder.metadata;
        metadata
            .encode_feature(EMBEDDED_NAMES_FEATURE, &mut |_, out| out.bytes(&section.concat()))
            .unwrap();
        builder.map(start, 0x1000, b"[kernel.kallsyms]_text").sample(5, &[start + 0x110]);
        sandbox.write(name, builder.file().unwrap());
    }
    let report = sandbox.perfcore("report --json --sort sym -i a b").json();
    let [row] = &report["events"][0]["rows"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((row["sym"].as_str(), row["period"].as_u64()), (Some("f_1"), Some(10)));
}

/// One sample of a tracepoint with this ID, whose words are 1 and 2 and have these names.
fn tracepoint(id: u64, endian: Endian, [first, second]: [&str; 2]) -> Vec<u8> {
    let mut builder = Builder::new(&perfcore_core::Heap::global(), endian);
    let mut attr = Builder::usual_attr(SampleType::RAW);
    (attr.kind, attr.config) = (Attr::KIND_TRACEPOINT, id);
    builder.add_event(b"disk:read", attr);
    let text = format!(
        "name: read\nID: {id}\nformat:\n\tfield:int {first};\toffset:0;\tsize:4;\tsigned:1;\n\
        \tfield:int {second};\toffset:4;\tsize:4;\tsigned:1;\n\nprint fmt: \"size=%d\", REC->size\n"
    );
    let formats = [FormatText::parse(b"disk", text.as_bytes()).unwrap()];
    let files = TracingFiles::of_formats(8, &formats);
    builder
        .metadata
        .encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))
        .unwrap();
    let raw = [1, 2].map(if endian == Endian::Big { u32::to_be_bytes } else { u32::to_le_bytes });
    builder.encode(|out, layout, &origin| {
        let mut sample = Sample::default();
        (sample.origin, sample.period, sample.raw) = (origin, 1, raw.as_flattened());
        out.sample(0, &sample, layout)
    });
    builder.file().unwrap().to_vec()
}

#[test]
fn a_tracepoint_is_read_by_the_format_of_its_own_file() {
    let sandbox = Sandbox::new();
    sandbox.write("all/a", tracepoint(5, Endian::Little, ["size", "sector"]));
    sandbox.write("all/b", tracepoint(5, Endian::Big, ["sector", "size"]));
    sandbox.write("all/c", tracepoint(6, Endian::Little, ["sector", "size"]));
    let script = sandbox.perfcore("script -F trace -i all").ok();
    assert_eq!(Vec::from_iter(script.split_whitespace()), ["size=1", "size=2", "size=2"]);
    let samples = rows(&sandbox, "--sort size -i all").into_values().map(|row| row[0]);
    assert_eq!(Vec::from_iter(samples), [1, 2]);
    let sql = sandbox.perfcore("export --format sqlite-sql -i all/a all/b all/c").ok();
    assert_eq!(sql.replace(' ', "").matches("'size',2,").count(), 2, "{sql}");
}

#[test]
fn no_wait_goes_on_into_the_next_file() {
    let sandbox = Sandbox::new();
    for (name, start, threads) in [("a", 0, [&b"one"[..], b"two"]), ("b", 500, [b"three", b"four"])]
    {
        let mut machine = Scheduler::new(&threads, Endian::Little, true);
        machine.at(start, 0).switch(0, 0, 11);
        machine.at(start + 1, 0).switch(SLEEPING, LOCK, 10);
        machine.at(start + 3, 0).wake(11, false);
        machine.at(start + 7, 0).switch(SLEEPING, DISK, 11);
        machine.at(start + 9, 0).switch(SLEEPING, LOCK, 0);
        sandbox.write(name, machine.builder.file().unwrap());
    }
    let rows = assert_is_sum(&sandbox, &["a".into(), "b".into()], "--sort tid,state,waker");
    assert!(rows.keys().any(|row| row.contains("offcpu-time") && row.contains(r#""waker":"one""#)));
    let history = |files: &str| {
        let text = sandbox.perfcore(&format!("sched timehist -i {files}")).ok();
        Vec::from_iter(text.lines().skip(3).map(String::from))
    };
    assert_eq!(history("a b"), [history("a"), history("b")].concat());
}

#[test]
fn the_scheduler_follows_a_thread_into_the_next_part_unless_samples_lie_between() {
    let sandbox = Sandbox::new();
    // The thread gets the CPU in the first part, and leaves it in one of the others.
    for (name, before, time, next) in
        [("first", 0, 0, 11), ("next", 1, 700, 0), ("late", 99, 700, 0)]
    {
        let mut machine = Scheduler::new(&[b"one", b"two"], Endian::Little, true);
        machine.running[0] = 11 - next;
        machine.at(time, 0).switch(SLEEPING, LOCK, next);
        let metadata = &mut machine.builder.metadata;
        metadata.encode_feature(Feature::PART, &mut |_, out| out.words([7, before])).unwrap();
        sandbox.write(name, machine.builder.file().unwrap());
    }
    assert_has(&sandbox.perfcore("sched timehist -i first next").ok(), " 700.000");
    assert!(!sandbox.perfcore("sched timehist -i first late").ok().contains(" 700.000"));
}
