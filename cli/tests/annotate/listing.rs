//! What each flag does to the listing.

use serde_json::json;

use crate::assembled::{CODE, Case, FUNCTIONS, KERNEL, program};
use crate::builder::{GLOBAL_FUNCTION, LABEL};
use crate::instructions;

#[test]
fn a_function_is_listed_in_perfs_layout() {
    let expected = " \
Percent |\tSource code & Disassembly of program for cycles (3 samples, percent: local period)
--------------------------------------------------------------------------------------------------
         :
         :
         :
         : 3     Disassembly of section .text:
         :
         : 5     0000000000011200 <outer>:
         : 6     outer():
   25.00 :   11200:  call   11209 <inner>
    0.00 :   11205:  .byte   0x06
   75.00 :   11206:  jmp    11200 <outer>
    0.00 :   11208:  ret
 Percent";
    assert_eq!(Case::usual().annotate("--stdio outer").ok()[..expected.len()], *expected);
}

#[test]
fn flags_choose_the_samples_and_the_figures() {
    let case = Case::usual();
    for (flags, first) in [
        ("", "100.00 : 11209: inc %rax"),
        ("-d program -f -m -M intel", "100.00 : 11209: inc rax"),
        ("-C 1", "0.00 : 11200: call 11209 <inner>"),
        ("-s outer -n --group", "1 1 : 11200: call 11209 <inner>"),
        ("outer --show-total-period --asm-raw", "10 : 11200: e8 04 00 00 00 call 11209 <inner>"),
        ("outer --percent-type local-hits", "33.33 : 11200: call 11209 <inner>"),
        ("outer --percent-type global-period", "10.00 : 11200: call 11209 <inner>"),
        ("--percent-limit 70", "100.00 : 11200: call 11209 <inner>"),
    ] {
        assert_eq!(instructions(&case.annotate(flags).ok())[0], first, "{flags}");
    }
    for (flags, part) in [
        ("-l", "\n   75.00 program[11206]\n   25.00 program[11200]\n"),
        ("-P", "Disassembly of /program for"),
        ("-v", " 11206: 2\n"),
        ("--stdio-color", "\x1b[31m   75.00\x1b[m : "),
        ("-D", "PERF_RECORD_SAMPLE"),
    ] {
        assert!(case.annotate(&format!("outer {flags}")).ok().contains(part), "{flags}");
    }
}

#[test]
fn json_has_each_events_functions_hottest_first() {
    let document = Case::usual().annotate("--json").json();
    let (first, second) = (&document["events"][0], &document["events"][1]);
    assert_eq!([&first["period"], &second["period"]], [100, 5]);
    assert_eq!(
        [&first["functions"][0]["symbol"], &first["functions"][1]["symbol"]],
        ["inner", "outer"]
    );
    let call = json!({
        "address": "0x11200", "bytes": "e804000000", "text": "call   11209 <inner>", "kind": "call",
        "samples": 1, "period": 10, "percent": 25.0, "target": {"address": "0x11209", "symbol": "inner"},
    });
    assert_eq!(first["functions"][1]["instructions"][0], call);
}

#[test]
fn names_cannot_act_on_the_terminal() {
    let symbols = [("a\x1b[2J", 0, 9, GLOBAL_FUNCTION), ("b\n", 9, 4, GLOBAL_FUNCTION)];
    let listing = Case::new(program(CODE), &symbols, &[(0, 0, 0, 1)]).annotate("").ok();
    assert!(
        listing.contains(r"<a\x1b[2J>:") && listing.contains(r"<b\n>") && !listing.contains('\x1b')
    );
}

#[test]
fn thumbs_constants_are_data_with_mapping_symbols_and_without() {
    let mut thumb = program(b"\x00\x48\x02\xe0\x00\xf0\x00\xf0\xc0\x46\x70\x47");
    (thumb.machine, thumb.is_64) = (40, false);
    let symbols = [
        ("f", 1, 12, GLOBAL_FUNCTION),
        ("$t", 0, 0, LABEL),
        ("$d", 4, 0, LABEL),
        ("$t", 8, 0, LABEL),
    ];
    for symbols in [&symbols[..], &symbols[..1]] {
        let expected = [
            "0 : 11200: ldr r0, [pc] @ 11204 <f+0x4>",
            "0 : 11202: b.n 1120a <f+0xa>",
            "0 : 11204: .word 0xf000f000",
            "0 : 11208: nop",
            "1 : 1120a: bx lr",
        ];
        assert_eq!(
            instructions(&Case::new(thumb.clone(), symbols, &[(0, 0, 10, 1)]).annotate("-n").ok()),
            expected
        );
    }
}

#[test]
fn a_moved_kernel_is_listed_at_the_addresses_of_its_vmlinux() {
    let case = Case::new(program(CODE), FUNCTIONS, &[(0, 0, KERNEL + 6, 1)]);
    let listed = instructions(&case.annotate("-n -k root/program").ok());
    assert_eq!(listed[0], "0 : 11200: call 11209 <inner>");
    assert_eq!(listed[2], "1 : 11206: jmp 11200 <outer>");
}
