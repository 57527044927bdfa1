//! The letters that follow an event's name.

use perfcore_core::format::{AttrFlags as F, SampleType};

use super::Event;

const LETTERS: &str = "ukhIGHpPSDe";

pub(super) fn are_modifiers(text: &str) -> bool {
    text.chars().all(|letter| LETTERS.contains(letter))
}

/// Applies all of an event's modifiers, its own and its group's, at once.
pub(super) fn apply(event: &mut Event, letters: &str) -> Result<(), String> {
    if let Some(unknown) = letters.chars().find(|&letter| !LETTERS.contains(letter)) {
        return Err(format!("'{unknown}' is not one of the modifiers {LETTERS}"));
    }
    let is_hardware = event.needs_core_pmu();
    let flags = &mut event.attr.flags;
    // Naming any of a set of choices leaves out the others.
    let mut choose = |choices: &[(char, F)]| {
        let any = choices.iter().any(|&(letter, _)| letters.contains(letter));
        choices
            .iter()
            .for_each(|&(letter, excluded)| flags.set(excluded, any && !letters.contains(letter)));
        any
    };
    event.has_chosen_levels =
        choose(&[('u', F::EXCLUDE_USER), ('k', F::EXCLUDE_KERNEL), ('h', F::EXCLUDE_HV)]);
    event.has_chosen_host = choose(&[('G', F::EXCLUDE_GUEST), ('H', F::EXCLUDE_HOST)]);
    if is_hardware && !event.has_chosen_host {
        *flags |= F::EXCLUDE_GUEST;
    }
    for (letter, flag) in [('I', F::EXCLUDE_IDLE), ('D', F::PINNED), ('e', F::EXCLUSIVE)] {
        flags.set(flag, letters.contains(letter));
    }
    event.wants_most_precise = letters.contains('P');
    match letters.matches('p').count() {
        _ if event.wants_most_precise => flags.set_precise_ip(3),
        level @ 0..=3 => flags.set_precise_ip(level as u8),
        _ => return Err("'p' may be given three times at most".into()),
    }
    event.attr.sample_type.set(SampleType::READ, letters.contains('S'));
    Ok(())
}
