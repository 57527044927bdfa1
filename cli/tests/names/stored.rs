//! A recording needs no other file for its names.

use crate::support::Sandbox;
use crate::{GCC, RECORD, Report, sandbox};

/// `main`, and an `other` whose function has another name and other code.
fn builds(flags: &str) -> Sandbox {
    let sandbox = sandbox();
    let build = format!("{GCC} {flags} main.c spin.c");
    sandbox.shell(&format!("{build} -o main; {build} -O2 -Dhidden_spin=other_spin -o other")).ok();
    sandbox
}

fn samples_in(script: &str, name: &str) -> usize {
    script.lines().filter(|line| line.ends_with(name)).count()
}

#[test]
#[ignore = "needs compiler, events"]
fn names_come_before_their_samples_in_a_file_and_a_pipe() {
    for flags in ["", "-no-pie", "-Wl,--build-id=none"] {
        for output in ["", "-z", "-B", "-o - >perf.data"] {
            let sandbox = builds(flags);
            sandbox.shell(&format!("{RECORD} {output} ./main")).ok();
            let with_file = sandbox.perfcore("script -F ip,sym,symoff,dso").ok();
            sandbox.shell("rm main").ok();
            let alone = sandbox.shell("cat perf.data | perfcore script -i - -F ip,sym,symoff,dso");
            let in_main = |script: &str| {
                String::from_iter(script.lines().filter(|it| it.ends_with("/main)")))
            };
            assert!(with_file.matches("hidden_spin+").count() >= 20, "{with_file}");
            assert_eq!(in_main(&alone.ok()), in_main(&with_file), "{flags} {output}");
        }
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_killed_recorder_leaves_the_names() {
    let sandbox = builds("");
    let is_written = "perfcore script -F ip,sym 2>/dev/null | grep -c hidden_spin | grep -q ...";
    sandbox.write("until", format!("until {is_written}; do ./main; done; kill -KILL $PPID"));
    sandbox.shell(&format!("{RECORD} sh until || rm main")).ok();
    Report::of(&sandbox, "").assert_mostly("main", "hidden_spin");
    sandbox.perfcore("repair -o repaired.data").ok();
    Report::of(&sandbox, "-i repaired.data").assert_mostly("main", "hidden_spin");
}

#[test]
#[ignore = "needs compiler, root"]
fn files_that_vanish_keep_their_names_and_callers() {
    const LOADER: &str = r#"#include <dlfcn.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            void (*spin)(long) = dlsym(dlopen("./lib.so", RTLD_NOW), "spin");
            unlink("lib.so");
            while (clock() < CLOCKS_PER_SEC) spin(1000000);
            sleep(2); /* A recorder on a busy machine may look late. */
        }"#;
    let contained =
        "unshare -m sh -c 'mount -t tmpfs none box; cp lib.so loader box; cd box; ./loader'";
    for (flags, command) in [("", "./loader"), ("-Wl,--build-id=none", "./loader"), ("", contained)]
    {
        let sandbox = sandbox();
        sandbox.write("loader.c", LOADER);
        let build =
            format!("{GCC} {flags} -shared -fPIC spin.c -o lib.so; {GCC} loader.c -o loader");
        let record = format!("{RECORD} -F 499 --call-graph dwarf -- {command}");
        sandbox.shell(&format!("mkdir box; {build}; {record}; rm -f lib.so loader")).ok();
        let folded = sandbox.perfcore("export --format folded --weight samples").ok();
        let whole = folded.lines().filter_map(|line| line.split_once(";main;spin;hidden_spin "));
        let whole: u64 = whole.map(|(_, count)| count.parse::<u64>().unwrap()).sum();
        assert!(whole >= 100, "{flags} {command}: {folded}");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_build_written_over_another_never_lends_it_names() {
    for (flags, ids) in
        [("", ""), ("", "-B"), ("", "--no-buildid-mmap"), ("-Wl,--build-id=none", "")]
    {
        let sandbox = builds(flags);
        let script = "./main; cp -p other main; sleep 0.5; ./main spin \"sleep 0.5\"";
        sandbox.shell(&format!("{RECORD} {ids} -- sh -c '{script}'; rm main")).ok();
        let script = sandbox.perfcore("script -F pid,ip,sym").ok();
        let pid = |line: &str| line.split_whitespace().next().unwrap().to_owned();
        let last = pid(script.lines().rfind(|line| line.ends_with("other_spin")).unwrap());
        assert!(samples_in(&script, "other_spin") >= 20);
        for line in script.lines().filter(|line| line.ends_with("_spin")) {
            assert_eq!(line.ends_with("other_spin"), pid(line) == last, "{flags}: {line}");
        }
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn with_no_build_id_only_the_same_code_is_taken() {
    let sandbox = builds("-g -Wl,--build-id=none");
    let script = format!(
        "mkdir -p same$PWD later$PWD; cp main same$PWD; mv other later$PWD/main; strip main
        {RECORD} ./main; rm main"
    );
    sandbox.shell(&script).ok();
    let same = Report::of(&sandbox, "--symfs same");
    same.assert_mostly("main", "hidden_spin");
    assert!(!same.0["warnings"].to_string().contains("/main"), "{:#}", same.0);
    let later = Report::of(&sandbox, "--symfs later");
    assert_eq!(later.samples(|_, name| name == "other_spin"), 0);
    assert!(later.0["warnings"].to_string().contains("/main: the file"), "{:#}", later.0);
}

#[test]
#[ignore = "needs compiler, events"]
fn stripped_code_keeps_its_functions_and_whatever_names_the_recorder_had() {
    let sandbox = builds("-g");
    let split =
        "objcopy --only-keep-debug main main.debug; objcopy -S --add-gnu-debuglink main.debug main";
    sandbox
        .shell(&format!("cp main whole; {split}; {RECORD} -o named.data ./main; rm main.debug"))
        .ok();
    Report::of(&sandbox, "-i named.data").assert_mostly("main", "hidden_spin");
    sandbox.shell(&format!("{RECORD} ./main; rm main")).ok();
    let alone = Report::of(&sandbox, "");
    alone.assert_mostly("main", "main+0x");
    assert!(alone.0["warnings"].to_string().contains("stripped"), "{:#}", alone.0);
    sandbox.shell("mv whole main").ok();
    Report::of(&sandbox, "").assert_mostly("main", "hidden_spin");
}
