//! Other cores unwind and read symbols, which must change nothing but the time.

use crate::support::Sandbox;
use crate::{RUN_ALL, SAMPLING, build};

#[test]
#[ignore = "needs compiler, events, two-cpus"]
fn one_core_gives_the_same_stacks_names_and_warnings_as_two() {
    let programs = [("t-dynamic", "gcc -g".into()), ("t-bare", "gcc -Wl,--build-id=none".into())];
    let sandbox = build(Sandbox::new(), &programs);
    let record = format!("perfcore record {SAMPLING} -F 2000 --no-unwind -- {RUN_ALL}");
    sandbox.shell(&record).ok();
    // Then the blocks are large.
    assert!(sandbox.read("perf.data").len() > 16 << 20);
    for work in [
        "script",
        "script --max-stack 2 --time 20%-70% -F tid,ip,uregs",
        "report --json",
        "report --stdio --no-inline",
        "report --stdio --sort dso -g none",
        "report --stdio -G --no-inline --dsos t-dynamic",
        "export --format folded -o -",
        "export --format postgresql -o -",
    ] {
        let on = |cpus| sandbox.shell(&format!("taskset -c {cpus} perfcore {work} 2>&1")).ok();
        let one = on("0");
        assert!(one.len() > 300 && one == on("0,1"), "{work}");
    }
}
