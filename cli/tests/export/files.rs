//! What becomes of the output when things go wrong.

use std::io::Write;
use std::process::Stdio;

use crate::databases::{Database, Route};
use crate::support::PERFCORE;
use crate::*;

const FORMATS: [&str; 7] =
    ["postgresql", "sqlite", "sqlite-sql", "pprof", "folded", "flamegraph", "firefox"];

fn listing(sandbox: &Sandbox) -> String {
    sandbox.shell("LC_ALL=C ls -A").ok().replace('\n', " ")
}

pub fn long_profile(samples: u64) -> Builder {
    let mut builder = empty_profile();
    for count in 0..samples {
        builder.sample(1, &[SPIN, MAIN]);
        if count % 100 == 0 {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    builder
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    let sandbox = sandbox_with(&mut known_profile());
    // More than a pipe holds, so that perfcore is at work once it is all written.
    let start = long_profile(5000).pipe().unwrap();
    for format in FORMATS {
        let mut command = sandbox.command(PERFCORE);
        command.args(["export", "-i", "-", "-o", "out", "--format", format]).stdin(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&start).unwrap();
        assert!(listing(&sandbox).starts_with(".perfcore-"), "{format}");
        sandbox.shell(&format!("kill -TERM {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().code(), None);
        assert_eq!(listing(&sandbox), "kallsyms perf.data ", "{format}");
    }
}

#[test]
fn a_failed_export_keeps_the_old_file() {
    let sandbox = sandbox_with(&mut known_profile());
    sandbox.write("out", "old");
    for format in FORMATS {
        let flags = format!("export --format {format} --overwrite -o out");
        assert_eq!(sandbox.perfcore(&format!("{flags} -i kallsyms")).status, Some(1));
        let full = sandbox.shell(&format!("trap '' XFSZ; ulimit -f 0; perfcore {flags}"));
        assert!(full.status == Some(1) && full.stderr.starts_with("perfcore: out: "), "{full:?}");
        assert_eq!(sandbox.read("out"), b"old");
        assert_eq!(listing(&sandbox), "kallsyms out perf.data ", "{format}");
    }
}

#[test]
fn databases_and_recordings_are_replaced_only_when_asked() {
    let sandbox = sandbox_with(&mut known_profile());
    export(&sandbox, "--format sqlite -o db").ok();
    for (format, name) in
        FORMATS.into_iter().flat_map(|format| [(format, "db"), (format, "perf.data")])
    {
        let before = sandbox.read(name);
        let ran = export(&sandbox, &format!("--format {format} -f -o {name}"));
        ran.assert_says(1, "--overwrite");
        assert_eq!(sandbox.read(name), before);
    }
    export(&sandbox, "--format folded --overwrite -o db").ok();
    export(&sandbox, "--format folded -c worker -U -o db").ok();
    assert_eq!(export(&sandbox, "--format sqlite --append -o db").status, Some(1));
    assert_eq!(sandbox.read("db"), b"worker;main;walk 15\n");
}

#[test]
fn wrong_calls_are_refused() {
    let sandbox = sandbox_with(&mut known_profile());
    let calls = [
        ("", "choose a --format"),
        ("--format flamgraph", "did you mean"),
        ("--format sqlite", "needs -o"),
        ("--format parquet", "needs -o FOLDER"),
        ("--format parquet -o fleet --overwrite", "takes no --overwrite"),
        ("--format pprof --append", "takes no --append"),
        ("--format folded --weight time", "period or samples"),
    ];
    for (flags, hint) in calls {
        let ran = export(&sandbox, flags);
        ran.assert_says(2, hint);
    }
}

#[test]
fn a_recording_with_no_samples_says_so() {
    let sandbox = sandbox_with(&mut empty_profile());
    for format in FORMATS {
        let ran = export(&sandbox, &format!("--format {format} --overwrite -o out"));
        ran.assert_says(0, "no samples");
    }
}

#[test]
fn the_memory_for_sql_does_not_follow_the_samples() {
    let sandbox = sandbox_with(&mut long_profile(150_000));
    // The rows alone take 13 MB as text.
    for format in ["postgresql", "sqlite-sql"] {
        let line =
            format!("ulimit -d 8000; perfcore export --format {format} -o out; tail -n 1 out");
        assert_eq!(sandbox.shell(&line).ok(), "COMMIT;\n");
        assert!(sandbox.read("out").len() > 10_000_000);
    }
}

#[test]
fn a_recording_is_kept_whatever_its_magic() {
    let sandbox = sandbox_with(&mut known_profile());
    for start in ["PERFILE2 and more", "2ELIFREP and more", "PERFFILE and more"] {
        sandbox.write("old", start);
        export(&sandbox, "--format folded -o old").assert_says(1, "it is a recording");
        assert_eq!(sandbox.read("old"), start.as_bytes());
    }
}

#[test]
fn once_a_memory_limit_works_for_sql_every_larger_one_does() {
    let (mut builder, mut random) = (empty_profile(), fastrand::Rng::with_seed(1));
    for index in 0..3000 {
        builder.sample(7, &[(); 6].map(|()| TEXT + 0x100 + random.u64(..0xe00)));
        if index % 100 == 0 {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    let sandbox = sandbox_with(&mut builder);
    let mut outcomes = Vec::new();
    for limit in std::iter::successors(Some(64 << 10), |limit| Some(limit * 13 / 10)).take(18) {
        let database = Database::new(&sandbox, Route::Sqlite);
        let ran = database.load(&format!("--max-memory {limit}"));
        if outcomes.is_empty() && ran.status == Some(1) {
            continue;
        }
        let mut parts = ["callers and functions of 3000", "callers of 3000", ""].into_iter();
        outcomes.extend(parts.find(|part| ran.stderr.contains(part)));
        ran.ok();
        let sums = "SELECT count(*), sum(period), (SELECT sum(self_period) FROM symbol_totals)";
        let sums = database.query(&format!("{sums} FROM samples WHERE dso_id > 0"));
        assert_eq!(sums, ["3000|21000|21000"], "{limit}");
    }
    outcomes.dedup();
    assert_eq!(outcomes, ["callers and functions of 3000", "callers of 3000", ""]);
}
