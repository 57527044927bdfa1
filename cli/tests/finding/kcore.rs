//! The kernel's code from its memory.

use crate::support::{Guest, Sandbox};

/// The text of each instruction in a listing.
fn instructions(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let listing = String::from_utf8(sandbox.read(name)).unwrap();
    let is_instruction = |line: &&str| line.split_once(" : ").is_some_and(|it| it.0.contains('.'));
    let text = |line: &str| line.splitn(3, ':').last().unwrap().trim().to_owned();
    listing.lines().filter(is_instruction).map(text).collect()
}

fn mnemonics(instructions: &[String]) -> Vec<&str> {
    instructions.iter().map(|text| text.split(' ').next().unwrap()).collect()
}

#[test]
#[ignore = "needs cross, arm64-guest"]
fn the_kernel_and_a_module_are_annotated_from_the_recorded_boot_only() {
    const MODULE: &str = "LZ4_compress_fast_extState";
    let sandbox = Sandbox::new();
    let script = format!(
        "set -e; modprobe zram; echo lz4 > /sys/block/zram0/comp_algorithm
        echo 64M > /sys/block/zram0/disksize
        cat /bin/busybox /bin/busybox /bin/busybox /bin/busybox > /tmp/input
        work='dd if=/tmp/input of=/dev/zram0 bs=1M oflag=direct; dd if=/dev/urandom of=/dev/null bs=1M count=8'
        ./perfcore record -q -N -e cpu-clock -F 999 -- sh -c \"$work\"
        perf record -q -N --kcore -e cpu-clock -F 999 -o copied.data -- sh -c \"$work\"
        annotate='./perfcore annotate --stdio'
        $annotate {MODULE} > module.file
        mount -t tmpfs none /lib/modules
        $annotate chacha_permute > kernel.live; $annotate {MODULE} > module.live
        sed '/^lz4_compress/s/000$/100/' /proc/modules > /tmp/moved; mount -o bind /tmp/moved /proc/modules
        $annotate {MODULE} 2> moved && exit 1
        touch -d 2001-01-01 perf.data; $annotate chacha_permute 2> older && exit 1
        rm perfcore"
    );
    sandbox.in_guest_with(&["--with-perf"], Guest::Arm64, &script).ok();
    for name in ["moved", "older"] {
        assert!(
            String::from_utf8(sandbox.read(name)).unwrap().contains("cannot annotate"),
            "{name}"
        );
    }

    let annotate = "perfcore annotate --stdio -i copied.data";
    sandbox
        .shell(&format!(
            "{annotate} chacha_permute > kernel.copy; {annotate} {MODULE} > module.copy
            {annotate} --objdump aarch64-linux-gnu-objdump chacha_permute > kernel.objdump"
        ))
        .ok();
    let [kernel, module] = ["kernel.live", "module.live"].map(|name| instructions(&sandbox, name));
    assert!(mnemonics(&kernel).contains(&"eor"), "{kernel:?}");
    assert_eq!(instructions(&sandbox, "kernel.copy"), kernel);
    // A copy of kallsyms does not tell where a module's stubs are, so calls have other names.
    assert_eq!(mnemonics(&instructions(&sandbox, "module.copy")), mnemonics(&module));
    assert_eq!(instructions(&sandbox, "kernel.objdump").len(), kernel.len());
    // The kernel rewrites a few instructions as it loads a module.
    let in_file = instructions(&sandbox, "module.file");
    let same =
        mnemonics(&in_file).into_iter().zip(mnemonics(&module)).filter(|(a, b)| a == b).count();
    assert!(in_file.len() > 100 && same * 10 >= in_file.len() * 9, "{in_file:?}\n{module:?}");
    sandbox.perfcore("annotate --stdio chacha_permute").assert_says(1, "give -k VMLINUX");
}
