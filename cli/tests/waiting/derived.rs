//! Waits in recordings that do not hold them as such.

use perfcore::{Key, Query, Recording};
use perfcore_core::format::{Attr, Context, Feature, Sample, SampleType};
use perfcore_core::write::{Builder, Encoder};
use perfcore_core::{Endian, Heap};

use crate::support::Sandbox;
use crate::support::scheduler::*;
use crate::{assert_has, report, weight};

pub fn known() -> Sandbox {
    Scheduler::known([b"app", b"holder", b"other"]).sandbox()
}

fn rows(sandbox: &Sandbox, event: &str, keys: &str, flags: &str) -> Vec<String> {
    let rows = report(sandbox, event, keys, &format!("--kallsyms kallsyms {flags}")).into_iter();
    rows.map(|(row, time)| format!("{row}: {}", time as f64 / MILLISECOND as f64)).collect()
}

#[test]
fn a_wait_has_its_states_its_stack_and_its_waker() {
    let sandbox = known();
    assert_eq!(
        rows(&sandbox, "offcpu-time", "comm,state", ""),
        [
            "app runnable: 7",
            "app sleeping: 8",
            "holder runnable: 1",
            "holder uninterruptible: 6",
            "other sleeping: 6"
        ]
    );
    assert_eq!(
        rows(&sandbox, "offcpu-time", "comm,sym,waker", ""),
        [
            "app lock holder: 11",
            "app work [not asleep]: 4",
            "holder disk [interrupt]: 7",
            "other lock [never woken]: 6"
        ]
    );
    assert_eq!(rows(&sandbox, "wall-time", "comm", ""), ["app: 25", "holder: 24", "other: 10"]);
}

#[test]
fn a_range_of_time_has_only_its_part_of_a_wait() {
    let flags = "--comms app --time 2.008,2.011999999";
    assert_eq!(rows(&known(), "offcpu-time", "state", flags), ["runnable: 2", "sleeping: 2"]);
}

#[test]
fn every_view_takes_the_derived_events() {
    let sandbox = known();
    let run = |line: &str| sandbox.perfcore(&format!("{line} --kallsyms kallsyms")).ok();
    let folded = run("export --format folded -e offcpu-time");
    assert_eq!(weight(&folded, "app;main;lock"), 11e6, "{folded}");
    assert_has(&run("report --stdio --sort waker"), "of event 'offcpu-time'");
    assert_eq!(run("report -e wall-time").matches("of event").count(), 1);
    assert_has(&run("diff perf.data perf.data"), "offcpu-time");
    assert_has(&run("export --format flamegraph -e wall-time"), r#"data-period="59000000""#);
    let firefox = sandbox.perfcore("export --format firefox -e wall-time --comms other").json();
    assert_eq!(firefox["threads"][0]["samples"]["weight"], serde_json::json!([1.0; 10].to_vec()));
    // Programs that read perf's output get each record once.
    assert!(!run("script").contains("offcpu-time"));
    let script = run("script -e offcpu-time -F comm,period,trace");
    assert_has(&script, "11000000 state=sleeping runnable=3000000 waker=holder");

    let mut recording = Recording::open(sandbox.path("perf.data")).unwrap();
    let report = recording.report(&Query::by([Key::Comm]).only_comm("other").unwrap()).unwrap();
    let periods = [2, 3].map(|event| report.rows_of(event).next().unwrap().self_weight().period);
    assert_eq!(periods, [6 * MILLISECOND, 10 * MILLISECOND]);
}

#[test]
fn a_wait_whose_end_is_missing_is_counted_and_not_guessed() {
    let mut scheduler = Scheduler::new(&[b"app"], Endian::Little, false);
    scheduler.at(0, 0).switch(0, WORK, 10).at(1, 0).switch(SLEEPING, LOCK, 0);
    scheduler.at(40, 0).lose().running[0] = 10;
    scheduler.at(50, 0).switch(SLEEPING, DISK, 0).at(52, 0).switch(0, WORK, 10);
    let sandbox = scheduler.sandbox();
    assert_eq!(rows(&sandbox, "offcpu-time", "sym", ""), ["disk: 2"]);
    sandbox.perfcore("report --stdio").assert_says(0, "whose end was not recorded");
}

#[test]
fn the_samples_of_perfs_bpf_program_belong_to_the_thread_in_their_data() {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    let mut attr = Builder::usual_attr(SampleType::RAW);
    (attr.kind, attr.config) = (Attr::KIND_SOFTWARE, 10);
    builder.add_event(b"offcpu-time", attr).comm(b"bystander", true);
    builder.fork(5, 5).fork(5, 6).comm(b"sleeper", false).thread(1, 1);
    // perf writes the two IDs in either order.
    for ids in [5 | 6 << 32, 6 | 5 << 32] {
        let words = [ids, 3 * MILLISECOND, 2, Context::USER, 0x1010, 0].map(u64::to_le_bytes);
        let raw = &[words.as_flattened(), &[0; 4]].concat();
        builder.encode(|out, layout, &origin| {
            let mut sample = Sample::default();
            (sample.origin, sample.period, sample.raw) = (origin, 1, raw);
            out.sample(1, &sample, layout)
        });
    }
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.write("kallsyms", KALLSYMS);
    assert_eq!(rows(&sandbox, "offcpu-time", "comm,tid", ""), ["sleeper 6: 6"]);
}

#[test]
fn in_simpleperfs_first_format_a_wait_ends_at_the_threads_next_sample() {
    let mut scheduler = Scheduler::new(&[b"app"], Endian::Little, false);
    let settings = &mut |_: &_, out: &mut Encoder<'_>| out.bytes(b"trace_offcpu\0true\0");
    scheduler.builder.metadata.encode_feature(Feature::SIMPLEPERF_META_INFO, settings).unwrap();
    for (time, function) in [(0, LOCK), (30, DISK), (31, DISK), (32, DISK), (33, WORK)] {
        scheduler.running[0] = 10;
        scheduler.at(time, 0).switch(SLEEPING, function, 0);
    }
    assert_eq!(rows(&scheduler.sandbox(), "offcpu-time", "sym", ""), ["disk: 3", "lock: 30"]);
}
