//! Recordings that ask for a column wider than the 65,535 that Rust's formatting takes.

use perfcore_core::format::{RecordKind, SampleType};
use perfcore_core::write::Builder;

use crate::{MAIN, known_profile, sandbox_with};

#[test]
fn a_long_event_name_in_script() {
    let mut builder = known_profile();
    builder.add_event(&[b'\n'; 70_000], Builder::usual_attr(SampleType::CALLCHAIN)).event = 1;
    let lines = sandbox_with(builder.sample(1, &[MAIN])).perfcore("script -F event").ok();
    assert_eq!(lines.lines().last().unwrap(), format!("{}: ", r"\n".repeat(70_000)));
}

#[test]
fn a_long_unit_in_stat() {
    let mut builder = known_profile();
    let id = Builder::id_of(0);
    builder.encode(|out, _, _| {
        out.record(RecordKind::EVENT_UPDATE, 0, &mut |out| {
            out.words([0, id]).and_then(|()| out.padded_string(&[0xff; 30_000]))
        })?;
        out.record(RecordKind::STAT, 0, &mut |out| out.words([id, 0, 5, 9, 9]))?;
        out.record(RecordKind::STAT_ROUND, 0, &mut |out| out.words([1, 99]))
    });
    let row = format!(" 5 {} cpu-clock", "\u{fffd}".repeat(30_000));
    let ran = sandbox_with(&mut builder).perfcore("stat report");
    assert_eq!(ran.status, Some(0), "{:.300}", ran.stderr);
    assert!(ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(&row));
}
