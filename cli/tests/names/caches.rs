//! `archive` and `buildid-cache`.

use crate::support::{PERFCORE, Sandbox};
use crate::{GCC, Report, sandbox};

/// `main` lies deep enough for its path not to fit in a tar header. Linux perf records it, since
/// perfcore would store the names.
fn recorded() -> Sandbox {
    let (sandbox, folder) = (sandbox(), "deep ".repeat(30));
    let script = format!(
        "mkdir '{folder}'; {GCC} -g main.c spin.c -o '{folder}/main'; ln -s '{folder}/main' link; cd '{folder}'
         objcopy --only-keep-debug main main.dbg; objcopy --strip-all --add-gnu-debuglink=main.dbg main
         perf record -q -N -e cpu-clock -o ../perf.data -- ./main"
    );
    sandbox.shell(&script).ok();
    sandbox
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn an_archive_takes_the_names_to_another_machine() {
    let sandbox = recorded();
    sandbox.shell("perfcore archive; rm -rf deep* .debug").ok();
    Report::of(&sandbox, "").assert_unnamed("main", "not found");
    for unpack in ["perfcore archive --unpack", "mkdir .debug; tar xf perf.data.tar -C .debug"] {
        sandbox.shell(&format!("rm -rf .debug; {unpack}")).ok();
        Report::of(&sandbox, "").assert_mostly("main", "hidden_spin");
        assert!(sandbox.shell("perf report --stdio").ok().contains("hidden_spin"), "{unpack}");
    }
    let cut =
        sandbox.shell("head -c 5000 perf.data.tar > cut.tar; perfcore archive --unpack cut.tar");
    cut.assert_says(1, "cut.tar: it is truncated");
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn the_cache_is_shared_with_perf() {
    let sandbox = recorded();
    let is_missing = || sandbox.perfcore("buildid-cache -M perf.data").ok().contains("/main\n");
    for (add, remove) in [("perfcore", "perf"), ("perf", "perfcore")] {
        assert!(is_missing());
        sandbox.shell(&format!("{add} buildid-cache -a link")).ok();
        let listed = ["perf", "perfcore"]
            .map(|tool| sandbox.shell(&format!("{tool} buildid-cache -l")).ok());
        assert!(
            !is_missing() && listed[0].ends_with("/main\n") && listed[0] == listed[1],
            "{listed:?}"
        );
        sandbox.shell(&format!("{remove} buildid-cache -r link")).ok();
    }
    sandbox.shell("perfcore buildid-cache -a link; rm -r deep*").ok();
    Report::of(&sandbox, "").assert_mostly("main", "hidden_spin");
    sandbox.perfcore("buildid-cache -P").ok();
    assert_eq!(sandbox.shell("find .debug ! -type d").ok(), "");
}

#[test]
fn a_bad_file_is_named_and_does_not_keep_the_others_out() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "hello");
    let ran = sandbox.perfcore(&format!("buildid-cache -a notes.txt,absent,{PERFCORE} -l"));
    assert_eq!((ran.status, ran.stdout.lines().count()), (Some(1), 1), "{ran:?}");
    assert_eq!(
        ran.stderr,
        "perfcore: notes.txt: not an ELF file\nperfcore: absent: No such file or directory\n"
    );
    assert_eq!(sandbox.perfcore(&format!("buildid-cache -p {PERFCORE} -l")).ok(), "");
    assert_eq!(sandbox.perfcore("buildid-cache").status, Some(2));
    assert!(
        sandbox
            .perfcore("archive --unpack notes.txt")
            .stderr
            .contains("not a sound, plain tar file")
    );
}
