//! Recordings of Android's simpleperf, which are made up here.

#[cfg(feature = "java")]
mod dex;
#[cfg(feature = "java")]
mod dex_builder;
#[cfg(feature = "java")]
mod mapping;
#[cfg(feature = "java")]
mod stacks;
mod tables;

use perfcore_core::format::{Feature, Mmap, RecordKind, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

use crate::support::Sandbox;

const ELF: u32 = 2;
const DEX: u32 = 3;
const PERF_MAP: u32 = 4;

/// The address, size and name of a function.
type Symbol<'a> = (u64, u32, &'a str);

/// One process, and the tables of its files in both of simpleperf's forms.
struct App {
    builder: Builder,
    sections: [Vec<u8>; 2],
}

impl App {
    fn new() -> Self {
        let mut builder = Builder::new(&Heap::global(), Endian::Little);
        builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
        builder.comm(b"app", false);
        App { builder, sections: Default::default() }
    }

    /// Maps a part of a file. Without a protection, the record is a bare `MMAP`.
    fn map(&mut self, path: &str, [start, len, offset]: [u64; 3], protection: Option<u32>) {
        let kind = protection.map_or(RecordKind::MMAP, |_| RecordKind::MMAP2);
        let mut mmap = Mmap::default();
        (mmap.start, mmap.len, mmap.file_offset) = (start, len, offset);
        (mmap.path, mmap.protection) = (path.as_bytes(), protection.unwrap_or(5));
        self.builder.encode(|out, layout, origin| {
            (mmap.pid, mmap.tid) = (origin.pid, origin.tid);
            out.mmap(kind, &mmap, layout, origin)
        });
    }

    /// Adds a table. `offsets` are those of the dex files, or that of `lowest`.
    fn list(&mut self, path: &str, kind: u32, lowest: u64, symbols: &[Symbol], offsets: &[u64]) {
        let count = |len: usize| (len as u32).to_le_bytes();
        let mut old = [path.as_bytes(), &[0], &kind.to_le_bytes(), &lowest.to_le_bytes()].concat();
        let mut new =
            [nested(1, path.as_bytes()), number(2, kind.into()), number(3, lowest)].concat();
        old.extend(count(symbols.len()));
        for &(address, size, name) in symbols {
            old.extend(
                [&address.to_le_bytes()[..], &size.to_le_bytes(), name.as_bytes(), &[0]].concat(),
            );
            let fields = [number(1, address), number(2, size.into()), nested(3, name.as_bytes())];
            new.extend(nested(4, &fields.concat()));
        }
        if kind == DEX {
            old.extend(count(offsets.len()));
            new.extend(nested(
                5,
                &nested(1, &Vec::from_iter(offsets.iter().flat_map(|&it| varint(it)))),
            ));
        } else {
            new.extend(nested(6, &number(1, offsets.first().copied().unwrap_or(u64::MAX))));
        }
        old.extend(offsets.iter().flat_map(|offset| offset.to_le_bytes()));
        for (section, file) in self.sections.iter_mut().zip([old, new]) {
            section.extend([&count(file.len())[..], &file].concat());
        }
    }

    /// A folder with `perf.data`, and with `old.data` in the older form.
    fn sandbox(mut self) -> Sandbox {
        let sandbox = Sandbox::new();
        let forms =
            [("old.data", Feature::SIMPLEPERF_FILE), ("perf.data", Feature::SIMPLEPERF_FILE2)];
        for ((name, feature), section) in forms.into_iter().zip(&self.sections) {
            let metadata = &mut self.builder.metadata;
            metadata.encode_feature(Feature::SIMPLEPERF_FILE, &mut |_, _| Ok(())).unwrap();
            metadata.encode_feature(feature, &mut |_, out| out.bytes(section)).unwrap();
            sandbox.write(name, self.builder.file().unwrap());
        }
        sandbox
    }
}

fn varint(number: u64) -> Vec<u8> {
    match number >> 7 {
        0 => vec![number as u8],
        rest => [vec![number as u8 | 0x80], varint(rest)].concat(),
    }
}

fn number(tag: u8, value: u64) -> Vec<u8> {
    [vec![tag << 3], varint(value)].concat()
}

fn nested(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 2], &varint(bytes.len() as u64)[..], bytes].concat()
}

/// The functions of each sample, innermost first. Both forms and a pipe must give the same.
fn stacks(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let script = format!("perfcore script -F ip,sym {flags}");
    let text = sandbox.shell(&format!("{script} -i perf.data")).ok();
    assert_eq!(sandbox.shell(&format!("{script} -i old.data")).ok(), text);
    assert_eq!(sandbox.shell(&format!("cat old.data | {script} -i -")).ok(), text);
    let names = |stack: &str| {
        Vec::from_iter(stack.lines().filter_map(|line| Some(line.trim().split_once(' ')?.1)))
            .join(" ")
    };
    text.trim().split("\n\n").map(names).collect()
}
