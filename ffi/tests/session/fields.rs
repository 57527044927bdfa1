//! Records are spelled out here word by word, so that the encoder cannot share a fault with the parser.

use std::cell::Cell;

use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{
    Attr, BranchSampleType, Feature, ReadFormat, RecordKind, SampleType as S,
};
use perfcore_core::write::{Builder, Encoder};
use perfcore_core::{Endian, Heap, Result};
use perfcore_ffi::session::fields::{perfcore_field_kind::*, *};
use perfcore_ffi::session::header::*;
use perfcore_ffi::session::read::perfcore_session_event;

use super::*;

const ENDIANS: [Endian; 2] = [Endian::Little, Endian::Big];
const KERNEL: u64 = 0xffff_ffff_8100_0000;

fn recording(endian: Endian, attr: Attr) -> Builder {
    let mut builder = Builder::new(&Heap::global(), endian);
    builder.add_event(b"event", attr).map(KERNEL, 0x1000, b"[kernel.kallsyms]_text");
    builder.thread(7, 8).comm(b"app", true).map(0x1000, 0x1000, b"/old");
    builder
}

/// Adds a sample with the usual fields, of which `rest` writes those after the period.
fn add_sample(builder: &mut Builder, rest: &dyn Fn(&mut Encoder<'_>) -> Result<()>) {
    builder.encode(|out, _, origin| {
        out.record(RecordKind::SAMPLE, 2, &mut |out| {
            out.words([100, 0x1010])?;
            out.pair(7, 8)?;
            out.u64(origin.time.unwrap())?;
            out.pair(3, 0)?;
            out.u64(55)?;
            rest(out)
        })
    });
}

/// Reads `bytes` with `check` as one of the callbacks, and returns how often it was called.
fn each<T>(
    bytes: &[u8],
    options: perfcore_session_options,
    mut check: impl FnMut(*mut perfcore_session, &T),
) -> usize {
    let (session, mut calls) = (Cell::new(ptr::null_mut()), 0);
    let mut visit: &mut dyn FnMut(&T) = &mut |item| {
        calls += 1;
        check(session.get(), item);
    };
    let library =
        Library::open(0, perfcore_session_options { user: (&raw mut visit).cast(), ..options });
    session.set(library.session);
    library.read(bytes);
    calls
}

fn each_sample(bytes: &[u8], check: impl FnMut(*mut perfcore_session, &perfcore_sample)) -> usize {
    each(bytes, perfcore_session_options { on_sample: Some(relay), ..sized() }, check)
}

fn module_at(session: *mut perfcore_session, pid: u32, address: u64) -> String {
    text(unsafe { (*locate(session, pid, &[address], 1)[0].module).path })
}

#[test]
fn every_field_of_a_sample_has_its_value_in_either_byte_order() {
    let some =
        S::READ | S::CALLCHAIN | S::BRANCH_STACK | S::REGS_USER | S::STACK_USER | S::REGS_INTR;
    let more = S::WEIGHT_STRUCT | S::DATA_SRC | S::TRANSACTION | S::PHYS_ADDR | S::CGROUP | S::AUX;
    let mut attr = Builder::usual_attr(some | more | S::DATA_PAGE_SIZE | S::CODE_PAGE_SIZE);
    (attr.read_format, attr.sample_regs_user, attr.sample_regs_intr) =
        (ReadFormat(0b11111), 0b101, 0b10);
    attr.branch_sample_type = BranchSampleType::HW_INDEX | BranchSampleType::COUNTERS;
    // Mispredicted, aborted, 0x1234 cycles, type 15, speculation 2, new type 5 and privilege 1.
    for (endian, flags) in ENDIANS.into_iter().zip([0x56f1_2349, 0x9123_4f94_8000_0000]) {
        let mut builder = recording(endian, attr);
        add_sample(&mut builder, &|out| {
            out.words([1, 900, 800, 55, 100, 4])?;
            out.words([2, -512i64 as u64, 0x1010])?;
            out.words([1, 6, KERNEL + 8, 0x1020, flags, 0x21])?;
            out.words([2, 11, 12, 8])?;
            out.bytes(b"stack...")?;
            out.words([5, 0x0003_0002_0000_0001, 21, 22, 1, 13, 23, 24, 25, 26, 8])?;
            out.bytes(b"aux data")
        });
        let calls = each_sample(&builder.file().unwrap(), |session, it| {
            let [reading] = array(it.readings, it.reading_count) else { panic!() };
            assert_eq!(
                [it.time_enabled, it.time_running, reading.value, reading.id, reading.lost],
                [900, 800, 55, 100, 4]
            );
            assert_eq!(array(it.callchain, it.callchain_count), [-512i64 as u64, 0x1010]);
            let [branch] = array(it.branches, it.branch_count) else { panic!() };
            assert_eq!(
                (it.branch_hardware_index, branch.cycles, branch.counters),
                (6, 0x1234, 0x21)
            );
            let bits = [
                branch.is_mispredicted,
                branch.is_predicted,
                branch.is_in_transaction,
                branch.is_aborted,
            ];
            assert_eq!(bits, [true, false, false, true]);
            assert_eq!(
                [branch.kind, branch.speculation, branch.new_kind, branch.privilege],
                [15, 2, 5, 1]
            );
            let ends = [branch.from, branch.to, 0x5000].map(|end| module_at(session, it.pid, end));
            assert_eq!(ends, ["[kernel.kallsyms]", "/old", "[unknown]"]);
            let registers =
                |set: &perfcore_registers| (set.abi, set.mask, array(set.values, set.count));
            assert_eq!(registers(&it.user_registers), (2, 0b101, &[11, 12][..]));
            assert_eq!(registers(&it.interrupt_registers), (1, 0b10, &[13][..]));
            assert_eq!(array(it.user_stack.cast::<u8>(), it.user_stack_size), b"stack");
            assert_eq!((it.weight, it.weight2, it.weight3), (1, 2, 3));
            assert_eq!([it.data_source, it.transaction, it.physical_address], [21, 22, 23]);
            assert_eq!([it.cgroup, it.data_page_size, it.code_page_size], [24, 25, 26]);
            assert_eq!(array(it.aux.cast::<u8>(), it.aux_size), b"aux data");
            let record = unsafe { &*it.record };
            assert_eq!(
                (record.id, record.misc, record.tid, record.cpu, record.time),
                (100, 2, 8, 3, it.time)
            );
        });
        assert_eq!(calls, 1);
    }
}

const FORMAT: &str = "name: probe\nID: 9\nformat:\n\
    \tfield:short delta;\toffset:0;\tsize:2;\tsigned:1;\n\
    \tfield:unsigned char mac[2];\toffset:2;\tsize:2;\tsigned:0;\n\
    \tfield:char comm[4];\toffset:4;\tsize:4;\tsigned:1;\n\
    \tfield:int pair[2];\toffset:8;\tsize:8;\tsigned:1;\n\
    \tfield:__data_loc char[] path;\toffset:16;\tsize:4;\tsigned:1;\n\
    \tfield:__rel_loc u16[] ports;\toffset:20;\tsize:4;\tsigned:0;\n\
    \tfield:const char * where;\toffset:24;\tsize:8;\tsigned:0;\n\
    \tfield:u64 beyond;\toffset:400;\tsize:8;\tsigned:0;\n\nprint fmt: \"\"\n";

fn traced(endian: Endian, format: &str, raw: &dyn Fn(&mut Encoder<'_>) -> Result<()>) -> Builder {
    let mut attr = Builder::usual_attr(S::RAW);
    (attr.kind, attr.config) = (Attr::KIND_TRACEPOINT, 9);
    let mut builder = recording(endian, attr);
    let formats = &[FormatText::parse(b"test", format.as_bytes()).unwrap()];
    let files = TracingFiles::of_formats(8, formats);
    builder
        .metadata
        .encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))
        .unwrap();
    add_sample(&mut builder, &|out| out.u32(44).and_then(|()| raw(out)));
    builder
}

#[test]
fn tracepoint_fields_are_numbers_text_or_arrays() {
    for endian in ENDIANS {
        let mut builder = traced(endian, FORMAT, &|out| {
            out.u16(-2i16 as u16)?;
            out.bytes(b"\x00\xfffull")?;
            out.pair(-1i32 as u32, 70_000)?;
            out.pair(8 << 16 | 32, 4 << 16 | 16)?;
            out.u64(KERNEL)?;
            out.bytes(b"/bin/sh\0")?;
            out.u16(80).and(out.u16(443))
        });
        for bytes in [builder.file().unwrap(), builder.pipe().unwrap()] {
            let calls = each_sample(&bytes, |_, sample| {
                let field =
                    |name: &CStr| unsafe { perfcore_sample_field(sample, name.as_ptr()).as_ref() };
                let value = |name| {
                    let it = field(name).unwrap();
                    let numbers = array(it.numbers, it.count).iter().map(|&number| number as i64);
                    (it.kind, it.is_signed, text(it.text), numbers.collect::<Vec<_>>())
                };
                assert_eq!(value(c"delta"), (PERFCORE_FIELD_NUMBER, true, "".into(), vec![-2]));
                assert_eq!(value(c"mac"), (PERFCORE_FIELD_ARRAY, false, "".into(), vec![0, 255]));
                assert_eq!(value(c"comm"), (PERFCORE_FIELD_TEXT, true, "full".into(), vec![]));
                assert_eq!(
                    value(c"pair"),
                    (PERFCORE_FIELD_ARRAY, true, "".into(), vec![-1, 70_000])
                );
                assert_eq!(value(c"path").2, "/bin/sh");
                assert_eq!(value(c"ports").3, [80, 443]);
                assert_eq!(field(c"where").unwrap().number, KERNEL);
                assert!(field(c"beyond").is_none() && sample.field_count == 7);
            });
            assert_eq!(calls, 1);
        }
    }
}

#[test]
fn any_format_gives_fields_inside_the_sample() {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..300 {
        let mut format = String::from("name: probe\nID: 9\n");
        for _ in 0..random.usize(..40) {
            let kinds = [
                "int a",
                "char b[4]",
                "u64 c[0]",
                "__data_loc char[] d",
                "__rel_loc u32[] e",
                "[",
                "",
            ];
            let (kind, offset, size) =
                (random.choice(kinds).unwrap(), random.u8(..50), random.u8(..50));
            format += &format!("field:{kind}; offset:{offset}; size:{size}; signed:1;\n");
        }
        let raw: Vec<_> = (0..44).map(|_| random.u8(..30) * random.u8(..2)).collect();
        let file =
            traced(ENDIANS[random.usize(..2)], &format, &|out| out.bytes(&raw)).file().unwrap();
        each_sample(&file, |_, sample| {
            let fields = array(sample.fields, sample.field_count);
            for field in fields {
                assert!(field.bytes.addr() - sample.raw.addr() + field.byte_count <= 44);
                assert!(field.count + text(field.text).len() <= field.byte_count);
            }
            assert!(fields.iter().map(|field| field.byte_count).sum::<usize>() <= 4 * 44);
            seen += fields.len();
        });
    }
    assert!(seen > 300, "{seen}");
}

#[test]
fn a_record_has_its_time_and_thread_and_is_seen_before_it_takes_effect() {
    for endian in ENDIANS {
        let mut builder = recording(endian, Builder::usual_attr(S(0)));
        builder.origin.cpu = Some(5);
        builder.map(0x1000, 0x1000, b"/new").sample(1, &[0x1010]);
        // A recorder leaves the trailer of what it synthesizes zero.
        builder.encode(|out, _, _| {
            out.record(RecordKind::COMM, 0, &mut |out| out.pair(20, 21).and(out.zeros(8 + 32)))
        });
        let mut seen = Vec::new();
        let options = perfcore_session_options { on_record: Some(relay), ..sized() };
        each(&builder.file().unwrap(), options, |session, it: &perfcore_record| {
            seen.push(((it.kind, it.pid, it.tid, it.cpu, it.time), module_at(session, 7, 0x1010)));
        });
        assert!(seen.contains(&((10, 7, 8, 5, 1_000_003_000), "/old".into())), "{seen:?}");
        assert!(seen.contains(&((9, 7, 8, 5, 1_000_004_000), "/new".into())), "{seen:?}");
        assert!(seen.iter().any(|it| it.0 == (3, 20, 21, u32::MAX, 0)), "{seen:?}");
    }
}

#[test]
fn an_attribute_is_whole_and_in_this_machines_layout() {
    let mut random = fastrand::Rng::with_seed(8);
    for endian in ENDIANS {
        let mut stored = [0; 136];
        random.fill(&mut stored);
        let mut attr = Attr::parse(&stored, endian).unwrap();
        (attr.size, attr.sample_type, attr.aux_action) = (144, S::IP, 0b110);
        let mut pipe = Builder::new(&Heap::global(), endian).pipe().unwrap();
        pipe.truncate(16);
        let mut body =
            |out: &mut Encoder<'_>| out.bytes(&attr.to_bytes(endian)).and(out.words([44, 70, 71]));
        Encoder::new(&mut pipe, endian).record(RecordKind::ATTR, 0, &mut body).unwrap();
        let (library, mut event) = (Library::open(0, sized()), ptr::null());
        library.read(&pipe);
        ok(unsafe { perfcore_session_event(library.session, 0, &mut event) });
        let event = unsafe { &*event };
        let wanted = [&attr.to_bytes(Endian::NATIVE)[..], &44u64.to_ne_bytes(), &[0; 112]].concat();
        assert_eq!(array(event.attr.cast::<u8>(), event.attr_size), wanted);
        assert_eq!(
            wanted[116..120],
            if cfg!(target_endian = "big") { [0x60, 0, 0, 0] } else { [6, 0, 0, 0] }
        );
        assert_eq!(array(event.ids, event.id_count), [70, 71]);
    }
}

#[test]
fn features_are_there_in_a_callback() {
    for endian in ENDIANS {
        let mut builder = recording(endian, Builder::usual_attr(S(0)));
        let metadata = &mut builder.sample(1, &[0x1010]).metadata;
        metadata.set_text(Feature::HOSTNAME, b"box").unwrap();
        metadata.set_command_line(&[b"perf", b"a b"]).unwrap();
        metadata.encode_feature(Feature::NRCPUS, &mut |_, out| out.pair(8, 6)).unwrap();
        metadata.encode_feature(Feature(50), &mut |_, out| out.bytes(b"unknown!")).unwrap();
        let mut pipe = builder.pipe().unwrap();
        Encoder::new(&mut pipe, endian).pipe_feature(Feature::BPF_BTF, &[1; 40_000]).unwrap();
        let feature = |session, number| {
            let (mut bytes, mut size) = (ptr::null(), 0);
            let status =
                unsafe { perfcore_session_feature(session, number, &mut bytes, &mut size) };
            (status, array(bytes.cast::<u8>(), size))
        };
        let calls = each_sample(&builder.file().unwrap(), |session, _| {
            let mut header = ptr::null();
            ok(unsafe { perfcore_session_header(session, &mut header) });
            let it = unsafe { &*header };
            assert_eq!([it.hostname, it.arch].map(text), ["box", ""]);
            let &[first, second, end] = array(it.arguments, it.argument_count + 1) else {
                panic!()
            };
            assert_eq!(
                ([first, second].map(text), end),
                (["perf", "a b"].map(String::from), ptr::null())
            );
            assert_eq!(
                (it.cpus_available, it.cpus_online, it.is_big_endian),
                (8, 6, endian == Endian::Big)
            );
            assert_eq!(feature(session, 50), (PERFCORE_OK, &b"unknown!"[..]));
            assert_eq!([51, 256 + 50].map(|number| feature(session, number).0), [PERFCORE_END; 2]);
        });
        assert_eq!(calls, 1);
        for (limit, wanted) in
            [(0, (PERFCORE_OK, &[1; 40_000][..])), (4 << 20, (PERFCORE_UNSUPPORTED, &[]))]
        {
            let library = Library::open(limit, sized());
            library.read(&pipe);
            assert_eq!(feature(library.session, Feature::BPF_BTF.0.into()), wanted);
        }
    }
}

#[test]
fn waits_are_samples_of_an_ordinary_event() {
    let builder = &mut scheduler::Scheduler::known([b"app", b"holder", b"other"]).builder;
    for bytes in [builder.file().unwrap(), builder.pipe().unwrap()] {
        let mut waits = Vec::new();
        each_sample(&bytes, |_, sample| {
            if text(unsafe { (*sample.event).name }) == "offcpu-time" {
                let milliseconds = sample.period / scheduler::MILLISECOND;
                waits.push(format!("{} {milliseconds} {}", text(sample.comm), sample.frame_count));
            }
        });
        assert_eq!(waits, ["app 11 2", "app 4 2", "holder 7 2", "other 6 2"]);
    }
}
