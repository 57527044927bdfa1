//! Hardware breakpoints, which are written `mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]`.

use perfcore_core::format::Attr;

use super::{Event, syntax};

/// The event and its modifiers, from what follows `mem:`.
pub(super) fn parse(text: &str) -> Result<(Event, &str), &'static str> {
    const READ: u32 = 1;
    const WRITE: u32 = 2;
    const EXECUTE: u32 = 4;
    let (place, rest) = text.split_once(':').unwrap_or((text, ""));
    let (address, length) = place.split_once('/').map_or((place, None), |it| (it.0, Some(it.1)));
    let (access, letters) = match rest.split_once(':').unwrap_or((rest, "")) {
        both if both.0.chars().all(|letter| "rwx".contains(letter)) => both,
        _ => ("", rest),
    };
    let bits = [('r', READ), ('w', WRITE), ('x', EXECUTE)];
    let kind = bits.iter().filter(|it| access.contains(it.0)).map(|it| it.1).sum();
    // arm64 watches an instruction, and the others as much as an address takes.
    let is_word = kind == EXECUTE && !cfg!(target_arch = "aarch64");
    let usual = if is_word { size_of::<usize>() as u64 } else { 4 };
    let mut event = Event::default();
    let attr = &mut event.attr;
    attr.kind = Attr::KIND_BREAKPOINT;
    attr.breakpoint_type = if kind == 0 { READ | WRITE } else { kind };
    attr.config1 =
        syntax::number(address).ok_or("the address must be a number, such as 0x404018")?;
    let length = length.map_or(Some(usual), syntax::number).filter(|len| (1..=8).contains(len));
    attr.config2 = length.ok_or("the length must be from 1 to 8")?;
    Ok((event, letters))
}
