//! A warning gives no advice that has been followed, or that cannot help.

use perfcore_core::format::{CpuMode, RecordKind, Sample, SampleType};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

use crate::hottest;
use crate::support::Sandbox;

fn warnings(flags: &str, fill: impl FnOnce(&mut Builder)) -> String {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new(&Heap::global(), Endian::Little));
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN)).thread(1, 1);
    fill(&mut builder);
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox.write("empty/file", "");
    hottest(&sandbox, flags).1
}

#[test]
fn a_flag_that_was_given_is_not_suggested() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    for (path, address, flags, advice) in [
        (&b"/absent"[..], 0x1000, "--symfs empty", "--symfs"),
        (b"[kernel.kallsyms]_text", KERNEL, "--kallsyms empty/file", "--kallsyms FILE"),
    ] {
        let said =
            |flags| warnings(flags, |it| _ = it.map(address, 0x1000, path).sample(1, &[address]));
        let (without, with) = (said(""), said(flags));
        assert!(without.contains(advice), "{without}");
        assert!(with.contains("no names") && !with.contains(advice), "{with}");
        // A cache knows files by their build IDs, and these have none.
        assert!(!(without + &with).contains("buildid-cache"));
    }
}

#[test]
fn no_file_is_suggested_for_code_that_has_none() {
    let said = warnings("", |it| _ = it.map(0x1000, 0x1000, b"[uprobes]").sample(1, &[0x1000]));
    assert!(said.ends_with("the file was not found\"]"), "{said}");
}

#[test]
fn a_larger_ring_is_suggested_only_where_a_lost_record_may_be_the_cause() {
    for (mode, is_lost, is_suggested) in [
        (CpuMode::User, true, true),
        (CpuMode::User, false, false),
        (CpuMode::GuestUser, true, false),
    ] {
        let said = warnings("", |builder| {
            builder.encode(|out, layout, origin| {
                let mut sample = Sample::default();
                (sample.origin, sample.ip, sample.period) = (*origin, Some(0x1000), 1);
                out.sample(mode as u16, &sample, layout)?;
                let lost = u64::from(is_lost);
                (0..lost).try_for_each(|_| {
                    out.sideband((RecordKind::LOST, 0), layout, origin, &mut |out| {
                        out.words([Builder::id_of(0), 5])
                    })
                })
            });
        });
        let (_, about_names) = said.split_once("no recorded mapping").unwrap();
        assert_eq!(about_names.contains("larger -m"), is_suggested, "{said}");
    }
}
