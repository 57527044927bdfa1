//! The documented API, on a recording whose answers are known.

#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::os::fd::AsRawFd;

use perfcore::{Export, Format, Key, Query, Recording, Report, WarningKind};
use perfcore_core::format::{Feature, Mmap, RecordKind, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{BuildId, Endian, Heap};
use tempfile::TempDir;

const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// `spin` has a period of 80, `parse` 15, and a missing library 5. `main` calls the first two.
fn builder() -> Builder {
    let mut out = Builder::new(&Heap::global(), Endian::NATIVE);
    out.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
    out.comm(b"app", true)
        .map(KERNEL, 0x1000, b"[kernel.kallsyms]")
        .map(0x1000, 0x1000, b"/no/lib");
    out.sample(80, &[KERNEL + 0x210, KERNEL + 0x110]).sample(5, &[0x1234]);
    out.fork(1, 2).comm(b"worker", false).sample(15, &[KERNEL + 0x310, KERNEL + 0x110]);
    out
}

fn open(path: Option<&str>) -> (TempDir, Recording) {
    let folder = TempDir::new().unwrap();
    let [file, kallsyms] = ["perf.data", "kallsyms"].map(|name| folder.path().join(name));
    std::fs::write(&file, &*builder().file().unwrap()).unwrap();
    let symbols = ["main", "spin", "parse", "end"].iter().zip(1..);
    let lines = symbols.map(|(name, at)| format!("{:x} T {name}\n", KERNEL + 0x100 * at));
    std::fs::write(&kallsyms, String::from_iter(lines)).unwrap();
    let recording = Recording::builder().kallsyms(kallsyms).open(path.map_or(file, Into::into));
    (folder, recording.unwrap())
}

fn rows(report: &Report, key: Key) -> Vec<String> {
    let rows = report.rows().map(|row| {
        format!(
            "{} {} {}",
            row.field(key).unwrap().text(),
            row.self_percent(),
            row.children_percent()
        )
    });
    rows.collect()
}

#[test]
fn a_file_answers_one_question_after_another() {
    let (_folder, mut recording) = open(None);
    assert_eq!(recording.metadata().events()[0].name(), b"cpu-clock");
    let by_comm = recording.report(&Query::by([Key::Comm])).unwrap();
    assert_eq!(recording.warnings().count(), 0);

    let by_function = recording.report(&Query::by([Key::Function]).children(true)).unwrap();
    assert_eq!(rows(&by_comm, Key::Comm), ["app 85 85", "worker 15 15"]);
    assert_eq!(
        rows(&by_function, Key::Function),
        ["main 0 95", "spin 80 80", "parse 15 15", "0x0000000000000234 5 5"]
    );
    let warnings = Vec::from_iter(recording.warnings());
    assert!(matches!(warnings[..], [it] if it.subject == "/no/lib" && it.count == 1));
    assert!(matches!(warnings[0].kind, WarningKind::Unnamed { .. }));
    assert!(warnings[0].to_string().ends_with(warnings[0].remedy().unwrap()));

    let worker = Query::default().only_comm("worker").unwrap();
    let export = Export::new(Format::Folded, worker.try_clone().unwrap());
    let mut folded = Vec::new();
    recording.export(&export, &mut folded).unwrap();
    assert_eq!(folded, b"worker;main;parse 15\n");
}

#[test]
fn samples_have_their_fields_and_names() {
    let (_folder, mut recording) = open(None);
    let mut lines = Vec::new();
    let walked = recording.samples(Query::default(), |sample| -> perfcore::Result<()> {
        let names = sample.stack().map(|frame| frame.function.unwrap_or(frame.module).to_string());
        let tid = sample.fields().origin.tid;
        lines.push(format!("{} {tid} {:?}", sample.comm(), Vec::from_iter(names)));
        Ok(())
    });
    walked.unwrap();
    assert_eq!(
        lines,
        [r#"app 1 ["spin", "main"]"#, r#"app 1 ["lib"]"#, r#"worker 2 ["parse", "main"]"#]
    );

    let stop = |_: &perfcore::NamedSample<'_>| Err(Box::<dyn std::error::Error>::from("enough"));
    assert_eq!(recording.samples(Query::default(), stop).unwrap_err().to_string(), "enough");
}

#[test]
fn a_pipe_answers_coarser_questions_and_refuses_finer_ones() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&builder().pipe().unwrap()).unwrap();
    let (_folder, mut recording) = open(Some(&format!("/proc/self/fd/{}", reader.as_raw_fd())));
    drop(writer);
    recording.report(&Query::by([Key::Tid])).unwrap();
    let by_comm = recording.report(&Query::by([Key::Comm])).unwrap();
    assert_eq!(rows(&by_comm, Key::Comm), ["app 85 85", "worker 15 15"]);
    let refusal = recording.report(&Query::by([Key::Cpu])).unwrap_err();
    assert_eq!(refusal.cause(), Some(perfcore_core::Error::FinerQuery));
    assert!(refusal.to_string().ends_with("save it to a file first"), "{refusal}");
    assert!(recording.report(&Query::by([Key::Tid])).is_ok());
}

#[test]
fn several_files_are_one_recording_and_share_the_modules_of_a_build() {
    let folder = TempDir::new().unwrap();
    let paths = Vec::from_iter((0..20).map(|index| folder.path().join(index.to_string())));
    for (index, path) in paths.iter().enumerate() {
        let (mut out, mut mmap) = (builder(), Mmap::default());
        (mmap.pid, mmap.start, mmap.len, mmap.path) = (1, 0x8000, 0x1000, b"/no/app");
        mmap.build_id = BuildId::new(&[1 + index as u8 % 2; 20]);
        out.encode(|out, layout, origin| out.mmap(RecordKind::MMAP2, &mmap, layout, origin));
        out.metadata.set_text(Feature::VERSION, b"perfcore").unwrap();
        out.metadata.set_text(Feature::HOSTNAME, format!("device{index}").as_bytes()).unwrap();
        std::fs::write(path, &*out.file().unwrap()).unwrap();
    }
    for recording in [Recording::open(folder.path()), Recording::builder().open_all(&paths)] {
        let mut recording = recording.unwrap();
        let report = recording.report(&Query::by([Key::Comm])).unwrap();
        assert_eq!(Vec::from_iter(report.rows().map(|row| row.self_weight().samples)), [40, 20]);
        // The second question reads the files again.
        assert_eq!(recording.report(&Query::by([Key::Module])).unwrap().rows().count(), 2);
        let modules = recording.session.machine().modules();
        assert_eq!(modules.ids().filter(|&id| modules.path(id) == b"/no/app").count(), 2);
    }
}
