//! The terms between an event's slashes. An error is the problem, in words for the user.

use perfcore_core::format::{Attr, AttrFlags, event_name};

use super::pmu::{config_word, deposit};
use super::{Event, Pmu, syntax};

type Applied = Result<(), String>;

/// An event of `pmu` that is yet to be chosen.
pub(super) fn on_pmu(pmu: &Pmu) -> Event {
    let mut event =
        Event { cpus: pmu.cpus.clone(), is_of_core_kind: pmu.is_hybrid_core, ..Event::default() };
    event.attr.kind = pmu.kind;
    event
}

/// Makes `event` a generic or raw event that only `pmu` counts.
pub(super) fn aim_at_pmu(event: &mut Event, pmu: &Pmu, kind: u32, config: u64) -> Applied {
    if kind == Attr::KIND_RAW {
        event.attr.config = config;
        return Ok(());
    }
    event.generic = Some((kind, config));
    if let Some(alias) = pmu.native_alias(config).filter(|_| kind == Attr::KIND_HARDWARE) {
        apply_alias(event, pmu, &alias, "")?;
        event.native_encoding = Some((pmu.kind, event.attr.config));
    }
    let pmu_choice = if pmu.is_hybrid_core { u64::from(pmu.kind) << 32 } else { 0 };
    (event.attr.kind, event.attr.config) = (kind, pmu_choice | config);
    Ok(())
}

/// Applies an event that the driver lists. `given` is the user's terms, which must fill its gaps.
pub(super) fn apply_alias(event: &mut Event, pmu: &Pmu, alias: &str, given: &str) -> Applied {
    for (name, value) in syntax::terms(&pmu.alias_text(alias, "").unwrap_or_default()) {
        if value != Some("?") {
            apply_number(event, Some(pmu), name, value)?;
        } else if !syntax::terms(given).any(|(known, _)| known == name) {
            return Err(format!("a value is needed, as in {}/{alias},{name}=1/", pmu.name));
        }
    }
    event.scale =
        pmu.alias_text(alias, ".scale").and_then(|scale| crate::decimal::parse_decimal(&scale));
    event.unit = pmu.alias_text(alias, ".unit").unwrap_or_default();
    Ok(())
}

pub(super) fn apply_terms(event: &mut Event, pmu: Option<&Pmu>, terms: &str) -> Applied {
    // What chooses an event goes first, so that the other terms refine it in whatever order.
    let mut refinements = Vec::new();
    for (name, value) in syntax::terms(terms) {
        let Some(pmu) = pmu.filter(|_| value.is_none()) else {
            refinements.push((name, value));
            continue;
        };
        let generic = event_name::find(name).filter(|&(kind, _)| kind != Attr::KIND_SOFTWARE);
        if let Some(alias) = pmu.find_alias(name) {
            apply_alias(event, pmu, &alias, terms)?;
        } else if let Some((kind, config)) =
            generic.or_else(|| Some((Attr::KIND_RAW, syntax::raw_number(name)?)))
        {
            aim_at_pmu(event, pmu, kind, config)?;
        } else {
            refinements.push((name, value));
        }
    }
    for (name, value) in refinements {
        match (name, value) {
            ("name", Some(label)) => event.name = label.trim_matches('\'').to_owned(),
            _ => apply_number(event, pmu, name, value)?,
        }
    }
    Ok(())
}

fn apply_number(event: &mut Event, pmu: Option<&Pmu>, name: &str, value: Option<&str>) -> Applied {
    let number =
        value.map_or(Some(1), syntax::number).ok_or_else(|| format!("{name} takes a number"));
    if let Some(word) = config_word(&mut event.attr, name) {
        *word = number?;
    } else if let "period" | "freq" = name {
        event.attr.period_or_frequency = number?;
        event.attr.flags.set(AttrFlags::FREQ, name == "freq");
    } else if name == "max-stack" {
        let frames = u16::try_from(number?).ok().filter(|&frames| frames != 0);
        event.attr.sample_max_stack = frames.ok_or("max-stack takes a number from 1 to 65535")?;
    } else if let Some(format) = pmu.and_then(|pmu| pmu.term_format(name)) {
        deposit(&mut event.attr, &format, number?)
            .map_err(|problem| format!("{name} does not fit: {problem}"))?;
    } else {
        let own: String =
            pmu.iter().flat_map(|pmu| pmu.term_names()).map(|term| term + ", ").collect();
        return Err(format!(
            "'{name}' is neither in `perfcore list` nor one of the terms {own}config, config1, config2, config3, name, period, freq and max-stack"
        ));
    }
    Ok(())
}
