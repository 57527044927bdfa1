//! `--symfs` as a tree of builds.

use crate::{GCC, RECORD, assert_named, assert_unnamed, hottest, inlined, prepared};

#[test]
#[ignore = "needs compiler, events, perf"]
fn a_build_is_found_at_any_depth_of_any_symfs_under_any_name() {
    let sandbox = prepared(&format!(
        "{GCC} main.c spin.c -o main; {RECORD} ./main; mkdir -p none out/a/b/c out/other
        {GCC} -Dhidden_spin=impostor main.c spin.c -o out/other/main; mv main out/a/b/c/renamed
        mkfifo out/fifo out/main; ln -s .. out/a/loop; ln -s self out/self; ln -s / out/root
        ln -s /dev/zero out/zero; head -c 70 out/other/main > out/cut"
    ));
    for flags in ["--symfs out", "--symfs none --symfs out", "--symfs out --symfs none"] {
        assert_named(&sandbox, flags);
    }
    assert_unnamed(&sandbox, "--symfs /", "not found");
    sandbox.perfcore("report --symfs out --symfs typo").assert_says(1, "typo: No such file");

    let mut recording = perfcore::Recording::builder()
        .symfs(sandbox.path("out"))
        .symfs(sandbox.path("none"))
        .open(sandbox.path("perf.data"))
        .unwrap();
    let report = recording.report(&perfcore::Query::by([perfcore::Key::Function])).unwrap();
    assert_eq!(report.rows().next().unwrap().function().to_string(), "hidden_spin");
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn the_copy_that_knows_most_is_used() {
    let sandbox = prepared(&format!(
        "{GCC} main.c spin.c -o whole; strip whole -o main; {RECORD} -g ./main
        mkdir -p out/libs out/obj/local; mv main out/libs; strip -g whole -o out/libs/symbols
        mv whole out/obj/local"
    ));
    for change in [
        "true",
        "mkdir -p out$PWD; mv out/libs/main out$PWD",
        "objcopy --only-keep-debug out/obj/local/whole",
    ] {
        sandbox.shell(change).ok();
        assert_named(&sandbox, "--symfs out");
        assert!(inlined(&sandbox, "--symfs out").0, "{change}");
    }
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn a_binary_with_no_build_id_is_said_to_be_unverified_unless_its_inode_proves_it() {
    let sandbox = prepared(&format!(
        "{GCC} -Wl,--build-id=none main.c spin.c -o main; {RECORD} ./main
        mkdir -p root$PWD loose; cp main root$PWD; cp main loose"
    ));
    for (flags, is_said) in [("", false), ("--symfs /", false), ("--symfs root", true)] {
        let (name, warnings) = hottest(&sandbox, flags);
        assert_eq!(
            (&*name, warnings.contains("/main: unverified")),
            ("hidden_spin", is_said),
            "{flags}: {warnings}"
        );
    }
    assert_unnamed(&sandbox, "--symfs loose", "at this path below the folder");
}

#[test]
#[ignore = "needs compiler, perf, root"]
fn a_binary_that_overlayfs_copies_up_is_not_taken_for_its_successor() {
    let sandbox = prepared("mkdir layers merged");
    // perf links the binary into its cache, which must be on the overlay for that.
    sandbox.write(
        "inside",
        format!(
            "mount -t tmpfs none layers; cd layers; mkdir lower upper work
            {GCC} ../main.c ../spin.c -o lower/main; ln lower/main lower/twin; sleep 0.05
            mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work ../merged; cd ..
            export HOME=$PWD/merged; perf record -q -e cpu-clock:u -o perf.data merged/main
            test $(stat -c %i merged/main) != $(stat -c %i merged/twin); perfcore report --stdio"
        ),
    );
    let report = sandbox.shell("unshare -m sh -e inside").ok();
    assert!(report.contains("hidden_spin"), "{report}");
}
