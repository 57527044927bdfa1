//! Stored names that are not at plain file offsets.

use super::{App, ELF, PERF_MAP, stacks};

#[test]
fn a_table_with_no_offset_counts_from_the_mapping_that_was_hit() {
    let mut app = App::new();
    // Nothing says which of these hold code, and the library's two share a page of the file.
    app.map("/lib.so", [0x10_0000, 0x3000, 0], None);
    app.map("/lib.so", [0x11_0000, 0x2000, 0x2000], None);
    app.map("/boot.oat", [0x20_0000, 0x4000, 0], None);
    app.map("/boot.oat", [0x20_4000, 0x5000, 0x4000], None);
    app.map("/boot.oat", [0x21_0000, 0x1000, 0x9000], None);
    app.list("/lib.so", ELF, 0x7000, &[(0x7100, 16, "first"), (0x9100, 16, "last")], &[]);
    app.list("/boot.oat", ELF, 0x4000, &[(0x4100, 16, "right"), (0x8100, 16, "wrong")], &[]);
    for address in [0x10_0100, 0x10_2100, 0x20_4100] {
        app.builder.sample(1, &[address]);
    }
    assert_eq!(stacks(&app.sandbox(), ""), ["first", "last", "right"]);
}

#[test]
fn a_stored_perf_map_names_its_process_where_no_file_is_mapped() {
    let mut app = App::new();
    let symbols = [(0x1000, 16, "unmapped"), (0x2000, 16, "anonymous"), (0x3000, 16, "covered")];
    app.list("perf-1.map", PERF_MAP, 0, &symbols, &[]);
    app.map("//anon", [0x2000, 0x1000, 0], Some(7));
    app.map("/lib.so", [0x3000, 0x1000, 0], Some(5));
    app.builder.sample(1, &[0x1000]).sample(1, &[0x1010]).sample(1, &[0x2000]).sample(1, &[0x3000]);
    app.builder.thread(2, 2).sample(1, &[0x1000]);
    let expected = ["unmapped", "[unknown]", "anonymous", "[unknown]", "[unknown]"];
    assert_eq!(stacks(&app.sandbox(), "--symfs ."), expected);
}
