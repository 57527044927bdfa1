//! What `check` refuses beyond what stops a report.

use perfcore_core::Heap;
use perfcore_core::format::{Feature, RecordKind as K, SampleType};
use perfcore_core::generate::Dialect;
use perfcore_core::write::Builder;
use serde_json::Value;

use crate::known_profile;
use crate::support::{Sandbox, corpus};

/// The kind of the first fault, which must be the same through a pipe, and must not survive a repair.
fn verdict(file: &[u8]) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", file);
    let [direct, piped] =
        ["perfcore check --json", "cat perf.data | perfcore check --json"].map(|line| {
            let ran = sandbox
                .shell(&format!("{line} {}", if line.contains('|') { "-" } else { "perf.data" }));
            let found: Value = serde_json::from_str(&ran.stdout).unwrap();
            assert_eq!(ran.status == Some(0), found["valid"] == true);
            let first = found["faults"].as_array().unwrap().iter().find(|it| it["damage"] == true);
            first
                .map_or(&Value::Null, |fault| &fault["kind"])
                .as_str()
                .unwrap_or(&found["valid"].to_string())
                .to_owned()
        });
    assert_eq!(direct, piped);
    sandbox.shell("perfcore repair perf.data; perfcore check perf.data.repaired").ok();
    direct
}

fn word(file: &[u8], at: usize) -> usize {
    u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize
}

#[test]
fn a_wrong_size_or_offset_in_the_header_is_refused() {
    let mut builder = known_profile();
    builder.add_event(b"second", Builder::usual_attr(SampleType(0)));
    let file = builder.file().unwrap().to_vec();
    assert_eq!(verdict(&file), "true");
    let (stride, attrs, table) =
        (word(&file, 16), word(&file, 24), word(&file, 40) + word(&file, 48));
    let (ids, descriptions) = (attrs + 2 * stride - 16, word(&file, table));
    for (what, at, change, kind) in [
        ("the header's size", 8, -8, "header"),
        ("the size of the attributes", 32, 1, "header"),
        ("the size of the event types", 64, 1 << 40, "header"),
        ("an attribute's own size", attrs + 4, 8, "header"),
        ("the size of an ID section", ids + 8, -1, "header"),
        ("an ID section in the attributes", ids, 8, "header"),
        ("an ID", word(&file, ids), -1, "event"),
        ("the place of the ID in samples", attrs + stride + 24, -(1 << 16), "event"),
        ("both kinds of weight", attrs + stride + 24, 1 << 24 | 1 << 14, "event"),
        ("a feature in its own table", table, -16, "header"),
        ("a feature's size", table + 8, -1, "section"),
        ("the number of descriptions", descriptions, 1, "section"),
    ] {
        let mut changed = file.clone();
        let new = (word(&file, at) as i64 + change).to_le_bytes();
        changed[at..at + 8].copy_from_slice(&new);
        let sandbox = Sandbox::new();
        sandbox.write("perf.data", &changed);
        assert!(
            sandbox.perfcore("check --json").stdout.contains(&format!("malformed_{kind}")),
            "{what}"
        );
        assert_ne!(verdict(&changed), "true", "{what}");
    }
}

#[test]
fn a_record_or_section_without_its_fields_is_refused() {
    let (short, unknown) = ("malformed_record", "unknown_counter");
    let records: [(K, &[u64], &str); 11] = [
        (K(0), &[], short),
        (K::AUX, &[0, 0], short),
        (K::LOST, &[100, 0, 0], short),
        (K::READ, &[1], short),
        (K::NAMESPACES, &[1, 2, 0, 0], short),
        (K::TEXT_POKE, &[0, 0x0004_0004], short),
        (K::THREAD_MAP, &[2, 1, 0, 0], short),
        (K::CPU_MAP, &[0x0003_0000], short),
        (K::FINISHED_ROUND, &[0], short),
        (K::ID_INDEX, &[1, 7, 0, 0, 0], unknown),
        (K::STAT, &[7, 0, 0, 0, 0], unknown),
    ];
    for (kind, words, wanted) in records {
        let mut builder = known_profile();
        builder.encode(|out, layout, origin| match kind.is_kernel() {
            true => out.sideband((kind, 0), layout, origin, &mut |out| out.words(words.to_vec())),
            false => out.record(kind, 0, &mut |out| out.words(words.to_vec())),
        });
        assert_eq!(verdict(&builder.file().unwrap()), wanted, "{kind:?}");
    }
    let sections: [(Feature, &[u32]); 6] = [
        // Its length covers the record that follows its fields.
        (Feature::TOTAL_MEM, &[1, 0, K::FINISHED_ROUND.0, 8 << 16]),
        (Feature::HOSTNAME, &[4, 0x6161_6161]),
        (Feature::CMDLINE, &[2, 4, 0]),
        (Feature::NUMA_TOPOLOGY, &[1, 0]),
        (Feature::GROUP_DESC, &[1, 4, 0, 0, 2]),
        (Feature::TRACING_DATA, &[1, 2]),
    ];
    for (feature, numbers) in sections {
        let mut builder = known_profile();
        let section = &mut builder.metadata;
        section
            .encode_feature(feature, &mut |_, out| numbers.iter().try_for_each(|&it| out.u32(it)))
            .unwrap();
        for form in [builder.file(), builder.pipe()] {
            assert_eq!(verdict(&form.unwrap()), "malformed_section", "{feature:?}");
        }
    }
}

#[test]
fn a_broken_line_in_a_tracepoints_format_is_refused() {
    let place = |file: &[u8], text: &[u8]| file.windows(text.len()).position(|it| it == text);
    let mut files = (0..).map(|seed| Dialect::Simpleperf.valid(&Heap::global(), seed).unwrap());
    let sound = files.find(|file| place(file.bytes(), b"tracing").is_some()).unwrap();
    for text in ["header_event", "format:", "field:u64", "offset:16;\tsize:8", "print fmt"] {
        let mut file = sound.bytes().to_vec();
        file[place(sound.bytes(), text.as_bytes()).unwrap()] += 1;
        assert!(verdict(&file).starts_with("malformed_"), "{text}");
    }
}

#[test]
#[cfg(feature = "zstd")]
fn the_generators_damage_to_a_records_size_is_refused() {
    let (sandbox, mut tried) = (Sandbox::new(), 0);
    for (dialect, seed) in Dialect::ALL.iter().cycle().zip(0..240) {
        let damaged = dialect.nearly_valid(&Heap::global(), seed).unwrap();
        if damaged.damage() == Some("the size of a record") {
            sandbox.write("perf.data", damaged.bytes());
            assert_eq!(sandbox.perfcore("check").status, Some(1), "{dialect:?} {seed}");
            tried += 1;
        }
    }
    assert!(tried > 10, "{tried}");
}

#[test]
#[ignore = "needs corpus"]
fn only_the_broken_public_recordings_are_refused() {
    let sandbox = Sandbox::new();
    let is_refused = |path: &std::path::PathBuf| {
        !sandbox
            .command(crate::support::PERFCORE)
            .arg("check")
            .arg(path)
            .output()
            .unwrap()
            .status
            .success()
    };
    let refused = corpus::recordings().into_iter().filter(is_refused);
    let mut names = Vec::from_iter(refused.map(|it| it.file_name().unwrap().display().to_string()));
    names.sort();
    assert_eq!(names, ["sleep.compressed2.pipe.data"], "only this has text after its records");
}
