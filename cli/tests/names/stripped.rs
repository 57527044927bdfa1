//! Stripped code still has functions.

use crate::probe::{Probe, extent};
use crate::support::{Guest, Sandbox};
use crate::{GCC, RECORD, Report, sandbox};

/// Builds `main` with a stripped `libspin.so`, and returns what its busy function goes by.
fn build(sandbox: &Sandbox, flags: &str) -> String {
    let library = format!("{GCC} {flags} -shared -fPIC spin.c -o whole.so");
    sandbox.shell(&format!("{library}; strip whole.so -o libspin.so")).ok();
    sandbox.shell(&format!("{GCC} main.c ./libspin.so -o main")).ok();
    format!("libspin.so+{:#x}", extent(sandbox, "whole.so", "hidden_spin").start)
}

#[test]
#[ignore = "needs compiler, events"]
fn every_view_shows_a_stripped_function() {
    let sandbox = sandbox();
    let name = build(&sandbox, "");
    sandbox.shell(&format!("{RECORD} ./main")).ok();
    let report = Report::of(&sandbox, "");
    report.assert_mostly("libspin.so", &name);
    report.assert_unnamed("libspin.so", "the file is stripped; install");
    assert_eq!(Report::of(&sandbox, "-U").samples(|_, symbol| symbol == name), 0);
    for view in [
        "script",
        "export --format folded",
        "export --format flamegraph -o -",
        "export --format firefox -o -",
        "export --format pprof -o - | gzip -dcf",
        "export --format postgresql -o -",
        "diff perf.data perf.data",
        "report --html page.html; cat page.html",
    ] {
        assert!(sandbox.shell(&format!("perfcore {view}")).ok().contains(&name), "{view}");
    }
    assert!(sandbox.perfcore(&format!("annotate --stdio {name}")).ok().contains("imul"));
}

#[test]
#[ignore = "needs compiler, events"]
fn the_same_address_in_another_build_is_not_the_same_function() {
    let sandbox = sandbox();
    let names = ["0x01010101", "0x02020202"].map(|id| {
        let name = build(&sandbox, &format!("-Wl,--build-id={id}"));
        sandbox.shell(&format!("perfcore record -e cpu-clock -o {id} ./main")).ok();
        name
    });
    assert_eq!(names[0], names[1]);
    let rows = sandbox.perfcore("diff 0x01010101 0x02020202 --flamegraph graph.svg").ok();
    let graph = String::from_utf8(sandbox.read("graph.svg")).unwrap();
    assert!(rows.contains("[unknown]") && !rows.contains(&names[0]), "{rows}");
    assert!(graph.contains("[libspin.so]") && !graph.contains(&names[0]));
}

#[test]
#[ignore = "needs compiler, events"]
fn a_digest_tells_builds_apart_that_have_no_id() {
    let sandbox = sandbox();
    for (file, flags) in [("other", "-O0"), ("same", "")] {
        build(&sandbox, &format!("-Wl,--build-id=none {flags}"));
        sandbox.shell(&format!("{RECORD} -o {file} ./main")).ok();
    }
    let has_ranges = |sides| sandbox.perfcore(sides).ok().contains("libspin.so+0x");
    assert_eq!(["diff same same", "diff other same"].map(has_ranges), [true, false]);
}

/// As `sstrip` does.
fn remove_section_table(sandbox: &Sandbox, name: &str) {
    let mut file = sandbox.read(name);
    let its_offset = if file[4] == 2 { 40..48 } else { 32..36 };
    file[its_offset].fill(0);
    sandbox.write(name, file);
}

#[test]
#[ignore = "needs compiler, linkers, cross"]
fn exported_functions_keep_their_names_without_a_section_table() {
    let sandbox = sandbox();
    for gcc in [
        "gcc",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "mips-linux-gnu-gcc",
        "mipsel-linux-gnu-gcc -mips16",
    ] {
        sandbox
            .shell(&format!("{gcc} -O1 -shared -fPIC spin.c -o whole.so; cp whole.so spin.so"))
            .ok();
        remove_section_table(&sandbox, "spin.so");
        let mut probe = Probe::new(&sandbox, "spin.so");
        for (function, name) in [
            ("before", Some("before")),
            ("hidden_spin", None),
            ("spin", Some("spin")),
            ("tiny", Some("tiny")),
        ] {
            for address in extent(&sandbox, "whole.so", function) {
                assert_eq!(probe.name(address).as_deref(), name, "{gcc}");
            }
        }
    }
}

#[test]
#[ignore = "needs compiler, linkers, cross"]
fn each_kind_of_unwinding_table_has_the_start_of_a_function() {
    let sandbox = sandbox();
    let [amd64, arm64, armhf, ..] = Guest::ALL.map(Guest::gcc);
    let debug_frame = "-g -fno-asynchronous-unwind-tables";
    for (gcc, flags, keeps_sections, has_table) in [
        (amd64, "", false, true),
        (amd64, debug_frame, true, true),
        // The addresses in its entries have 64 bits.
        (amd64, "-mcmodel=large -fno-dwarf2-cfi-asm -fuse-ld=lld", true, true),
        (arm64, "", true, true),
        (armhf, "-funwind-tables -Wl,--no-merge-exidx-entries", true, true),
        (armhf, "", true, false),
        ("mips-linux-gnu-gcc", "-fasynchronous-unwind-tables", false, true),
    ] {
        let strip = gcc.replace("gcc", "strip");
        sandbox.shell(&format!("{gcc} {flags} -shared -fPIC spin.c -o whole.so")).ok();
        sandbox.shell(&format!("{strip} --keep-section=.debug_frame whole.so -o spin.so")).ok();
        if !keeps_sections {
            remove_section_table(&sandbox, "spin.so");
        }
        let (hidden, mut probe) =
            (extent(&sandbox, "whole.so", "hidden_spin"), Probe::new(&sandbox, "spin.so"));
        let name = has_table.then(|| format!("spin.so+{:#x}", hidden.start));
        assert_eq!(probe.range(hidden.start), name, "{gcc} {flags}");
        assert_eq!(probe.range(hidden.end - 1), name, "{gcc} {flags}");
    }
}

#[test]
#[ignore = "needs compiler, linkers, go"]
fn go_keeps_its_names_however_it_is_linked() {
    let sandbox = sandbox();
    sandbox.write("main.go", "package main\nfunc main() { println() }\n");
    sandbox.write("c.go", "package main\nimport \"C\"\n");
    for (mode, flags, files) in [
        ("exe", "", "main.go"),
        ("pie", "", "main.go"),
        ("exe", "-linkmode=external", "main.go c.go"),
        ("pie", "-linkmode=external -extldflags=-fuse-ld=lld", "main.go c.go"),
    ] {
        let build = format!("go build -buildmode={mode} -ldflags='-w {flags}' -o whole {files}");
        sandbox.shell(&format!("{build}; strip whole -o stripped")).ok();
        let mut probe = Probe::new(&sandbox, "stripped");
        for name in ["main.main", "runtime.mallocgc"] {
            let function = extent(&sandbox, "whole", name);
            for address in [function.start, function.end - 1] {
                assert_eq!(probe.name(address).as_deref(), Some(name), "{mode} {flags}");
            }
        }
    }
}
