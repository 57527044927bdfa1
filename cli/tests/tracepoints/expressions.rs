//! Print formats with known answers.

use perfcore_core::Endian;

const FIELDS: &str = "name: test\nID: 7\nformat:
\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;

\tfield:int n;\toffset:4;\tsize:4;\tsigned:1;
\tfield:void * at;\toffset:8;\tsize:8;\tsigned:0;
\tfield:char comm[4];\toffset:16;\tsize:4;\tsigned:0;
\tfield:u16 pair[2];\toffset:20;\tsize:4;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:24;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] blob;\toffset:28;\tsize:4;\tsigned:0;

print fmt: ";
const EVERY_FIELD: &str =
    "n=-2 at=0x1013 comm=bash pair={0x102,0x3} path=/a blob={0x7f,0x0,0x0,0x1b}";

fn sample(endian: Endian) -> Vec<u8> {
    let numbers = |numbers: &[(u64, usize)]| -> Vec<u8> {
        let bytes = |&(value, size): &(u64, usize)| match endian {
            Endian::Little => value.to_le_bytes()[..size].to_vec(),
            Endian::Big => value.to_be_bytes()[8 - size..].to_vec(),
        };
        numbers.iter().flat_map(bytes).collect()
    };
    let before = numbers(&[(1, 4), (-2i64 as u64, 4), (0x1013, 8)]);
    let after = numbers(&[(0x102, 2), (3, 2), (3 << 16 | 32, 4), (4 << 16 | 3, 4)]);
    [&before[..], b"bash", &after, b"/a\0\x7f\0\0\x1b"].concat()
}

fn print(format: &str, endian: Endian, long_size: u8) -> String {
    crate::print(format!("{FIELDS}{format}\n").as_bytes(), endian, long_size, &sample(endian))
}

const CASES: &[(&str, &str)] = &[
    (r#""%d %u %hhx %lld", REC->n, REC->n, (REC)->n, REC->n"#, "-2 4294967294 fe -2"),
    (
        r#""%5d|%-5d|%05d|%#06x|%.3u|%*d|%%", REC->n, 1, -3, 10, 7, 3, 4"#,
        "   -2|1    |-0003|0x000a|007|  4|%",
    ),
    (r#""%s %.2s %6s" "%c\n", REC->comm, REC->comm, __get_str(path), 'x'"#, "bash ba     /ax"),
    (r#""%d %d %d", 1 + 2 * 3 << 1, (1 + 2) * -3, 8 - 2 - 1"#, "14 -9 5"),
    (r#""%d%d%d", REC->n < 0, (unsigned int)REC->n < 0, !REC->n || REC->n <= 1U"#, "100"),
    (r#""%u %d %d", (u8)REC->n, REC->n >> 1, (gfp_t)(~REC->n)"#, "254 -1 1"),
    (r#""%s", REC->n > 0 ? UNKNOWN : REC->n == -2 ? "two" : "other""#, "two"),
    (r#""%x %d", REC->pair[0], __get_rel_dynamic_array_len(blob) / sizeof(u16)"#, "102 2"),
    (r#""%s", __print_flags(REC->at, "|", {1, "A"}, {6, "B"}, {(1UL << 4), "C"})"#, "A|C|0x1002"),
    (r#""%s", __print_symbolic(REC->n, { UNKNOWN, "U" }, { -2, "ENOENT" }, { })"#, "ENOENT"),
    (r#""%s", __print_symbolic(REC->pair[1], { 1, "one" })"#, "0x3"),
    (r#""%s,%s", __print_hex(REC->comm, 2), __print_hex_str(REC->comm, 9)"#, "62 61,62617368"),
    (r#""%s", __print_array(REC->pair, 2, sizeof(u16))"#, "258 3"),
    (
        r#""%p %p %ps %pS %ps", REC->at, 0, REC->at, (void *)REC->at, 1"#,
        "0x1013 (nil) schedule schedule+0x13 0x1",
    ),
    (r#""%pI4 %pM", __get_rel_dynamic_array(blob), "abcdef""#, "127.0.0.27 61:62:63:64:65:66"),
    (r#""%pU", "0123456789abcdef""#, "30313233-3435-3637-3839-616263646566"),
    (r#""%c\n%c", 27, 255"#, r"\x1b\n\xff"),
    (r#""%d", jiffies_to_msecs(REC->n)"#, EVERY_FIELD),
    (r#""%d", ({ int x = 1; x; })"#, EVERY_FIELD),
    (r#""%d", 1 / (REC->n + 2)"#, EVERY_FIELD),
    (r#""%d", REC->pair[2]"#, EVERY_FIELD),
    (r#""%d %d", 1"#, EVERY_FIELD),
    (r#""%999999999d", 1"#, EVERY_FIELD),
];

#[test]
fn formats_are_evaluated_as_c_in_either_byte_order() {
    for (format, expected) in CASES {
        assert_eq!(print(format, Endian::Little, 8), *expected, "{format}");
        assert_eq!(print(format, Endian::Big, 4), *expected, "{format}");
    }
}

#[test]
fn a_long_is_as_wide_as_the_kernels() {
    let format = r#""%lx %llx", REC->n, (unsigned long)REC->n"#;
    assert_eq!(print(format, Endian::Little, 4), "fffffffe fffffffe");
    assert_eq!(print(format, Endian::Little, 8), "fffffffffffffffe fffffffffffffffe");
}

#[test]
fn deep_nesting_gives_the_plain_fields() {
    for step in ["(", "-", "{", "(int)", "REC->n + ", "1 ? "] {
        let format = format!("\"%d\", {}REC->n", step.repeat(100_000));
        assert_eq!(print(&format, Endian::Little, 8), EVERY_FIELD);
    }
}

#[test]
fn damaged_formats_and_samples_give_one_printable_line() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10_000 {
        let mut text = format!("{FIELDS}{}", random.choice(CASES).unwrap().0).into_bytes();
        let mut raw = sample(Endian::Little);
        for _ in 0..3 {
            let (to, from) = (random.usize(20..text.len()), random.usize(..text.len()));
            text[to] = text[from];
            *random.choice(&mut raw).unwrap() = random.u8(..);
        }
        raw.truncate(random.usize(..200));
        let line = crate::print(&text, Endian::Little, 8, &raw);
        assert!(!line.contains(|c: char| c.is_control() && c != '\t'), "{line:?}");
    }
}
