//! Debug files, lines and inlined functions.

use crate::probe::{Probe, extent};
use crate::support::{Guest, Sandbox};
use crate::{GCC, RECORD, Report, sandbox};

const INLINED: &str = "*step spin.c:7, *twice spin.c:11, hidden_spin spin.c:16";
const SPLIT: &str = "objcopy --only-keep-debug spin.so spin.dbg; objcopy --strip-all --add-gnu-debuglink=spin.dbg spin.so";

/// The name and the locations of every byte of the spinning function, once `change` has been made.
fn described(sandbox: &Sandbox, flags: &str, change: &str) -> Vec<(Option<String>, String)> {
    sandbox
        .shell(&format!(
            "rm -rf *.so *.dbg *.dw? .debug; {GCC} -g -shared -fPIC {flags} spin.c -o spin.so"
        ))
        .ok();
    let addresses = extent(sandbox, "spin.so", "hidden_spin");
    sandbox.shell(change).ok();
    let mut probe = Probe::new(sandbox, "spin.so");
    addresses.map(|address| (probe.name(address), probe.locations(address))).collect()
}

#[test]
#[ignore = "needs compiler, linkers"]
fn every_way_to_store_dwarf_gives_the_same_lines() {
    let sandbox = sandbox();
    let plain = described(&sandbox, "", "");
    assert!(
        plain.iter().any(|(name, at)| name.as_deref() == Some("hidden_spin") && at == INLINED),
        "{plain:?}"
    );
    let in_folder =
        format!("{SPLIT}; mkdir .debug; echo junk > junk; mv spin.dbg .debug; mv junk spin.dbg");
    for (flags, change) in [
        ("-gdwarf-4", ""),
        ("", "objcopy --compress-debug-sections=zlib spin.so"),
        ("", "objcopy --compress-debug-sections=zlib-gnu spin.so"),
        ("", "objcopy --compress-debug-sections=zstd spin.so"),
        ("", "cp spin.so twin.so; dwz -m shared.dbg spin.so twin.so; test -s shared.dbg"),
        ("", "cp spin.so twin.so; dwz -5 -m shared.dbg spin.so twin.so; test -s shared.dbg"),
        ("-gsplit-dwarf", "test -s *.dwo"),
        ("-gsplit-dwarf -gdwarf-4", "test -s *.dwo"),
        ("-gsplit-dwarf -gdwarf-4", "dwp -o spin.so.dwp *.dwo; rm *.dwo"),
        ("-gsplit-dwarf -gdwarf-4", "llvm-dwp -o spin.so.dwp *.dwo; rm *.dwo"),
        ("", SPLIT),
        ("-Wl,--build-id=none", SPLIT),
        ("", &in_folder),
        ("", &format!("{SPLIT}; perfcore buildid-cache -a spin.dbg; rm spin.dbg")),
    ] {
        assert_eq!(described(&sandbox, flags, change), plain, "{flags} {change}");
    }
}

#[test]
#[ignore = "needs compiler"]
fn a_debug_file_of_another_build_is_never_used() {
    let sandbox = sandbox();
    for flags in ["", "-Wl,--build-id=none"] {
        let change = format!(
            "{SPLIT}; {GCC} -g -shared -fPIC {flags} -Dhidden_spin=impostor spin.c -o spin.dbg"
        );
        assert!(
            described(&sandbox, flags, &change).iter().all(|found| *found == (None, String::new()))
        );
    }
}

#[test]
#[ignore = "needs compiler, codecs"]
fn names_need_no_dwarf() {
    let sandbox = sandbox();
    for change in [
        "head -c 999 /dev/zero | tr '\\0' '\\377' > junk; objcopy --update-section .debug_info=junk spin.so",
        "objcopy --only-keep-debug spin.so mini; objcopy -S -K hidden_spin mini; xz -f mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz spin.so",
    ] {
        let expected = (Some("hidden_spin".to_owned()), String::new());
        assert!(described(&sandbox, "", change).iter().all(|found| *found == expected), "{change}");
    }
}

/// The linker leaves the DWARF of discarded code in, at address 0, from where it covers real code.
#[test]
#[ignore = "needs compiler"]
fn discarded_code_has_no_lines() {
    let sandbox = sandbox();
    let unused =
        "__attribute__((visibility(\"hidden\"))) void unused(void) { __asm__(\".skip 99999\"); }";
    sandbox.write("unused.c", unused);
    let flags = "-ffunction-sections -Wl,--gc-sections";
    let plain = described(&sandbox, flags, "");
    assert_eq!(described(&sandbox, &format!("{flags} unused.c"), ""), plain);
    assert_eq!(described(&sandbox, &format!("{flags} -include unused.c"), ""), plain);
    let mut probe = Probe::new(&sandbox, "spin.so");
    assert_eq!(probe.locations(extent(&sandbox, "spin.so", "frame_dummy").start), "");
}

#[test]
#[ignore = "needs compiler, cross"]
fn a_modules_dwarf_is_relocated() {
    let sandbox = sandbox();
    // The helpers that i686 code calls have no lines.
    for guest in Guest::ALL.into_iter().filter(|&guest| guest != Guest::I686) {
        // Each function is at the start of a section of its own.
        sandbox
            .shell(&format!("{} -O1 -g -ffunction-sections -c spin.c -o spin.ko", guest.gcc()))
            .ok();
        let (mut probe, mut seen) = (Probe::new(&sandbox, "spin.ko"), Vec::new());
        for offset in 0..400 {
            let (Some(name), at) = (probe.name(offset), probe.locations(offset)) else { continue };
            assert!(
                at.rsplit(", ").next().unwrap().starts_with(&format!("{name} spin.c:")),
                "{name}: {at}"
            );
            seen.push(at);
        }
        assert!(seen.iter().any(|at| at == INLINED), "{guest:?}: {seen:?}");
    }
}

#[test]
#[ignore = "needs compiler, linkers, events"]
fn a_stripped_function_is_unknown_until_its_debug_package_is_there() {
    let sandbox = sandbox();
    let script = format!(
        "{GCC} -g -shared -fPIC -fuse-ld=lld spin.c -o spin.so; {GCC} main.c ./spin.so -o main
         objcopy --only-keep-debug spin.so kept; strip spin.so; {RECORD} -- ./main"
    );
    sandbox.shell(&script).ok();
    Report::of(&sandbox, "").assert_unnamed("spin.so", "stripped");
    let install = "mkdir -p root$PWD; mv spin.so root$PWD; id=$(perfcore buildid-list -i kept | sed 's,..,&/,')
                   install -D kept root/usr/lib/debug/.build-id/$id.debug";
    sandbox.shell(install).ok();
    Report::of(&sandbox, "--symfs root").assert_mostly("spin.so", "hidden_spin");
    let lines = sandbox.perfcore("report --stdio --symfs root --sort srcline").ok();
    assert!(lines.contains("spin.c:7"), "{lines}");

    sandbox.shell("truncate -s -100 root$PWD/spin.so").ok();
    Report::of(&sandbox, "--symfs root").assert_mostly("spin.so", "hidden_spin");
    sandbox.shell("rm -r root/usr/lib/debug").ok();
    Report::of(&sandbox, "--symfs root").assert_unnamed("spin.so", "truncated; copy it again");
}
