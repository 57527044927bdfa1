//! Files that have no build ID: what is said when they are missing, and how they travel.

use crate::{GCC, RECORD, assert_named, assert_unnamed, hottest, inlined, prepared};

#[test]
#[ignore = "needs compiler, linkers, events, perf"]
fn further_dwarf_is_missed_aloud_and_travels_in_an_archive() {
    let dwz = |flags| format!("cp main twin; dwz {flags} -m $PWD/shared.dbg main twin");
    for (flags, change, file, missing) in [
        ("-gsplit-dwarf", "true", "*.dwo", ".dwo: this split DWARF was not found"),
        ("-gsplit-dwarf -Wl,--build-id=none", "true", "*.dwo", ".dwo: this split DWARF"),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e main; rm *.dwo", "main.dwp", "nor a .dwp"),
        ("", &dwz(""), "shared.dbg", "shared.dbg: this dwz file was not found"),
        ("", &dwz("-5"), "shared.dbg", "shared.dbg: this dwz file was not found"),
    ] {
        let sandbox = prepared(&format!(
            "mkdir build; cd build; {GCC} {flags} ../main.c ../spin.c -o main; {change}
            {RECORD} -g -o ../perf.data ./main; cd ..; perfcore archive"
        ));
        let assert_whole = |flags| {
            let (is_shown, warnings) = inlined(&sandbox, flags);
            assert!(is_shown && !warnings.contains("inlined"), "{change} {flags}: {warnings}");
        };
        assert_whole("");
        sandbox.shell(&format!("mkdir -p out/deep out$PWD; mv build/{file} out/deep")).ok();
        let warnings = inlined(&sandbox, "").1.replace(" and 1 more", "");
        assert!(warnings.contains(missing), "{flags} {change}: {warnings}");
        sandbox.shell("mv build out$PWD").ok();
        assert_whole("--symfs out");
        sandbox.shell("rm -r out; perfcore archive --unpack").ok();
        assert_whole("");
    }
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn an_archived_binary_with_no_build_id_serves_its_own_recording_only() {
    let build = format!("{GCC} -Wl,--build-id=none main.c spin.c");
    // The impostor gets the same path, inode and layout.
    let sandbox = prepared(&format!(
        "{build} -o main; {build} -Dhidden_spin=impostor -o impostor
        objcopy --only-keep-debug main main.dbg; objcopy -S --add-gnu-debuglink=main.dbg main
        {RECORD} ./main; perfcore archive; cat impostor > main; {RECORD} -o later.data ./main
        rm main main.dbg; perfcore archive --unpack; mv perf.data copied.data"
    ));
    assert_named(&sandbox, "-i copied.data");
    assert!(!hottest(&sandbox, "-i copied.data").1.contains("unverified"));
    assert_unnamed(&sandbox, "-i later.data", "not found");
    let piped = sandbox.shell("perf inject -i later.data -o - | perfcore archive -i -");
    assert!(
        piped.stderr.contains("main is left out: it has no recorded build ID; save"),
        "{piped:?}"
    );
}
