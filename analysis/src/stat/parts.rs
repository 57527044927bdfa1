//! Finds the events that were one name on several PMUs, in a file that does not say.

use std::collections::BTreeMap;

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
    let mut occurrences = BTreeMap::new();
    let mut wholes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, event) in events.iter().enumerate() {
        let Some((family, key)) = key(event) else { continue };
        let occurrence = occurrences.entry((&event.name, pmu_number(&event.attr)));
        let occurrence = *occurrence.and_modify(|count| *count += 1).or_insert(0);
        // What follows a PMU's name is the event, and after a slash its modifiers.
        let name = if key == event.name { key.to_owned() } else { key.replace('/', ":") };
        wholes.entry((name, family.to_owned(), occurrence)).or_default().push(index);
    }
    for ((name, ..), parts) in wholes.into_iter().filter(|(_, parts)| parts.len() > 1) {
        for &index in &parts {
            events[index].whole = Some(Whole { id: parts[0], name: name.clone() });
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
