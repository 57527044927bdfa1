//! Finds the event that a user names.

use perfcore_core::format::{OFF_CPU_TIME, WALL_TIME};
use perfcore_core::{Text, WarningKind};

use crate::{Recording, Result, Warn};

/// An event's name without modifiers such as `:ppp`.
pub(crate) fn base_name(name: &[u8]) -> &[u8] {
    let is_modifier = |letter| b"ukhpPGHISDWe".contains(letter);
    match name.iter().rposition(|&byte| byte == b':') {
        Some(colon) if name[colon + 1..].iter().all(is_modifier) => &name[..colon],
        _ => name,
    }
}

/// Whether a user's `wanted` means the event with this name.
pub fn is_named(event: &[u8], wanted: &[u8]) -> bool {
    event == wanted || base_name(event) == wanted
}

pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    names.collect::<Vec<_>>().join(&b", "[..])
}

#[doc(hidden)]
impl Recording {
    /// The index of the event with this name or number, in a recording that was read. With no
    /// name it is the first that has samples, and `warn` is told if others have some too.
    pub fn choose_event(&self, wanted: Option<&[u8]>, warn: &mut Warn<'_>) -> Result<usize> {
        let totals = self.session.totals()?;
        let name = |at: usize| self.metadata().events()[at].name();
        let (sampled, idle): (Vec<_>, Vec<_>) =
            (0..totals.len()).partition(|&at| totals[at].samples != 0);
        let all = || sampled.iter().chain(&idle).copied();
        let Some(wanted) = wanted else {
            if let [first, _, ..] = sampled[..] {
                let others = listed(sampled[1..].iter().map(|&at| name(at)));
                warn(self.warning(WarningKind::EventsPassedOver).of_events(name(first), &others));
            }
            return all().next().ok_or_else(|| self.error("it has no events"));
        };
        // Two events may have one name, and then only a number tells them apart.
        let number = std::str::from_utf8(wanted).ok().and_then(|text| text.parse::<usize>().ok());
        let found = (all().find(|&at| name(at) == wanted))
            .or_else(|| all().find(|&at| base_name(name(at)) == wanted || Some(at + 1) == number));
        found.map_or_else(|| self.event_named(wanted), Ok)
    }

    /// The index of the first event that has this name.
    pub fn event_named(&self, wanted: &[u8]) -> Result<usize> {
        let names = || self.metadata().events().iter().map(|event| event.name());
        let advice = match [OFF_CPU_TIME, WALL_TIME].iter().any(|name| name.as_bytes() == wanted) {
            true => {
                "record with --off-cpu, or add -a or --switch-events to perf's sched:sched_switch"
                    .into()
            }
            false => format!("choose from {}", Text(&listed(names()))),
        };
        let found = names().position(|name| is_named(name, wanted));
        found.ok_or_else(|| self.error(format!("it has no event '{}'; {advice}", Text(wanted))))
    }
}
