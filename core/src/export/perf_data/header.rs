//! The events and the feature sections of the file.

use super::layout::Place;
use crate::collections::Vec;
use crate::format::{Attr, AttrFlags, BuildIdEntry, CpuMode, Feature, Metadata, SampleType as S};
use crate::module::Level;
use crate::profile::{Legend, View};
use crate::write::Builder;
use crate::{Endian, Result};

/// The file's metadata, and for each type of value the events of its positive and negative sums.
pub fn describe(
    view: &View<'_>,
    legend: &Legend,
    places: &[Option<Place>],
) -> Result<(Metadata, Vec<[usize; 2]>)> {
    let (heap, profile) = (view.heap(), view.profile);
    let mut file = Metadata::new(heap, Endian::NATIVE);
    let has_callers = profile.buckets().any(|(bucket, _)| profile.split(bucket.path).1.is_some());
    let mut common = Attr { kind: Attr::KIND_RAW, period_or_frequency: 1, ..Attr::default() };
    common.sample_type = S::IDENTIFIER | S::IP | S::TID | S::PERIOD;
    common.sample_type.set(S::CALLCHAIN, has_callers);
    common.sample_max_stack = Attr::UNWOUND;
    common.flags = AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP | AttrFlags::MMAP2 | AttrFlags::COMM;
    // Otherwise Linux perf would warn that the kernel's addresses were hidden.
    let modules = view.namer.machine.modules();
    let has_kernel = modules
        .ids()
        .any(|id| modules[id].level() == Level::Kernel && places[id.index()].is_some());
    common.flags.set(AttrFlags::EXCLUDE_KERNEL, !has_kernel);

    for event in view.metadata.events() {
        add_event(&mut file, event.name(), summed_attr(event.attr(), common))?;
    }
    let mut events = Vec::new(heap);
    for kind in legend.types() {
        events.push([add_event(&mut file, &kind.name, common)?; 2])?;
    }
    // A period has no sign, so what is below zero becomes an event of its own.
    for (_, sum) in profile.sums().filter(|(_, sum)| sum.amount < 0) {
        let [positive, negative] = &mut events[sum.kind as usize];
        if negative == positive {
            let mut name = Vec::from_slice(heap, &legend.types()[sum.kind as usize].name)?;
            name.extend_from_slice(b"_negative")?;
            *negative = add_event(&mut file, &name, common)?;
        }
    }
    if file.events().is_empty() {
        add_event(&mut file, b"none", common)?;
    }
    file.describe_events()?;
    add_features(&mut file, view, legend, places)?;
    Ok((file, events))
}

/// What was sampled and how often, without the fields that a sum does not have.
fn summed_attr(sampled: &Attr, common: Attr) -> Attr {
    use AttrFlags as F;
    // Linux perf would look for a tracepoint's fields, and skips the samples of a BPF output.
    if sampled.sample_type.has(S::RAW) || sampled.kind == Attr::KIND_TRACEPOINT {
        return common;
    }
    let Attr { kind, config, config1, config2, period_or_frequency, flags, .. } = *sampled;
    let kept = F::FREQ | F::EXCLUDE_USER | F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::EXCLUDE_GUEST;
    let flags = common.flags | F(flags.0 & kept.0);
    Attr { kind, config, config1, config2, period_or_frequency, flags, ..common }
}

fn add_event(file: &mut Metadata, name: &[u8], attr: Attr) -> Result<usize> {
    let index = file.add_event(attr)?;
    file.add_id(index, Builder::id_of(index))?;
    file.set_name(index, name).map(|()| index)
}

fn add_features(
    file: &mut Metadata,
    view: &View<'_>,
    legend: &Legend,
    places: &[Option<Place>],
) -> Result<()> {
    use Feature as F;
    let modules = view.namer.machine.modules();
    let recorded = view.metadata;
    for feature in [F::HOSTNAME, F::OSRELEASE, F::ARCH, F::CPUDESC, F::CPUID] {
        recorded.text(feature).map_or(Ok(()), |text| file.set_text(feature, text))?;
    }
    // Linux perf warns unless there is room for a CPU. That none is online says that they are not known.
    let (available, online) = recorded.cpu_counts().unwrap_or((1, 0));
    file.encode_feature(F::NRCPUS, &mut |_, out| out.pair(available, online))?;
    let stated = Some((0, legend.span().duration)).filter(|times| times.1 != 0);
    if let Some((first, last)) = stated.or(recorded.sample_times()) {
        file.encode_feature(F::SAMPLE_TIME, &mut |_, out| out.words([first, last]))?;
    }
    let current = modules.ids().filter(|id| places[id.index()].is_some_and(|it| !it.is_replaced));
    let entries = current.filter_map(|id| {
        let is_kernel = modules[id].level() == Level::Kernel;
        let mode = if is_kernel { CpuMode::Kernel } else { CpuMode::User };
        Some(BuildIdEntry::new(modules.build_id(id)?, modules.path(id), mode))
    });
    let entries = Vec::collect(view.heap(), entries)?;
    if entries.is_empty() {
        return Ok(());
    }
    file.encode_feature(F::BUILD_ID, &mut |_, out| {
        entries.iter().try_for_each(|it| out.build_id(it))
    })
}
