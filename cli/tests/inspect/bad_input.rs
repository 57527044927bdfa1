//! What users are told when a file or a call is wrong.

use std::io::Read;
use std::process::Stdio;

use perfcore_core::format::RecordKind;

use crate::support::{PERFCORE, Sandbox};
use crate::{SPIN, known_profile, sandbox_with};

const READERS: [&str; 4] = ["report", "script", "evlist", "buildid-list"];

#[test]
fn an_unreadable_file_gets_one_line_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    sandbox.write("notes", "not a recording at all");
    sandbox.write("stub", &known_profile().file().unwrap()[..50]);
    sandbox.write("folder/other", "");
    let causes = [
        ("missing", "No such file or directory; make one with `perfcore record`"),
        ("empty", "it is empty"),
        ("notes", "not a perf.data recording"),
        ("stub", "the file's header is truncated"),
        ("folder", "a folder, but not a recording"),
    ];
    for (command, (name, cause)) in
        READERS.iter().flat_map(|command| causes.map(|cause| (command, cause)))
    {
        let ran = sandbox.perfcore(&format!("{command} -i {name}"));
        assert!(ran.stderr.starts_with(&format!("perfcore: {name}: {cause}")), "{ran:?}");
        assert_eq!((ran.status, ran.stderr.lines().count(), &ran.stdout[..]), (Some(1), 1, ""));
    }
}

#[test]
fn a_truncated_file_gives_its_whole_samples_and_the_offset() {
    let (sandbox, pipe) = (Sandbox::new(), known_profile().pipe().unwrap());
    sandbox.write("perf.data", &pipe[..pipe.len() - 1]);
    for line in [
        "perfcore report --json",
        "cat perf.data | perfcore report --json -i -",
        "cat perf.data | perfcore report --json",
    ] {
        let ran = sandbox.shell(line);
        assert!(
            ran.stderr.contains(&format!("truncated at offset {}", pipe.len() - 80)),
            "{ran:?}"
        );
        assert_eq!(ran.json()["events"][0]["samples"], 3);
    }
}

#[test]
fn lost_samples_are_reported_even_when_quiet() {
    let mut builder = known_profile();
    builder.encode(|out, layout, origin| {
        out.sideband((RecordKind::LOST, 0), layout, origin, &mut |out| out.words([100, 42]))
    });
    let sandbox = sandbox_with(&mut builder);
    for command in ["report -q", "report --json", "report --stats", "script"] {
        assert!(sandbox.perfcore(command).stderr.contains("lost 42 samples"), "{command}");
    }
    assert!(sandbox.perfcore("report").ok().contains("# Total Lost Samples: 42\n"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut builder = known_profile();
    (0..20_000).for_each(|address| _ = builder.sample(1, &[address, SPIN]));
    let sandbox = sandbox_with(&mut builder);
    for command in [&["script"][..], &["report"], &["report", "--json"], &["report", "-D"]] {
        let mut child = sandbox
            .command(PERFCORE)
            .args(command)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let ended = child.wait_with_output().unwrap();
        let said = String::from_utf8(ended.stderr).unwrap();
        assert_eq!(ended.status.code(), Some(0), "{command:?}: {said}");
        assert!(said.lines().all(|line| line.contains("warning: no names")), "{command:?}: {said}");
    }
}

#[test]
fn a_full_disk_is_a_failure() {
    let sandbox = sandbox_with(&mut known_profile());
    for command in ["report", "script", "evlist"] {
        let ran = sandbox.shell(&format!("perfcore {command} >/dev/full"));
        ran.assert_says(1, "No space left");
    }
}

#[test]
fn a_wrong_call_says_what_is_right() {
    let sandbox = sandbox_with(&mut known_profile());
    for (call, said) in [
        ("reprot", "did you mean report?"),
        ("report --mmaps", "lacks Linux perf's option --mmaps; use `script"),
        ("report -T", "lacks Linux perf's option -T/--threads"),
        ("report --sort com", "did you mean comm?"),
        ("report -g sideways", "not 'sideways'"),
        ("report --time 5,4", "START,STOP"),
        ("script -F tme", "did you mean time?"),
        ("profile", "name the command"),
    ] {
        let ran = sandbox.perfcore(call);
        assert!(ran.status == Some(2) && ran.stderr.contains(said), "{call}: {ran:?}");
    }
}
