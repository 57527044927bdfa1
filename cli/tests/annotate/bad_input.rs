//! What is missing, wrong or damaged.

use perfcore_core::format::SampleType;
use perfcore_core::{Endian, Heap};

use crate::assembled::{CODE, Case, FUNCTIONS, program};
use crate::builder::{GLOBAL_FUNCTION, TEXT_OFFSET, TEXT_SIZE};
use crate::instructions;

#[test]
fn a_missing_or_rebuilt_binary_is_named_and_can_be_skipped() {
    let case = Case::new(program(CODE), FUNCTIONS, &[(0, 0, TEXT_SIZE, 9), (0, 0, 0, 1)]);
    for cause in ["/library: the file was not found", "/library: the file has build ID 07070707"] {
        let stopped = case.annotate("");
        stopped.assert_says(1, cause);
        stopped.assert_says(1, "--skip-missing");
        let skipped = case.annotate("--skip-missing");
        skipped.assert_says(0, cause);
        assert_eq!(skipped.stderr.lines().count(), 1, "{skipped:?}");
        assert!(skipped.stdout.contains("<outer>:"));
        let named = case.annotate("in_the_library");
        named.assert_says(1, &format!("cannot look for 'in_the_library' in {cause}"));
        assert_eq!(named.stderr.lines().count(), 1, "{named:?}");
        let json: serde_json::Value =
            serde_json::from_str(&case.annotate("--json").stdout).unwrap();
        assert!(json["warnings"][0].as_str().unwrap().contains(cause), "{json}");
        case.0.write("root/library", program(CODE).full(FUNCTIONS).build_id([7; 4]).finish());
    }
}

#[test]
fn what_gives_no_listing_is_explained() {
    let case = Case::usual();
    for (flags, status, part) in [
        ("outre", 1, "did you mean outer?"),
        ("er", 1, "did you mean inner or outer?"),
        ("-C 7", 1, "no sample matches"),
        ("-d other", 1, "--dsos"),
        ("--objdump ./absent", 1, "./absent: No such file"),
        ("--objdump true", 1, "no disassembly"),
        ("-M masm", 2, "att or intel"),
        ("--prefix-strip 1", 2, "needs --prefix"),
        ("inner outer", 2, "one symbol"),
        ("-s inner outer", 2, "one symbol"),
        ("absent", 1, "an inlined function is listed under"),
    ] {
        case.annotate(flags).assert_says(status, part);
    }
    Case::new(program(CODE), FUNCTIONS, &[]).annotate("").assert_says(1, "it has no samples");
    let mut mips = program(CODE);
    mips.machine = 8;
    Case::new(mips, FUNCTIONS, &[(0, 0, 0, 1)]).annotate("").assert_says(1, "--objdump");
}

#[test]
fn a_damaged_binary_never_crashes() {
    let (case, mut random) = (Case::usual(), fastrand::Rng::with_seed(1));
    let whole = case.0.read("root/program");
    for _ in 0..150 {
        let mut damaged = whole.clone();
        damaged[18] = random.choice([3, 40, 62, 183, 243]).unwrap();
        random.fill(&mut damaged[0x200..0x210]);
        for _ in 0..3 {
            let at = if random.u8(..) < 50 {
                random.usize(16..120)
            } else {
                random.usize(0x300..whole.len())
            };
            damaged[at..]
                .iter_mut()
                .take(random.usize(1..9))
                .for_each(|byte| *byte = random.choice([0, 1, 9, 255]).unwrap());
        }
        case.0.write("root/program", damaged);
        let ran = case.annotate("-l --asm-raw");
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
    }
}

#[test]
fn a_name_may_come_with_its_parameters() {
    let case = Case::usual();
    for name in ["inner(int)", "inner(void(*)(int))const"] {
        assert_eq!(case.annotate(name).ok(), case.annotate("inner").ok());
    }
    case.annotate("inner(int)::local").assert_says(1, "no function named");
}

#[test]
fn a_name_needs_no_version() {
    let symbols = [("leave@@LIB_2", 0, 2, GLOBAL_FUNCTION)];
    let case = Case::new(program(b"\x90\xc3"), &symbols, &[(0, 0, 1, 1)]);
    assert_eq!(case.annotate("leave").ok(), case.annotate("leave@@LIB_2").ok());
    case.annotate("leave@@LIB_1").assert_says(1, "no function named");
}

#[test]
fn data_does_not_swallow_a_sampled_instruction() {
    // The last two bytes of data would start a `movabs` of ten.
    let code = b"\xeb\x03\x06\x48\xb8\xff\xc9\x90\x90\x75\xfa\xc3\x90\x90";
    let hits = [(0, 0, 5, 3), (0, 0, 9, 1)];
    let case = Case::new(program(code), &[("odd", 0, 14, GLOBAL_FUNCTION)], &hits);
    assert_eq!(
        instructions(&case.annotate("").ok())[2..8],
        [
            "0.00 : 11203: .byte 0x48",
            "0.00 : 11204: .byte 0xb8",
            "75.00 : 11205: dec %ecx",
            "0.00 : 11207: nop",
            "0.00 : 11208: nop",
            "25.00 : 11209: jne 11205 <odd+0x5>",
        ]
    );
}

/// Their columns are wider in all than the 65,535 that Rust's formatting takes.
#[test]
fn thousands_of_events_share_one_listing() {
    let mut recording = perfcore_core::write::Builder::new(&Heap::global(), Endian::Little);
    for _ in 0..9000 {
        recording.add_event(b"e", perfcore_core::write::Builder::usual_attr(SampleType(0)));
    }
    recording.map(0x1000, 0x2000, b"/program").sample(1, &[0x1000 + TEXT_OFFSET]);
    let case = Case::new(program(CODE), FUNCTIONS, &[]);
    case.0.write("perf.data", recording.file().unwrap());
    assert!(case.annotate("--group").ok().contains("<outer>:"));
}
