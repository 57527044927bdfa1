//! kallsyms and JIT maps.

use perfcore_core::module::ModuleKind;
use perfcore_core::symbols::{Miss, Want};

use crate::Scene;

pub const TEXT: u64 = 0xffff_ffff_8100_0000;
pub const ZRAM: u64 = 0xffff_ffff_c000_0000;
pub const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000100 T schedule
ffffffff81000200 t idle
ffffffff81000240 t $x
ffffffff81000300 T _etext
ffffffff81000400 D jiffies
ffffffffc0000080 t zram_write\t[zram_x]
ffffffffc0000000 t zram_read\t[zram_x]
ffffffffc0000100 d zram_index\t[zram_x]
";

fn scene(kallsyms: &str) -> Scene {
    Scene::new([(Want::Kallsyms, kallsyms.into())])
}

#[test]
fn kallsyms_reads_the_same_however_it_was_copied() {
    let overlong = format!("ffffffff81000000 T {}\n{KALLSYMS}", "x".repeat(100_000));
    let reversed = KALLSYMS.lines().rev().collect::<Vec<_>>().join("\n");
    let copies = [
        KALLSYMS.into(),
        KALLSYMS.replace('\n', "\r\n"),
        KALLSYMS.replace('\n', "\r"),
        KALLSYMS.replace("\nffff", "\n0xffff"),
        KALLSYMS.replace('\t', "  ").replace("ffffffff", "FFFFFFFF"),
        format!("\u{feff}{}", KALLSYMS.split_once('\n').unwrap().1),
        format!("$ cat /proc/kallsyms\n\n{KALLSYMS}$ "),
        overlong,
        reversed,
    ];
    for copy in copies {
        let mut scene = scene(&copy);
        // The kernel was elsewhere when it was recorded.
        let (kernel, zram) = (scene.kernel(TEXT + 0x5000), scene.kernel_module("[zram-x]", ZRAM));
        let found = scene.at(kernel, [0x1ff, 0x250, 0x300, 0x400].map(|at| TEXT + 0x5000 + at));
        assert_eq!(found, ["schedule+255", "idle+80", "?", "?"]);
        assert_eq!(scene.at(zram, [0x7f, 0x80, 0x100]), ["zram_read+127", "zram_write+0", "?"]);
    }
}

#[test]
fn a_module_that_was_loaded_elsewhere_takes_no_names_from_kallsyms() {
    let mut scene = scene(&KALLSYMS.replace("c0000100", "c0004000"));
    for (name, start, offset) in
        [("[zram_x]", ZRAM + 0x1000, 0), ("[zram_x]", ZRAM - 0x1000, 0x1000), ("[lz4]", ZRAM, 0)]
    {
        let module = scene.kernel_module(name, start);
        assert_eq!(scene.at(module, [offset]), ["?"]);
    }
}

#[test]
fn a_module_may_start_pages_before_its_first_symbol() {
    let crowded = format!("{KALLSYMS}{:x} t other\t[lz4]\n", ZRAM - 0x1000);
    for (kallsyms, text, expected) in
        [(KALLSYMS, TEXT, "zram_read+4"), (KALLSYMS, TEXT + 0x5000, "?"), (&crowded, TEXT, "?")]
    {
        let mut scene = scene(kallsyms);
        scene.kernel(text);
        let module = scene.kernel_module("[zram_x]", ZRAM - 0x3000);
        assert_eq!(scene.at(module, [0x2fff, 0x3004]), ["?", expected]);
    }
}

#[test]
fn hidden_addresses_give_no_names() {
    let mut scene = scene("0000000000000000 T _text\n0000000000000000 T schedule\n");
    let kernel = scene.kernel(TEXT);
    assert_eq!(scene.at(kernel, [0, TEXT]), ["?", "?"]);
    assert_eq!(scene.symbolizer.miss_reason(kernel), Some(Miss::KernelHidden));
}

#[test]
fn a_later_line_of_a_jit_map_replaces_an_earlier_one() {
    let map =
        "1010 10 old\n0x1000 0x40 LazyCompile:*new file.js:1\nnot a line\n1030 8 newest\n2000 10";
    let mut scene = Scene::new([(Want::JitMap, map.into())]);
    let jit =
        scene.modules.add(ModuleKind::Generated(Default::default()), b"map", b"jit", None).unwrap();
    let found = scene.at(jit, [0x1010, 0x1030, 0x1040, 0x2000]);
    assert_eq!(found, ["LazyCompile:*new file.js:1+16", "newest+0", "?", "?"]);
}

#[test]
fn a_bpf_program_names_itself() {
    let mut scene = Scene::new([]);
    let program = scene.modules.add(ModuleKind::KernelFunction, b"bpf_prog_x", b"bpf_prog_x", None);
    assert_eq!(scene.at(program.unwrap(), [9]), ["bpf_prog_x+9"]);
}
