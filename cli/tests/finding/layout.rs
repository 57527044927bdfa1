//! Files of one build whose code is at different offsets.

use perfcore_core::Arch;
use perfcore_core::Heap;
use perfcore_core::format::Mmap;
use perfcore_core::module::{Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Miss, Want, with_image};
use perfcore_linux::locate::{DiskLocator, Options};

use crate::support::Sandbox;
use crate::{GCC, RECORD, assert_named, assert_unnamed, prepared};

const PATCH: &str = "patchelf --set-rpath /a/folder/of/libraries";
const DIFFER: &str = "segments differ from the recorded mapping";

#[test]
#[ignore = "needs compiler, linkers, events, perf"]
fn a_file_that_patchelf_has_moved_serves_only_its_own_recording() {
    for linker in ["-fuse-ld=bfd", "-Wl,-z,noseparate-code", "-fuse-ld=lld", "-fuse-ld=mold"] {
        let sandbox = prepared(&format!(
            "{GCC} -no-pie {linker} main.c spin.c -o main; mkdir plain patched
            {RECORD} -o plain.data --call-graph dwarf,1024 ./main; cp main plain
            {PATCH} main; {RECORD} -o patched.data ./main; mv main patched"
        ));
        for (own, other) in [("plain", "patched"), ("patched", "plain")] {
            assert_unnamed(&sandbox, &format!("-i {own}.data --symfs {other}"), DIFFER);
            assert_named(&sandbox, &format!("-i {own}.data --symfs {other} --symfs {own}"));
        }
        let annotate = "annotate --stdio -i plain.data --symfs patched hidden_spin";
        sandbox.perfcore(annotate).assert_says(1, DIFFER);
    }
}

#[test]
#[ignore = "needs compiler, linkers, events, perf"]
fn the_cache_and_an_archive_hold_both_files_of_one_build_id() {
    let sandbox = prepared(&format!(
        "{GCC} -no-pie main.c spin.c -o plain; cp plain patched; {PATCH} patched
        {RECORD} -o plain.data ./plain; {RECORD} -o patched.data ./patched
        {RECORD} -- sh -c './plain; ./patched'; perfcore archive; mkdir kept; mv plain patched kept"
    ));
    let is_missing = || sandbox.perfcore("buildid-cache -M patched.data").ok().contains("/patched");
    sandbox.perfcore("buildid-cache -a kept/plain").ok();
    assert!(is_missing());
    for fill in [
        "perfcore buildid-cache -a kept/patched",
        "perfcore archive --unpack",
        "perfcore buildid-cache -a kept/patched; perfcore archive --unpack",
        "mkdir -p .debug; tar xf perf.data.tar -C .debug",
    ] {
        sandbox.shell(fill).ok();
        assert!(!is_missing(), "{fill}");
        assert_named(&sandbox, "-i plain.data");
        assert_named(&sandbox, "-i patched.data");
        sandbox.perfcore("buildid-cache -P").ok();
        assert_eq!(sandbox.shell("find .debug ! -type d").ok(), "");
    }
}

#[test]
#[ignore = "needs compiler, linkers, events"]
fn a_program_that_is_patched_between_two_runs_keeps_its_lines_in_both() {
    let sandbox = prepared(&format!(
        "{GCC} -no-pie main.c spin.c -o main; cp main patched; {PATCH} patched
        perfcore record -q -e cpu-clock:u -- sh -c './main; sleep 0.3; mv patched main; ./main'
        rm main"
    ));
    let report = sandbox.perfcore("report --json -s srcfile -d main").json();
    let rows = report["events"][0]["rows"].as_array().unwrap();
    let samples = |row: &serde_json::Value| row["samples"].as_u64().unwrap();
    assert_eq!(rows[0]["srcfile"], "spin.c", "{report}");
    assert!(samples(&rows[0]) * 10 >= rows.iter().map(samples).sum::<u64>() * 9, "{report}");
}

/// An x86-64 file with only program headers: each one's offset, address, size and flags.
fn image(kind: u16, align: u64, loads: &[(u64, u64, u64, u32)]) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01".to_vec();
    file.resize(64, 0);
    (file[16], file[18], file[20], file[32]) = (kind as u8, 62, 1, 64);
    (file[54], file[56]) = (56, loads.len() as u8);
    for &(offset, address, size, flags) in loads {
        let words = [1 | u64::from(flags) << 32, offset, address, address, size, size, align];
        file.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }
    file
}

fn mapping(start: u64, offset: u64, len: u64) -> Mmap<'static> {
    let mut mmap = Mmap::default();
    (mmap.start, mmap.file_offset, mmap.len, mmap.protection) = (start, offset, len, 5);
    mmap
}

fn refusal(file: &[u8], arch: Arch, mappings: &[Mmap<'_>]) -> Option<Miss> {
    let (sandbox, heap) = (Sandbox::new(), Heap::global());
    sandbox.write("file", file);
    let mut modules = Modules::new(&heap);
    modules.arch = arch;
    let id = modules.add(ModuleKind::File(Inode::default()), b"/file", b"file", None).unwrap();
    mappings.iter().for_each(|mmap| _ = modules.note_mapping(id, mmap).unwrap());
    let options = Options { symfs: Some(sandbox.path("")), ..Options::default() };
    let locator = &mut DiskLocator::new(options);
    with_image(&heap, locator, &modules, id, Want::Binary, &mut |_| Ok(true)).unwrap()
}

#[test]
fn only_mappings_that_no_loader_makes_are_refused() {
    let loads = [(0, 0, 0x2345, 4), (0x2400, 0x6400, 0x5000, 5), (0x9000, 0x1_1000, 0x2100, 6)];
    let (small, large) = (image(3, 0x1000, &loads), image(3, 0x4000, &loads));
    let fixed = image(2, 0x1000, &loads);
    for (what, file, (start, offset, len), fits) in [
        ("the segment", &small, (0x7000_1000, 0x2000, 0x6000), true),
        ("the whole image", &small, (0x7000_1000, 0, 0x1_4000), true),
        ("a part", &small, (0x7000_1000, 0x4000, 0x1000), true),
        ("joined with its neighbour", &small, (0x7000_1000, 0x2000, 0xa000), true),
        ("padded", &large, (0x7000_1000, 0x2000, 0x9000), true),
        ("longer", &small, (0x7000_1000, 0x2000, 0x9000), false),
        ("a page later", &small, (0x7000_1000, 0x3000, 0x6000), false),
        ("a page earlier", &small, (0x7000_1000, 0x1000, 0x6000), false),
        ("at its address", &fixed, (0x6000, 0x2000, 0x6000), true),
        ("a part at its address", &fixed, (0x8000, 0x4000, 0x1000), true),
        ("a part elsewhere", &fixed, (0x7000, 0x4000, 0x1000), false),
    ] {
        let expected = (!fits).then_some(Miss::OtherLayout);
        assert_eq!(refusal(file, Arch::X86_64, &[mapping(start, offset, len)]), expected, "{what}");
    }
    let code = mapping(0x7000_1000, 0x2000, 0x6000);
    let data = mapping(0x7001_0000, 0x9000, 0x3000);
    assert_eq!(refusal(&small, Arch::X86_64, &[code, data]), None);
    assert_eq!(refusal(&small, Arch::Arm64, &[code]), Some(Miss::OtherMachine));
}

#[test]
fn code_that_moves_during_a_recording_is_another_module() {
    let mut modules = Modules::new(&Heap::global());
    let id = modules.add(ModuleKind::File(Inode::default()), b"/file", b"file", None).unwrap();
    let noted = [0x1000, 0x2000, 0x1000, 0x2000]
        .map(|offset| modules.note_mapping(id, &mapping(0x40_1000, offset, 0x5000)).unwrap());
    assert!(noted[1] != id && noted == [id, noted[1], id, noted[1]]);
    assert_eq!(modules.code_mapping(noted[1]).unwrap().offset, 0x2000);
}
