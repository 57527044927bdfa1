//! Finds the events that were one name on several PMUs, in a file that does not say.

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Attr, Feature, Metadata};
use perfcore_linux::measure::Event;
use perfcore_linux::measure::event::Whole;

/// How the names of the PMUs of kinds of core begin.
const CORE_PMUS: [&str; 3] = ["cpu_", "armv", "apple_"];

/// `has_cpus` is whether CPUs were counted, rather than threads, which no uncore PMU can count.
pub fn join_parts(events: &mut [Event], metadata: &Metadata, has_cpus: bool) {
    let is_core = |name: &str| !has_cpus || CORE_PMUS.iter().any(|start| name.starts_with(start));
    // perf leaves every part of `uncore_imc/reads/` with that name.
    join_by(events, &|event| Some(("", &event.name)));
    for event in events.iter_mut().filter(|event| event.whole.is_some()) {
        let number = pmu_number(&event.attr);
        let pmu = pmu_name(metadata, number).unwrap_or_else(|| format!("pmu{number}"));
        event.name = match event.name.split_once('/') {
            Some((_, rest)) => format!("{pmu}/{rest}"),
            None => format!("{pmu}/{}/", event.name),
        };
    }
    // Others are named for their PMUs, as `big/cycles/` and `little/cycles/` are.
    join_by(events, &|event| {
        let (pmu, rest) = event.name.split_once('/').filter(|_| event.whole.is_none())?;
        // Uncore PMUs belong together only if their names differ in nothing but a number.
        let numbered = pmu.rsplit_once('_').filter(|(_, last)| last.parse::<u32>().is_ok());
        let family = if is_core(pmu) { "" } else { numbered.map_or(pmu, |(stem, _)| stem) };
        (!rest.contains('=')).then_some((family, rest.trim_end_matches('/')))
    });
    for event in events.iter_mut().filter(|event| event.whole.is_some()) {
        event.is_of_core_kind = is_core(&event.name);
    }
}

/// Makes a whole of the events on different PMUs that have one family and key.
fn join_by(events: &mut [Event], key: &dyn Fn(&Event) -> Option<(&str, &str)>) {
    let mut by_name: Vec<_> = events
        .iter()
        .zip(0usize..)
        .map(|(it, index)| ((&it.name, pmu_number(&it.attr)), index))
        .collect();
    by_name.sort_compactly();
    // An event that was given twice makes two wholes.
    let numbered = by_name.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.iter().enumerate());
    let mut parts = Vec::new();
    for (occurrence, &(_, index)) in numbered {
        let Some((family, key)) = key(&events[index]) else { continue };
        // What follows a PMU's name is the event, and after a slash its modifiers.
        let name = if key == events[index].name { key.to_owned() } else { key.replace('/', ":") };
        parts.push(((name, family.to_owned(), occurrence), index));
    }
    parts.sort_compactly();
    for whole in parts.chunk_by(|a, b| a.0 == b.0).filter(|whole| whole.len() > 1) {
        for ((name, ..), index) in whole {
            events[*index].whole = Some(Whole { id: whole[0].1, name: name.clone() });
        }
    }
}

fn pmu_number(attr: &Attr) -> u32 {
    match (attr.kind, attr.config >> 32) {
        (Attr::KIND_HARDWARE | Attr::KIND_CACHE, extended @ 1..) => extended as u32,
        (kind, _) => kind,
    }
}

fn pmu_name(metadata: &Metadata, wanted: u32) -> Option<String> {
    let mut bytes = metadata.feature_bytes(Feature::PMU_MAPPINGS);
    let mut pmus = (0..bytes.u32()?).map_while(|_| bytes.u32().zip(bytes.counted_string()));
    pmus.find(|&(number, _)| number == wanted).map(|(_, name)| String::from_utf8_lossy(name).into())
}

#[cfg(test)]
mod tests {
    use perfcore_core::{Endian, Heap};

    use super::*;

    #[test]
    fn only_pmus_of_one_family_are_summed() {
        let names =
            ["imc_0/t/", "imc_1/t/", "cha_0/t/", "cstate_pkg/t/", "cpu_core/t/", "cpu_atom/t/"];
        let mut events = names.map(|name| {
            let mut event = Event::default();
            event.name = name.into();
            event
        });
        join_parts(&mut events, &Metadata::new(&Heap::global(), Endian::NATIVE), true);
        let wholes = events.map(|event| event.whole.map(|whole| whole.id));
        assert_eq!(wholes, [Some(0), Some(0), None, None, Some(4), Some(4)]);
    }
}
