//! Whole stacks from real programs, on real kernels.

#![allow(clippy::unwrap_used)]

mod answers;
mod beyond;
mod cores;
mod gdb;
mod stepping;
#[path = "../support/mod.rs"]
mod support;

use answers::Stacks;
use support::{Guest, Sandbox, corpus};

/// The ring holds a whole run, so that a slow device loses no mapping.
const SAMPLING: &str = "-e cpu-clock -F 500 -m 64M --call-graph dwarf,16384";
const RUN_ALL: &str = r#"sh -c 'for program in t-*; do ./$program; done'"#;
const SCRIPT: &str = "perfcore script -F comm,ip,sym --no-inline";

/// Builds `stacks.c` once for each name and command.
fn build(sandbox: Sandbox, programs: &[(&str, String)]) -> Sandbox {
    sandbox.write("stacks.c", include_str!("stacks.c"));
    for (name, compiler) in programs {
        sandbox.shell(&format!("{compiler} -O2 -fomit-frame-pointer stacks.c -o {name}")).ok();
    }
    sandbox
}

/// Records the programs twice: with copies of their stacks, and unwinding meanwhile.
fn record(perfcore: &str) -> String {
    format!(
        "export HOME=$PWD
        {perfcore} record {SAMPLING} --no-unwind -o copies.data -- {RUN_ALL} &&
        {perfcore} record {SAMPLING} -o unwound.data -- {RUN_ALL}"
    )
}

fn check(sandbox: &Sandbox, programs: &[(&str, String)], options: &str) {
    for file in ["copies.data", "unwound.data"] {
        println!("{file}");
        let stacks = Stacks::parse(&sandbox.shell(&format!("{SCRIPT} {options} -i {file}")).ok());
        programs.iter().for_each(|(name, _)| stacks.check_all(name));
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn copies_of_stacks_come_with_the_vdso_though_no_sample_is_in_it() {
    let sandbox = Sandbox::new();
    sandbox.write("spin.c", "int main(void) { for (volatile int i = 0; i < 100000000; i++); }");
    sandbox.shell("gcc -static spin.c -o spin").ok();
    for (flags, is_stored) in [("--no-unwind", true), ("", false)] {
        sandbox
            .perfcore(
                format!("record -N -e cpu-clock:u -F 200 --call-graph dwarf,64 {flags} ./spin")
                    .as_str(),
            )
            .ok();
        let soname = b"linux-vdso.so.1\0";
        assert_eq!(
            sandbox.read("perf.data").windows(soname.len()).any(|it| it == soname),
            is_stored
        );
    }
}

#[test]
#[ignore = "needs compiler, linkers, cross, events"]
fn x86_stacks_are_whole() {
    let i686_libraries =
        "-Wl,-I/usr/i686-linux-gnu/lib/ld-linux.so.2,-rpath,/usr/i686-linux-gnu/lib";
    let programs = [
        ("t-dynamic", "gcc".into()),
        ("t-static", "gcc -static".into()),
        ("t-debug-frame", "gcc -g -gz -fno-asynchronous-unwind-tables".into()),
        ("t-gold", "clang -fuse-ld=gold".into()),
        ("t-lld", "clang -fuse-ld=lld".into()),
        ("t-i386", format!("i686-linux-gnu-gcc {i686_libraries}")),
        ("t-i386-static", "i686-linux-gnu-gcc -static".into()),
    ];
    let sandbox = build(Sandbox::new(), &programs);
    sandbox.shell(&record("perfcore")).ok();
    check(&sandbox, &programs, "");
}

/// Records on the device, and reads on this machine.
fn check_in_guest<'a>(guest: Guest, variants: &[(&'a str, &str)]) {
    let sandbox = Sandbox::new();
    let dynamic = sandbox.with_shared_libc(guest);
    let program = |&(name, flags): &(&'a str, &str)| {
        let is_static = flags.split(' ').any(|flag| flag == "-static");
        (name, format!("{} {flags}", if is_static { guest.gcc() } else { &dynamic }))
    };
    let programs: Vec<_> = variants.iter().map(program).collect();
    let sandbox = build(sandbox, &programs);
    // An emulated CPU's clock runs on during the other's turn, which can use up a whole phase.
    println!("{}", sandbox.in_guest(guest, &record("taskset 1 ./perfcore")).ok());
    sandbox.shell("ln -s . job").ok();
    check(&sandbox, &programs, "--symfs .");
}

#[test]
#[ignore = "needs cross, arm64-guest"]
fn arm64_stacks_are_whole() {
    let variants = [
        ("t-dynamic", ""),
        ("t-static", "-static"),
        ("t-signed", "-static -mbranch-protection=standard"),
    ];
    check_in_guest(Guest::Arm64, &variants);
}

#[test]
#[ignore = "needs cross, armhf-guest"]
fn armv7_stacks_are_whole() {
    let variants = [
        ("t-no-tables", ""),
        ("t-static", "-static"),
        ("t-exidx", "-funwind-tables -static-libgcc"),
        ("t-exidx-arm", "-static -funwind-tables -marm"),
        ("t-debug-frame", "-g"),
    ];
    check_in_guest(Guest::Armhf, &variants);
}

#[test]
#[ignore = "needs cross, armv5-guest"]
fn armv5_stacks_are_whole() {
    check_in_guest(Guest::Armv5, &[("t-dynamic", ""), ("t-static", "-static")]);
}

#[test]
#[ignore = "needs cross, riscv64-guest"]
fn riscv_stacks_are_whole() {
    let variants = [
        ("t-no-tables", ""),
        ("t-static", "-static"),
        ("t-eh-frame", "-fasynchronous-unwind-tables"),
    ];
    check_in_guest(Guest::Riscv64, &variants);
}

#[test]
#[ignore = "needs cross, mipsel-guest"]
fn mips_stacks_are_whole() {
    let variants = [
        ("t-no-tables", ""),
        ("t-static", "-static"),
        ("t-debug-frame", "-g"),
        ("t-mips16", "-mips16 -minterlink-mips16"),
    ];
    check_in_guest(Guest::Mipsel, &variants);
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn the_compressed_copies_of_linux_perf_are_unwound() {
    let sandbox = build(Sandbox::new(), &[("t-dynamic", "gcc".into())]);
    sandbox.shell(&format!("perf record {SAMPLING} -z -o perf.data ./t-dynamic")).ok();
    Stacks::parse(&sandbox.shell(SCRIPT).ok()).check_all("t-dynamic");
}

#[test]
#[ignore = "needs corpus"]
fn the_copies_of_simpleperf_give_frames_without_their_binaries() {
    let file = corpus::path("files/simpleperf/perf_unwind_embedded_lib_in_apk.data");
    let script = Sandbox::new().perfcore(&format!("script -F ip,dso -i {}", file.display())).ok();
    let frames: Vec<_> = script.lines().filter(|line| !line.trim().is_empty()).collect();
    assert!(frames.len() >= 3 && frames.iter().all(|frame| frame.contains(".so")), "{script}");
}
