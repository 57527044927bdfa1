//! The static binaries for small and unusual devices, each in its guest.

#![allow(clippy::unwrap_used)]

mod choice;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::Value;
use support::{Guest, Sandbox, assert_has, run, text};

/// All of it runs within 16 MiB.
const STEPS: &str = r#"
set -e; export HOME=$PWD
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
# The router has no zram, so its samples in a module come from its disk.
if modprobe zram 2>/dev/null; then
    echo lz4 >/sys/block/zram0/comp_algorithm; echo 64M >/sys/block/zram0/disksize
    copy='if=perfcore of=/dev/zram0 bs=64k oflag=direct'
else
    copy='if=/dev/vda of=/dev/null bs=512 count=50000 iflag=direct'
fi
mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup
echo +memory >cgroup.subtree_control; mkdir small; echo 16M >small/memory.max; echo $$ >small/cgroup.procs
cd /job
record='./perfcore record -N -e cpu-clock -F 500'
both="sh -c './static; ./dynamic; true'"
eval $record --call-graph dwarf -o unwound.data $both
$record -F 1000 --call-graph fp,8 -o module.data dd $copy
$record -g -o g.data sh -c './static; true'
$record --off-cpu -o waits.data sh -c 'sleep 0.2; true'
# This file takes a third of the memory, so it comes last.
eval $record --call-graph dwarf --no-unwind -o copies.data $both
for name in unwound copies module; do
    ./perfcore script -i $name.data -F comm,ip,sym,dso >$name.script
    ./perfcore report -i $name.data --json --sort dso,sym >$name.json
done
./perfcore annotate -i unwound.data --stdio --no-source -d static loop >listing 2>said || true
grep 'oom_kill 0' /sys/fs/cgroup/small/memory.events
mkdir bin; cp /bin/busybox bin
for module in $(find /lib/modules -name 'lz4_compress.ko*' -o -name 'virtio_*.ko'); do
    mkdir -p .${module%/*}; cp $module .$module
done
"#;

/// The function names of each sample of a program, innermost first.
fn stacks<'a>(script: &'a str, program: &str) -> Vec<Vec<&'a str>> {
    let samples = script.split("\n\n").filter(|it| it.split_whitespace().next() == Some(program));
    let names = |it: &'a str| it.lines().skip(1).filter_map(|line| line.split_whitespace().nth(1));
    samples.map(|it| names(it).collect()).collect()
}

#[track_caller]
fn assert_whole(script: &str, program: &str) {
    // Until `loop` is first seen the program is starting, and after the last time it is dying.
    let stacks = stacks(script, program);
    let is_in_loop = |stack: &Vec<&str>| stack.contains(&"loop");
    let span =
        stacks.iter().position(is_in_loop).unwrap()..=stacks.iter().rposition(is_in_loop).unwrap();
    let is_whole = |stack: &&Vec<&str>| {
        stack.windows(3).any(|it| it == ["loop", "a", "main"])
            && stack.last().unwrap().ends_with("_start")
    };
    let (whole, cut): (Vec<_>, Vec<_>) = stacks[span].iter().partition(is_whole);
    println!("{program}: {} whole, {} cut", whole.len(), cut.len());
    assert!(whole.len() >= 100 && cut.len() <= whole.len() / 100, "{program}: {cut:?}");
}

fn samples(report: &Value, is_wanted: &dyn Fn(&str, &str) -> bool) -> u64 {
    let rows = report["events"][0]["rows"].as_array().unwrap().iter();
    let rows =
        rows.filter(|row| is_wanted(row["dso"].as_str().unwrap(), row["sym"].as_str().unwrap()));
    rows.map(|row| row["samples"].as_u64().unwrap()).sum()
}

/// `jump` is the start of the instruction that closes a loop.
fn check(guest: Guest, jump: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("chain.c", include_str!("chain.c"));
    let build = format!(
        "{0} -O2 -static chain.c -o static; {1} -O2 chain.c -o dynamic",
        guest.gcc(),
        sandbox.with_shared_libc(guest)
    );
    sandbox.shell(&build).ok();
    println!("{}", sandbox.in_guest(guest, STEPS).ok());
    sandbox.shell("ln -s . job").ok();
    let on_host = |command: &str| sandbox.perfcore(&format!("{command} --symfs ."));
    let json = |name: &str| serde_json::from_slice::<Value>(&sandbox.read(name)).unwrap();

    for name in ["unwound", "copies", "module"] {
        let script = text(&sandbox, &format!("{name}.script"));
        assert_eq!(on_host(&format!("script -i {name}.data -F comm,ip,sym,dso")).ok(), script);
        let report = on_host(&format!("report -i {name}.data --json --sort dso,sym")).json();
        assert_eq!(report["events"], json(&format!("{name}.json"))["events"]);
        if name != "module" {
            ["static", "dynamic"].iter().for_each(|program| assert_whole(&script, program));
        }
    }

    // The disk's driver runs with interrupts off, so it is mostly seen as a caller.
    let script = text(&sandbox, "module.script");
    let is_in_module = |line: &&str| line.contains("lz4_compress") || line.contains("virtio_");
    let frames: Vec<_> = script.lines().filter(is_in_module).collect();
    assert!(frames.len() >= 10 && !frames.concat().contains("[unknown]"), "{frames:?}");
    println!("{} frames in modules", frames.len());

    let waits =
        on_host("report -i waits.data --json -e offcpu-time --no-children --sort dso,sym").json();
    assert_ne!(samples(&waits, &|dso, _| dso != "[unknown]"), 0, "{waits}");

    let objdump = format!("--objdump {}", guest.gcc().replace("gcc", "objdump"));
    let annotate = "annotate -i unwound.data --stdio --no-source -d static loop";
    assert_has(&on_host(&format!("{annotate} {objdump}")).ok(), jump);
    if guest == Guest::Mipsel {
        assert_has(&text(&sandbox, "said"), "no disassembler for its processor; give --objdump");
        // As `sstrip` leaves it. The recording has the function's name.
        let mut file = sandbox.read("static");
        file[32..36].fill(0);
        sandbox.write("static", file);
        assert_has(&on_host(&format!("{annotate} {objdump}")).ok(), jump);
    } else {
        assert_has(&text(&sandbox, "listing"), jump);
        assert_eq!(on_host(annotate).ok(), text(&sandbox, "listing"));
        assert_has(&on_host(&annotate.replace("static", "dynamic")).ok(), "<rand_r@plt>");
    }
    sandbox
}

#[test]
#[ignore = "needs cross, riscv64-guest"]
fn riscv64_device() {
    let sandbox = check(Guest::Riscv64, " bnez");
    // Its kernel is not asked to follow frame pointers, so `-g` unwinds.
    assert_whole(&sandbox.perfcore("script -i g.data -F comm,ip,sym --symfs .").ok(), "static");
}

#[test]
#[ignore = "needs cross, mipsel-guest"]
fn mipsel_device() {
    let sandbox = check(Guest::Mipsel, " bnez");
    // This kernel follows no frame pointers, so `-g` unwinds.
    assert_whole(&sandbox.perfcore("script -i g.data -F comm,ip,sym --symfs .").ok(), "static");
}

/// The kernel does not save the frame pointer there, so a sample has that of an earlier interrupt.
#[test]
#[ignore = "needs cross, mipsel-guest"]
fn a_system_call_on_mips_skips_no_caller() {
    let sandbox = Sandbox::new();
    sandbox.write("reads.c", include_str!("reads.c"));
    let gcc = format!("{} -O0 -static reads.c", Guest::Mipsel.gcc());
    sandbox.shell(&format!("{gcc} -o plain; {gcc} -fasynchronous-unwind-tables -o tables")).ok();
    sandbox
        .in_guest(Guest::Mipsel, "./perfcore record -N -F 500 -g sh -c './plain; ./tables'")
        .ok();
    let script = sandbox.perfcore("script -F comm,ip,sym").ok();
    for program in ["plain", "tables"] {
        let mut stacks = stacks(&script, program);
        stacks.retain(|stack| stack.contains(&"inner"));
        let is_right =
            |stack: &Vec<_>| stack.windows(4).any(|it| it == ["inner", "middle", "outer", "main"]);
        assert!(stacks.len() > 50 && stacks.iter().all(is_right), "{program}: {stacks:?}");
    }
}

/// Nothing calls musl's start-up code there, so the stack ends with no return address.
#[test]
#[ignore = "needs cross, riscv64-guest"]
fn stacks_with_musl_are_whole_on_riscv() {
    let sandbox = Sandbox::new();
    sandbox.write("chain.c", include_str!("chain.c"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--print", "target-libdir", "--target", Guest::Riscv64.rust_target()]);
    let musl = format!("{}/self-contained", run(&mut rustc).ok().trim());
    // Debian 12's linker crashes on the debug sections of a newer musl.
    let gcc = Guest::Riscv64.gcc();
    sandbox
        .shell(&format!(
            "{gcc} -O0 -Wl,-S -static -nostdlib '{musl}/crt1.o' chain.c '{musl}/libc.a' -lgcc -o chain"
        ))
        .ok();
    let said = sandbox
        .in_guest(Guest::Riscv64, "./perfcore record -N -F 500 --call-graph dwarf ./chain; true")
        .ok();
    let share = said.split_once("% of them whole").unwrap().0.rsplit(' ').next().unwrap();
    assert!(share.parse::<f64>().unwrap() >= 95.0, "{said}");
}

#[test]
#[ignore = "needs cross, armv5-guest"]
fn armv5_device() {
    check(Guest::Armv5, " bne ");
}

#[test]
#[ignore = "needs cross, i686-guest"]
fn i686_device() {
    check(Guest::I686, " jne ");
}

/// The guest's own processor is newer, and has a floating-point unit.
#[test]
#[ignore = "needs events, qemu-user, armv5-guest"]
fn the_soft_float_binary_runs_on_an_arm926() {
    let sandbox = Sandbox::new();
    sandbox.shell("perfcore record -e cpu-clock:u -g sh -c 'seq 300000 | sort -r >/dev/null'").ok();
    for command in ["report --stdio --sort comm,dso", "export --format flamegraph -o -"] {
        let mut qemu = sandbox.command("qemu-arm");
        qemu.args(["-cpu", "arm926"]).arg(Guest::Armv5.binary()).args(command.split(' '));
        assert_eq!(run(&mut qemu).ok(), sandbox.perfcore(command).ok());
    }
}
