//! The kernel and its modules, on the device and away from it.

use std::collections::BTreeMap;

use crate::support::{Guest, Sandbox};
use crate::{RECORD, Report, sandbox};

const KERNEL: &str = "[kernel.kallsyms]";
const MODULE: &str = "[lz4_compress]";

/// Makes `bare.data`: `perf.data` as if it carried no names.
fn remove_embedded_names(sandbox: &Sandbox) {
    let mut file = sandbox.read("perf.data");
    while let Some(mark) = file.windows(8).position(|bytes| bytes == b"perfcor\xf3") {
        file[mark] = 0;
    }
    sandbox.write("bare.data", file);
}

fn rows_of(report: &Report, module: &str) -> Vec<(String, u64)> {
    report.rows().filter(|row| row.0 == module).map(|row| (row.1.to_owned(), row.2)).collect()
}

/// The module's samples for each function, and in all the rows whose names start as a stub's does.
fn functions_and_stubs(report: &Report, stub: &str) -> (BTreeMap<String, u64>, u64) {
    let (stubs, functions): (Vec<_>, Vec<_>) =
        rows_of(report, MODULE).into_iter().partition(|row| row.0.starts_with(stub));
    (functions.into_iter().collect(), stubs.iter().map(|row| row.1).sum())
}

fn names_travel_from(guest: Guest) {
    let sandbox = sandbox();
    let program = format!("{} -O1 -static main.c spin.c -o main", guest.gcc());
    sandbox.shell(&program).ok();
    let script = "set -e; modprobe zram; echo lz4 > /sys/block/zram0/comp_algorithm
        echo 64M > /sys/block/zram0/disksize
        cat /bin/busybox /bin/busybox /bin/busybox /bin/busybox > /tmp/input
        ./perfcore record -e cpu-clock -N -F 999 -- sh -c 'for i in 1 2; do dd if=/tmp/input of=/dev/zram0 bs=1M oflag=direct; ./main clock; ./main clock; done'
        ./perfcore report --json --sort dso,sym --no-children > device.json
        cat /proc/kallsyms > kallsyms
        module=$(find /lib/modules -name 'lz4_compress.ko*'); mkdir -p root${module%/*}; cp $module root$module";
    sandbox.in_guest(guest, script).ok();
    let device = Report(serde_json::from_slice(&sandbox.read("device.json")).unwrap());
    device.assert_mostly(MODULE, "LZ4_compress");
    assert_eq!(device.samples(|module, symbol| module == KERNEL && symbol.starts_with("0x")), 0);
    if guest != Guest::Armhf {
        // An emulator's clock is often read by a system call, which leaves the vDSO few samples.
        let in_vdso =
            device.samples(|module, name| module == "[vdso]" && name.contains("clock_gettime"));
        println!("{in_vdso} samples in the vDSO");
        assert_ne!(in_vdso, 0);
    }

    let carried = Report::of(&sandbox, "");
    for module in [KERNEL, MODULE, "[zram]", "[vdso]"] {
        assert_eq!(rows_of(&carried, module), rows_of(&device, module), "{module}");
    }

    remove_embedded_names(&sandbox);
    let bare = Report::of(&sandbox, "-i bare.data");
    bare.assert_unnamed(KERNEL, "--kallsyms");
    bare.assert_unnamed(MODULE, "not found");
    assert_eq!(bare.samples(|module, symbol| module == KERNEL && !symbol.starts_with("0x")), 0);
    let listed = Report::of(&sandbox, "-i bare.data --kallsyms kallsyms");
    assert_eq!(rows_of(&listed, KERNEL), rows_of(&device, KERNEL));
    // A copy of kallsyms does not tell where the stubs start, so its last function gets them too.
    let (functions, in_stubs) = functions_and_stubs(&device, ".");
    println!("{in_stubs} samples in the module's stubs");
    let mut expected = functions.clone();
    if in_stubs != 0 {
        let kallsyms = String::from_utf8(sandbox.read("kallsyms")).unwrap();
        let code = kallsyms
            .lines()
            .filter(|line| line.ends_with(MODULE) && line.to_lowercase().contains(" t "));
        let last = code.max().unwrap().split_whitespace().nth(2).unwrap();
        *expected.entry(last.to_owned()).or_default() += in_stubs;
    }
    assert_eq!(functions_and_stubs(&listed, "0x"), (expected, 0));

    for repack in
        ["true", "xz -d $m; gzip ${m%.xz}", "gzip -d $m; zstd -q --rm ${m%.gz}", "zstd -qd --rm $m"]
    {
        sandbox.shell(&format!("m=$(find root -type f); {repack}")).ok();
        let from_file = Report::of(&sandbox, "-i bare.data --symfs root");
        assert_eq!(
            functions_and_stubs(&from_file, "0x"),
            (functions.clone(), in_stubs),
            "{repack}"
        );
    }
}

#[test]
#[ignore = "needs compiler, codecs, amd64-guest"]
fn names_travel_from_amd64() {
    names_travel_from(Guest::Amd64);
}

#[test]
#[ignore = "needs cross, codecs, arm64-guest"]
fn names_travel_from_arm64() {
    names_travel_from(Guest::Arm64);
}

#[test]
#[ignore = "needs cross, codecs, armhf-guest"]
fn names_travel_from_armhf() {
    names_travel_from(Guest::Armhf);
}

#[test]
#[ignore = "needs cross, codecs, riscv64-guest"]
fn names_travel_from_riscv64() {
    names_travel_from(Guest::Riscv64);
}

const IN_KERNEL: &str = "dd if=/dev/urandom of=/dev/null bs=1M count=60";

#[test]
#[ignore = "needs root, perf"]
fn this_kernels_own_symbols_serve_its_own_recordings() {
    let sandbox = sandbox();
    // A pipe has no build IDs.
    for output in ["-N -o perf.data", "-o - > perf.data"] {
        sandbox.shell(&format!("perf record -q -e cpu-clock {output} -- {IN_KERNEL}")).ok();
        let report = Report::of(&sandbox, "");
        assert!(report.samples(|module, _| module == KERNEL) >= 20);
        assert_eq!(
            report.samples(|module, symbol| module == KERNEL && symbol.starts_with("0x")),
            0
        );
    }
}

#[test]
#[ignore = "needs root, perf"]
fn perf_reads_a_recording_that_carries_names() {
    let sandbox = sandbox();
    for output in ["", "-o - > perf.data"] {
        sandbox.shell(&format!("{RECORD} {output} -- {IN_KERNEL}")).ok();
        let ran = sandbox.shell("perf report --stdio --sort dso");
        let complaints = ["failed", "ERROR", "WARNING"];
        assert!(!complaints.iter().any(|word| ran.stderr.contains(word)), "{}", ran.stderr);
        assert!(ran.ok().contains("[kernel."));
    }
}

/// Stubs run only if the module was loaded far from the kernel, which is left to chance. So the
/// kernel's word on where they start is covered by an address early in the busiest function.
#[test]
#[ignore = "needs arm64-guest"]
fn a_modules_stubs_are_not_part_of_the_function_before_them() {
    let sandbox = sandbox();
    let script = r#"set -e; modprobe zram; echo lz4 > /sys/block/zram0/comp_algorithm
        echo 64M > /sys/block/zram0/disksize
        awk '$3 == "LZ4_compress_fast_extState" { print $1 }' /proc/kallsyms > start
        printf '0x%s%08x\n' $(cut -c-8 start) $((0x$(cut -c9- start) + 4)) > stubs
        mount -o bind stubs /sys/module/lz4_compress/sections/.plt
        cat /bin/busybox /bin/busybox /bin/busybox /bin/busybox > /tmp/input
        ./perfcore record -e cpu-clock -N -F 999 -- dd if=/tmp/input of=/dev/zram0 bs=1M oflag=direct
        ./perfcore report --json --sort dso,sym --no-children > device.json"#;
    sandbox.in_guest(Guest::Arm64, script).ok();
    let device = Report(serde_json::from_slice(&sandbox.read("device.json")).unwrap());
    device.assert_mostly(MODULE, ".plt");
    assert_eq!(rows_of(&Report::of(&sandbox, ""), MODULE), rows_of(&device, MODULE));
}
