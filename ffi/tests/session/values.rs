use std::collections::BTreeMap;
use std::ffi::CString;

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};
use perfcore_ffi::session::clear::*;
use perfcore_ffi::session::profile::*;
use perfcore_ffi::session::stacks::*;
use perfcore_ffi::session::supply::*;
use perfcore_ffi::session::symbols::perfcore_session_symbolize;

use super::*;

const PID: u32 = 7;
const JIT: u64 = 0x10_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const KALLSYMS: &str =
    "ffffffff81000000 T _text\nffffffff81000100 T schedule\nffffffff81001000 T _etext\n";
const PERF_MAP: &str = "100000 10 a\n100010 10 b\n100020 fe0 c\n101000 10 d\n";

impl Library {
    fn summing(limit: usize) -> Self {
        Library::open(limit, perfcore_session_options { flags: PERFCORE_AGGREGATE, ..sized() })
    }

    /// A session that has the functions `a` to `d` of a process, and `schedule` of the kernel.
    fn with_names(limit: usize) -> Self {
        let library = Library::summing(limit);
        for (kind, names) in [(PERFCORE_FILE_KALLSYMS, KALLSYMS), (PERFCORE_FILE_JIT_MAP, PERF_MAP)]
        {
            let (path, bytes) = (c"/tmp/perf-7.map".as_ptr(), names.as_ptr().cast());
            ok(unsafe {
                perfcore_session_add_file(library.session, kind, path, bytes, names.len())
            });
        }
        library.map(PID, c"//anon", JIT, &[]);
        library.map(PERFCORE_KERNEL, c"[kernel.kallsyms]", KERNEL, &[]);
        library
    }

    fn map(&self, pid: u32, path: &CStr, start: u64, id: &[u8]) {
        let file_offset = if pid == PERFCORE_KERNEL { start } else { 0 };
        let (path, build_id, build_id_size) = (path.as_ptr(), id.as_ptr(), id.len());
        let mapping = perfcore_mapping {
            path,
            pid,
            start,
            length: 0x10000,
            file_offset,
            build_id,
            build_id_size,
            ..sized()
        };
        ok(unsafe { perfcore_session_add_mapping(self.session, &mapping) });
    }

    fn add(
        &self,
        frames: &[perfcore_frame],
        values: &[(&CStr, &CStr, i64)],
        labels: &[perfcore_label],
    ) -> perfcore_status {
        let (comm, frame_count) = (c"app".as_ptr(), frames.len());
        let stack = perfcore_stack {
            comm,
            frames: frames.as_ptr(),
            frame_count,
            pid: PID,
            tid: PID,
            ..sized()
        };
        let value = |it: &(&CStr, &CStr, i64)| perfcore_value {
            name: it.0.as_ptr(),
            unit: it.1.as_ptr(),
            amount: it.2,
        };
        let values: Vec<_> = values.iter().map(value).collect();
        unsafe {
            perfcore_session_add_values(
                self.session,
                &stack,
                values.as_ptr(),
                values.len(),
                labels.as_ptr(),
                labels.len(),
            )
        }
    }

    fn at(&self, addresses: &[u64]) -> Vec<perfcore_frame> {
        locate(self.session, PID, addresses, 1)
    }

    fn write(&self, format: u32, event: usize) -> Vec<u8> {
        unsafe extern "C" fn append(user: *mut c_void, bytes: *const c_void, size: usize) -> c_int {
            unsafe { (*user.cast::<Vec<u8>>()).extend(array(bytes.cast::<u8>(), size)) };
            0
        }
        let mut bytes = Vec::new();
        ok(unsafe {
            perfcore_session_write(
                self.session,
                format,
                event,
                0,
                Some(append),
                (&raw mut bytes).cast(),
            )
        });
        bytes
    }

    fn folded(&self, event: usize) -> String {
        String::from_utf8(self.write(PERFCORE_FORMAT_FOLDED, event)).unwrap()
    }

    fn walk(&self, mut visit: &mut dyn FnMut(&perfcore_sample)) {
        ok(unsafe { perfcore_session_walk(self.session, Some(relay), (&raw mut visit).cast()) });
    }

    /// The total of each event and stack. A frame goes by its function, or else its module and offset.
    fn by_stack(&self) -> BTreeMap<(String, Vec<String>), i64> {
        let mut totals = BTreeMap::new();
        self.walk(&mut |sum| {
            let names = array(sum.frames, sum.frame_count).iter().map(|frame| {
                let (mut symbol, module) = (ptr::null(), unsafe { &*frame.module });
                ok(unsafe { perfcore_session_symbolize(self.session, frame, 1, 0, &mut symbol) });
                match (text(unsafe { (*symbol).function }), module.kind) {
                    (name, _) if !name.is_empty() => name,
                    (_, perfcore_module_kind::PERFCORE_MODULE_FILE) => {
                        format!("{} {:x}", text(module.build_id), frame.offset - frame.flags as u64)
                    }
                    _ => "unknown".into(),
                }
            });
            let event = text(unsafe { (*sum.event).name });
            let sign = if event.ends_with("_negative") { -1 } else { 1 };
            *totals.entry((event.replace("_negative", ""), names.collect())).or_default() +=
                sign * sum.value;
        });
        totals.retain(|_, total| *total != 0);
        totals
    }
}

fn label(key: &CStr, text: Option<&CStr>, number: i64) -> perfcore_label {
    perfcore_label {
        key: key.as_ptr(),
        text: text.map_or(ptr::null(), CStr::as_ptr),
        unit: ptr::null(),
        number,
    }
}

#[test]
fn a_free_cancels_its_allocation_whatever_the_order_of_the_labels() {
    let library = Library::with_names(0);
    let frames = library.at(&[JIT + 0x10, JIT + 1]);
    let labels = |size| [label(c"size", None, size), label(c"pool", Some(c"io"), 0)];
    let mut reversed = labels(-8);
    reversed.reverse();
    ok(library.add(&frames, &[(c"total", c"bytes", 30), (c"live", c"bytes", 30)], &labels(-8)));
    ok(library.add(&frames, &[(c"live", c"", -20)], &reversed));
    ok(library.add(&frames, &[(c"live", c"bytes", -15)], &labels(9)));
    assert_eq!(
        library.add(&frames, &[(c"total", c"bytes", 1), (c"live", c"count", 1)], &[]),
        PERFCORE_INVALID_ARGUMENT
    );
    assert_eq!(library.add(&frames, &[(c"", c"", 1)], &[]), PERFCORE_INVALID_ARGUMENT);
    assert_eq!(library.add(&frames, &[], &[]), PERFCORE_INVALID_ARGUMENT);

    let mut seen = Vec::new();
    library.walk(&mut |sum| {
        let ([pool, size], event) = (array(sum.labels, sum.label_count), unsafe { &*sum.event })
        else {
            panic!()
        };
        let [name, unit, key, pool] = [event.name, event.unit, pool.key, pool.text].map(text);
        seen.push(format!(
            "{name}/{unit} {} {} {} {key}={pool} {}",
            sum.value, sum.period, sum.count, size.number
        ));
    });
    assert_eq!(
        seen,
        [
            "total/bytes 30 30 1 pool=io -8",
            "live/bytes 10 10 2 pool=io -8",
            "live/bytes -15 0 1 pool=io 9"
        ]
    );
    assert_eq!([0, 1].map(|event| library.folded(event)), ["app;a;b 30\n", "app;a;b -5\n"]);

    ok(unsafe { perfcore_session_clear(library.session) });
    for amount in [i64::MAX, i64::MAX, i64::MIN, i64::MIN, 5] {
        ok(library.add(&frames, &[(c"live", c"bytes", amount)], &[]));
    }
    assert_eq!([0, 1].map(|event| library.folded(event)), ["", "app;a;b 3\n"]);
}

#[test]
fn amounts_cancel_whatever_their_thread_is_called_meanwhile() {
    let mut random = fastrand::Rng::with_seed(8);
    for least in [1, -50].repeat(20) {
        let library = Library::with_names(0);
        let frames = library.at(&[JIT, JIT + 0x11]);
        let mut amounts: Vec<_> =
            (0..8).map(|_| (random.usize(1..3), random.i64(least..100))).collect();
        for sign in [1, -1] {
            random.shuffle(&mut amounts);
            for &(frame_count, amount) in &amounts {
                let comm = random.choice([c"one", c"two", c"three"]).unwrap().as_ptr();
                let frames = frames.as_ptr();
                let stack =
                    perfcore_stack { comm, frames, frame_count, pid: PID, tid: 9, ..sized() };
                let (name, amount) = (c"live".as_ptr(), sign * amount);
                let value = perfcore_value { name, unit: ptr::null(), amount };
                ok(unsafe {
                    perfcore_session_add_values(library.session, &stack, &value, 1, ptr::null(), 0)
                });
            }
        }
        let mut sums = Vec::new();
        library.walk(&mut |sum| sums.push(sum.value));
        assert!(sums.len() > 2 && sums.iter().all(|&sum| sum == 0), "{sums:?}");
    }
}

#[test]
fn a_process_that_is_described_again_stays() {
    let library = Library::summing(0);
    library.map(PID, c"/old", JIT, &[]);
    ok(unsafe { perfcore_session_remove_process(library.session, PID) });
    library.map(PID, c"/new", JIT, &[]);
    for _ in 0..4 {
        ok(unsafe { perfcore_session_forget(library.session) });
        assert_eq!(text(unsafe { (*library.at(&[JIT])[0].module).path }), "/new");
    }
}

#[test]
fn values_may_come_before_and_after_a_recordings_samples() {
    let mut builder = Builder::new(&Heap::global(), Endian::Big);
    builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.thread(PID, PID).sample(40, &[KERNEL + 0x100, JIT]).sample(2, &[KERNEL + 0x100, JIT]);
    let library = Library::with_names(0);
    ok(library.add(&library.at(&[JIT]), &[(c"before", c"", 1)], &[]));
    library.read(&builder.file().unwrap());
    ok(library.add(&library.at(&[JIT]), &[(c"after", c"", 2)], &[]));
    let wanted = ["app;a 1\n", "app;a;schedule 42\n", "app;a 2\n"];
    assert_eq!([0, 1, 2].map(|event| library.folded(event)), wanted);

    let reader = Library::summing(0);
    reader.read(&library.write(PERFCORE_FORMAT_PERF_DATA, 0));
    assert_eq!([1, 0, 2].map(|event| reader.folded(event)), wanted);
}

#[test]
fn perf_data_has_the_same_stacks_for_a_reader_that_has_no_files() {
    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..30 {
        let library = Library::with_names(0);
        for _ in 0..2 * round {
            // Other builds of two files take each other's place.
            let (path, start) =
                (random.choice([c"/x.so", c"/y.so"]).unwrap(), random.u64(1..3) << 32);
            library.map(PID, path, start, &[random.u8(1..4) + path.to_bytes()[1]; 20]);
            let address = |_| {
                let base = random
                    .choice([JIT, JIT + 0xff0, KERNEL + 0x100, 1 << 32, 2 << 32, 3 << 32])
                    .unwrap();
                base + random.u64(..5) * 8
            };
            let addresses: Vec<_> = (0..1 + round % 5).map(address).collect();
            let mut frames = locate(library.session, PID, &addresses, random.usize(..2));
            // A reader makes one of a run of callers that lie in no mapping.
            frames.dedup_by_key(|frame| frame.module);
            ok(library.add(&frames, &[(c"live", c"bytes", random.i64(-99..99))], &[]));
        }
        let reader = Library::summing(0);
        reader.read(&library.write(PERFCORE_FORMAT_PERF_DATA, 0));
        assert_eq!(reader.by_stack(), library.by_stack(), "round {round}");
    }
}

#[test]
fn totals_stay_exact_when_stacks_and_labels_outgrow_the_budget() {
    let mut random = fastrand::Rng::with_seed(7);
    for limit in [96 << 10, 256 << 10, 1 << 20] {
        let (library, mut wanted) = (Library::with_names(limit), [0, 0]);
        for request in 0..4000 {
            let frames = library.at(&[(); 3].map(|()| JIT + random.u64(1..0x1000)));
            let (amount, id) =
                (random.i64(-1000..1000), CString::new(request.to_string()).unwrap());
            ok(library.add(
                &frames,
                &[(c"calls", c"count", 1), (c"live", c"bytes", amount)],
                &[label(c"id", Some(&id), 0)],
            ));
            wanted = [wanted[0] + 1, wanted[1] + amount];
        }
        let (mut totals, mut labelled) = ([0, 0], 0);
        library.walk(&mut |sum| {
            totals[unsafe { (*sum.event).index } as usize] += sum.value;
            labelled += sum.label_count;
        });
        assert!(totals == wanted && labelled < 2 * 4000, "{limit}: {totals:?} {labelled}");
        let reader = Library::summing(0);
        reader.read(&library.write(PERFCORE_FORMAT_PERF_DATA, 0));
        assert_eq!(reader.by_stack().values().sum::<i64>(), wanted[0] + wanted[1]);
    }
}
