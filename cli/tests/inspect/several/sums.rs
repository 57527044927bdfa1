//! Each row of the report of several files is the sum of the rows of their single reports.

use perfcore_core::format::{
    CpuMode, Feature, Mmap, ReadFormat, Reading, RecordKind, Sample, SampleType,
};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::write::Builder;
use perfcore_core::{BuildId, Endian, Heap};

use super::{assert_is_sum, set_part};
use crate::support::{Sandbox, corpus};

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }
}

const CODE: u64 = 0x40_0000;
const GENERATED: u64 = 0x70_0000;

/// A block of embedded names with four functions from `start` on, whose names tell the build.
pub fn names(kind: u32, path: &str, numbers: &[u64], start: u64, build: &str) -> Vec<u8> {
    let mut block = [path.as_bytes(), b"\0"].concat();
    numbers.iter().for_each(|number| block.extend(number.to_le_bytes()));
    for index in 0..4 {
        block.extend((start + index * 0x100).to_le_bytes());
        block.extend(0x100u32.to_le_bytes());
        block.extend(format!("{build}_{index}\0").bytes());
    }
    [&kind.to_le_bytes()[..], &(block.len() as u32).to_le_bytes(), &block].concat()
}

/// A file in which the same IDs, paths and addresses stand for other things than in the next one.
/// Its run decides all that a real run has in common, and its machine the rest of that.
fn colliding_file(random: &mut Random, index: u64) -> Vec<u8> {
    let endian = [Endian::Little, Endian::Big][random.below(2) as usize];
    let mut builder = Builder::new(&Heap::global(), endian);
    let (run, first_event) = (random.below(4), random.below(3));
    let (machine, has_stacks) = (run % 2, random.below(4) != 0);
    let events = 1 + random.below(3);
    let name_of =
        |event: u64| ["cpu-clock", "cycles", "counted"][((first_event + event) % 3) as usize];
    for event in 0..events {
        let mut attr = Builder::usual_attr(SampleType::default());
        attr.sample_type.set(SampleType::CALLCHAIN, has_stacks);
        attr.sample_type.set(SampleType::READ, name_of(event) == "counted");
        attr.read_format = ReadFormat::ID;
        builder.add_event(name_of(event).as_bytes(), attr);
    }
    builder.metadata.set_text(Feature::HOSTNAME, b"device").unwrap();
    builder.metadata.set_text(Feature::VERSION, b"perfcore").unwrap();
    set_part(&mut builder, run, 1000 * index);
    builder.origin.time = Some((1 + random.below(5)) * 1_000_000_000);

    // Two kernels at one address, and one kernel at two.
    let kernel = crate::TEXT + run / 2 * 0x100;
    let (app, library) = (1 + random.below(2), 1 + random.below(2));
    let id = |number: u64| BuildId::new(&number.to_le_bytes()).unwrap();
    let listed =
        [("[kernel.kallsyms]", 10 + machine, CpuMode::Kernel), ("/listed", library, CpuMode::User)];
    let table = &mut |_: &_, out: &mut perfcore_core::write::Encoder<'_>| {
        listed.iter().try_for_each(|&(path, number, mode)| {
            out.record(RecordKind::BUILD_ID, mode as u16, &mut |out| {
                out.u32(u32::MAX)?;
                out.bytes(id(number).as_bytes()).and_then(|()| out.zeros(16))?;
                out.padded_string(path.as_bytes())
            })
        })
    };
    builder.metadata.encode_feature(Feature::BUILD_ID, table).unwrap();
    let blocks = [
        1u32.to_le_bytes().to_vec(),
        names(1, "[kernel.kallsyms]", &[0], kernel, &format!("kernel{machine}")),
        names(3, "/app", &[app, 0], 0, &format!("app{app}")),
        names(3, "/listed", &[7, 0], 0, &format!("listed{library}")),
        names(3, "/unproven", &[7, 0], 0, &format!("unproven{run}")),
        names(3, "/tmp/perf-1.map", &[0, 0], GENERATED, &format!("jit{index}")),
    ];
    let section =
        &mut |_: &_, out: &mut perfcore_core::write::Encoder<'_>| out.bytes(&blocks.concat());
    builder.metadata.encode_feature(EMBEDDED_NAMES_FEATURE, section).unwrap();

    // Whatever is left out here must stay unknown, although other files have it.
    if random.below(4) != 0 {
        builder.map(kernel, 0x1000, b"[kernel.kallsyms]_text");
    }
    if random.below(4) != 0 {
        builder.comm(format!("comm{}", random.below(3)).as_bytes(), false);
    }
    let files = [("/app", Some(id(app))), ("/listed", None), ("/unproven", None), ("//anon", None)];
    for ((path, build_id), start) in files.into_iter().zip((CODE..).step_by(0x10_0000)) {
        let (path, inode) = (path.as_bytes(), if build_id.is_some() { 0 } else { 7 });
        let mut mmap = Mmap::default();
        (mmap.pid, mmap.tid, mmap.start, mmap.len, mmap.protection) = (1, 1, start, 0x1000, 5);
        (mmap.path, mmap.build_id, mmap.inode) = (path, build_id, inode);
        if random.below(5) != 0 {
            builder
                .encode(|out, layout, origin| out.mmap(RecordKind::MMAP2, &mmap, layout, origin));
        }
    }
    let mut count = 0;
    for _ in 0..40 {
        builder.thread(1, 1 + random.below(2) as u32).event = random.below(events) as usize;
        let stack = [(); 3].map(|()| {
            let start = [kernel, CODE, CODE + 0x10_0000, CODE + 0x20_0000, GENERATED];
            start[random.below(5) as usize] + 0x10 + random.below(4) * 0x100
        });
        let period = 1 + random.below(100);
        if name_of(builder.event as u64) == "counted" {
            count += period;
            counted_sample(&mut builder, CODE + 0x10, count);
        } else {
            builder.sample(period, &stack);
        }
    }
    let bytes = if random.below(4) == 0 { builder.pipe() } else { builder.file() };
    bytes.unwrap().to_vec()
}

/// Adds a sample in user code that reads its own counter, as with `:S`.
pub fn counted_sample(builder: &mut Builder, ip: u64, value: u64) {
    let words = [value, Builder::id_of(builder.event)].map(u64::to_ne_bytes);
    builder.encode(|out, layout, &origin| {
        let mut sample = Sample::default();
        sample.reading = Reading::parse(words.as_flattened(), Endian::NATIVE, ReadFormat::ID);
        (sample.origin, sample.ip) = (origin, Some(ip));
        out.sample(CpuMode::User as u16, &sample, layout)
    });
}

#[test]
fn nothing_of_one_file_names_or_weighs_a_sample_of_another() {
    let mut all_rows = String::new();
    for seed in 0..24 {
        let (sandbox, random) = (Sandbox::new(), &mut Random(seed));
        let files = Vec::from_iter((0..2 + random.below(5)).map(|index| {
            sandbox.write(&format!("{seed}.{index}"), colliding_file(random, index));
            format!("{seed}.{index}")
        }));
        let keys = ["comm,dso,sym", "pid,tid,sym", "sym --max-memory 8M"][seed as usize % 3];
        all_rows.extend(assert_is_sum(&sandbox, &files, &format!("--sort {keys}")).into_keys());
    }
    for name in
        ["kernel0_", "kernel1_", "app1_", "app2_", "listed1_", "listed2_", "unproven3_", "jit1_"]
    {
        assert!(all_rows.contains(name), "no function of {name} was named");
    }
}

#[test]
fn made_up_files_of_every_dialect_add_up() {
    let sandbox = Sandbox::new();
    sandbox.perfcore("generate all -n 36 --damaged 0 --dialect all").ok();
    for seeds in Vec::from_iter(0..36).chunks(9) {
        let files = Vec::from_iter(seeds.iter().map(|seed| format!("all/valid-{seed}.data")));
        assert_is_sum(&sandbox, &files, "--no-children --sort pid,comm,dso,sym,trace");
    }
}

#[test]
#[ignore = "needs corpus"]
fn the_public_recordings_add_up() {
    let sandbox = Sandbox::new();
    let files = corpus::recordings().into_iter().map(|path| path.display().to_string());
    let is_read = |file: &String| sandbox.perfcore(&format!("evlist -i {file}")).status == Some(0);
    // A C++ name gains its parameters once any file has an overload of it.
    assert_is_sum(
        &sandbox,
        &Vec::from_iter(files.filter(is_read)),
        "--no-demangle --sort pid,comm,dso,sym",
    );
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn the_parts_of_linux_perf_and_two_builds_at_one_path_add_up() {
    let sandbox = Sandbox::new();
    let source = "#include <signal.h>\n#include <time.h>\n#include <unistd.h>\n\
        __attribute__((noinline)) void NAME(long until) {\
            while (clock() < until) for (volatile int i = 0; i < 100000; i++); }\n\
        int main(int argc, char **argv) { NAME(200000); if (argc > 1) kill(getppid(), SIGUSR2); NAME(400000); }";
    sandbox.write("app.c", source);
    let record = "record -e cpu-clock:u -g";
    let line = format!(
        "mkdir all; cc -DNAME=first app.c -o app; perfcore {record} -o all/own ./app
        cc -DNAME=second app.c -o app; perf {record} --switch-output=signal -o all/part ./app switch
        ls -d all/*"
    );
    let files = Vec::from_iter(sandbox.shell(&line).ok().lines().map(String::from));
    assert_eq!(files.len(), 3, "{files:?}");
    let rows = assert_is_sum(&sandbox, &files, "--sort pid,comm,dso,sym");
    assert!(rows.keys().any(|row| row.contains(r#""dso":"app""#)));
    let first = |files: &str| super::rows(&sandbox, &format!("-S first --sort sym -i {files}"));
    assert!(!first("all/own").is_empty() && first("all/own") == first("all"));
}
