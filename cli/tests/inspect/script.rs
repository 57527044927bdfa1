//! `script` and `buildid-list` on a profile whose answers are known.

use perfcore_core::BuildId;
use perfcore_core::format::{BuildIdEntry, CpuMode};

use crate::{known_profile, sandbox_with};

fn script(flags: &str) -> String {
    sandbox_with(&mut known_profile()).perfcore(&format!("script --kallsyms kallsyms {flags}")).ok()
}

#[test]
fn a_stack_follows_its_sample() {
    let expected = "worker     2 [001]     1.000006:         15 cpu-clock: \n\
        \tffffffff81000310 parse+0x10 ([kernel.kallsyms])\n\
        \tffffffff81000110 main+0x10 ([kernel.kallsyms])\n\n";
    assert_eq!(script("-S parse"), expected);
}

#[test]
fn fields_are_chosen_added_and_removed() {
    assert_eq!(
        script("-F pid,tid,period --comms worker"),
        "    1/2             15 \n    1/2              5 \n"
    );
    assert_eq!(
        script("-F time,ip,sym -G --ns -S parse"),
        "    1.000006000:  ffffffff81000310 parse\n"
    );
    assert_eq!(
        script("-F -comm,-ip,-cpu,-time,+pid -S parse"),
        "    1/2             15 cpu-clock: \n"
    );
    assert_eq!(script("-F sw:time --reltime --tid 1"), "    0.000000: \n    0.000001: \n");
}

#[test]
fn a_field_that_was_not_recorded_is_refused() {
    let ran = sandbox_with(&mut known_profile()).perfcore("script -F addr");
    ran.assert_says(
        1,
        "Samples for 'cpu-clock' event do not have ADDR attribute set. Cannot print 'addr' field.",
    );
}

#[test]
fn build_ids_are_listed_with_or_without_hits() {
    let mut builder = known_profile();
    for (start, path) in [(0x10_000, b"/caller"), (0x20_000, b"/unused")] {
        let entry = BuildIdEntry::new(BuildId::new(&[path[1]; 20]).unwrap(), path, CpuMode::User);
        builder.map(start, 0x1000, path).encode(|out, _, _| out.build_id(&entry));
    }
    let sandbox = sandbox_with(builder.sample(1, &[0x1234, 0x10_001]));
    let (caller, unused) =
        (format!("{} /caller\n", "63".repeat(20)), format!("{} /unused\n", "75".repeat(20)));
    assert_eq!(sandbox.perfcore("buildid-list").ok(), format!("{caller}{unused}"));
    assert_eq!(
        sandbox.perfcore("buildid-list -H").ok(),
        format!("{:40} [kernel.kallsyms]\n{caller}", "")
    );
    assert_eq!(sandbox.perfcore("buildid-list --json").json()["modules"][1]["path"], "/unused");
}
