//! Code that was put in place before the recording began.

use crate::support::Sandbox;
use crate::{GCC, RECORD, Report};

/// A command that records its parent, until that has had a fifth of a second of CPU time.
fn record_parent() -> String {
    let ticks = r#"$(awk "{ print \$14 + \$15 }" /proc/$0/stat)"#;
    let wait = format!("end=$(({ticks} + 20)); while [ {ticks} -lt $end ]; do sleep 0.05; done");
    format!("{RECORD} -p $PPID -- sh -c '{wait}' $PPID")
}

#[test]
#[ignore = "needs compiler, linkers, root"]
fn text_on_huge_pages_has_names_if_it_is_a_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", include_str!("programs/huge_pages.c"));
    sandbox.write("record", record_parent());
    for flags in ["-no-pie", "-pie -fuse-ld=lld -Wl,-z,max-page-size=0x200000"] {
        sandbox.shell(&format!("{GCC} {flags} app.c -o app; ./app '. ./record'")).ok();
        Report::of(&sandbox, "").assert_mostly("app", "moved_spin");
    }
    sandbox.shell("ALTERED=1 ./app '. ./record'").ok();
    let report = Report::of(&sandbox, "");
    assert!(report.samples(|module, _| module.starts_with("[JIT]")) >= 20);
    assert_eq!(report.samples(|_, symbol| symbol == "moved_spin"), 0);
}

#[test]
#[ignore = "needs compiler, root"]
fn a_bpf_program_has_the_names_that_the_kernel_lists() {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", include_str!("programs/bpf.c"));
    sandbox.write("record", record_parent());
    sandbox
        .shell(&format!("{GCC} app.c -o app; ./app '. ./record; cat /proc/kallsyms >list'"))
        .ok();
    let report = Report::of(&sandbox, "");
    let (_, name, samples) = report.rows().next().unwrap();
    assert!(name.starts_with("bpf_prog_") && samples >= 20, "{:#}", report.0);
    let kallsyms = String::from_utf8(sandbox.read("list")).unwrap();
    assert!(kallsyms.contains(&format!(" {name}\t[bpf]")), "{name}");
}
