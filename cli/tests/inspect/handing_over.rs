//! What perfcore writes, on its way through a pipe or through Linux perf.

use perfcore_core::format::{Feature, RecordKind};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;

use crate::known_profile;
use crate::support::Sandbox;

/// Version 1, with one block in which `carried` covers the whole of the kernel.
const NAMES: &[u8] = b"\x01\0\0\0\x01\0\0\0\x2e\0\0\0[kernel.kallsyms]\0\0\0\0\0\0\0\0\0\
    \0\0\0\x81\xff\xff\xff\xff\0\x10\0\0carried\0";

#[track_caller]
fn assert_whole_and_named(sandbox: &Sandbox, name: &str) {
    sandbox.perfcore(&format!("check {name}")).ok();
    let rows = &sandbox.perfcore(&format!("report --json -s sym -i {name}")).json()["events"][0];
    assert_eq!(
        (&rows["rows"][0]["sym"], &rows["rows"][0]["period"]),
        (&"carried".into(), &95.into())
    );
}

#[test]
#[ignore = "needs perf"]
fn names_and_the_end_of_a_pipe_survive_perf_inject() {
    let (sandbox, mut builder) = (Sandbox::new(), known_profile());
    let metadata = &mut builder.metadata;
    metadata.encode_feature(EMBEDDED_NAMES_FEATURE, &mut |_, out| out.bytes(NAMES)).unwrap();
    metadata
        .encode_feature(Feature::SIMPLEPERF_META_INFO, &mut |_, out| out.bytes(b"a\0b\0"))
        .unwrap();
    sandbox.write("file", builder.file().unwrap());
    sandbox.write("killed", builder.encode(|out, _, _| out.promise_pipe_end()).pipe().unwrap());
    sandbox.write("pipe", builder.encode(|out, _, _| out.pipe_end()).pipe().unwrap());
    sandbox.perfcore("repair killed -o repaired").ok();
    for call in [
        "perf inject -i file -o out",
        "perf inject -b -i file -o out",
        "perf inject -i repaired -o out",
        "cat pipe | perf inject -i - -o out",
        "cat pipe | perf inject -b -i - -o - >out",
    ] {
        sandbox.shell(&format!("rm -f out; {call}")).ok();
        assert_whole_and_named(&sandbox, "out");
    }
    sandbox.shell("cat killed | perf inject -i - -o - >out").ok();
    assert_eq!(sandbox.perfcore("check out").status, Some(1));
}

#[test]
#[ignore = "needs events, perf"]
fn perf_has_nothing_to_say_about_a_recording() {
    let sandbox = Sandbox::new();
    // A sample in the vDSO, or for root in the kernel, makes the recording carry names.
    let record = "perfcore record -q -N -e cpu-clock";
    let work = "dd if=/dev/zero of=/dev/null count=200000 status=none";
    for (flags, input) in
        [("-o in", "in"), ("-z -o in", "in"), ("-o - >in", "-"), ("-z -o - >in", "-")]
    {
        sandbox.shell(&format!("rm -f in; {record} {flags} {work}")).ok();
        for call in ["evlist", "report --header-only -I", "script -F tid", "inject -o out"] {
            let ran = sandbox.shell(&format!("cat in | perf {call} -i {input}"));
            assert_eq!((ran.status, &*ran.stderr), (Some(0), ""), "{flags}: {call}");
        }
        let checked = |name| sandbox.perfcore(&format!("check --json {name}")).json();
        assert_eq!(checked("out")["samples"], checked("in")["samples"]);
    }
}

#[test]
#[ignore = "needs events"]
fn the_pipe_of_a_killed_recorder_is_unfinished() {
    let sandbox = Sandbox::new();
    // The command waits for the start of the pipe, so that there is something to read.
    sandbox.write("kill", "until [ -s killed ]; do sleep 0.1; done; kill -9 $PPID");
    for recorder in ["record -q -N", "record -q -N -z", "stat record"] {
        let call = format!("perfcore {recorder} -e task-clock:u -o -");
        sandbox.shell(&format!("{call} true >whole; perfcore check whole")).ok();
        sandbox.shell(&format!("{call} sh kill >killed"));
        let ran = sandbox.perfcore("check killed");
        assert!(ran.status == Some(1) && ran.stdout.contains("did not finish"), "{ran:?}");
    }
}

#[test]
fn an_unfinished_pipe_is_said_and_fails_the_gate_until_it_is_repaired() {
    let (sandbox, mut builder) = (Sandbox::new(), known_profile());
    sandbox.write("killed", builder.encode(|out, _, _| out.promise_pipe_end()).pipe().unwrap());
    sandbox.shell("cat killed | perfcore report --stdio").assert_says(0, "did not finish");
    sandbox.perfcore("diff --fail-above 5 killed killed").assert_says(1, "did not finish");
    sandbox.shell("perfcore repair killed; perfcore check killed.repaired").ok();
}

#[test]
fn repair_keeps_the_names_that_records_give() {
    const NAME: u64 = 2;
    let (sandbox, mut builder) = (Sandbox::new(), known_profile());
    builder.encode(|out, _, origin| {
        out.record(RecordKind::EVENT_UPDATE, 0, &mut |out| {
            out.words([NAME, origin.id.unwrap()])?;
            out.padded_string(b"renamed")
        })?;
        out.pipe_feature(EMBEDDED_NAMES_FEATURE, NAMES)
    });
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.perfcore("repair perf.data -o mended").ok();
    assert_eq!(sandbox.perfcore("evlist -i mended").ok(), "renamed\n");
    assert_whole_and_named(&sandbox, "mended");
}
