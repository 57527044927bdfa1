//! Works out what the names in an event list mean on one machine.

use perfcore_core::format::{Attr, event_name};

use super::syntax::{self, Written, WrittenGroup};
use super::terms::{aim_at_pmu, apply_alias, apply_terms, on_pmu};
use super::{Event, Pmu, TOOLS, Tracepoint, Whole, breakpoint, modifiers};
use crate::measure::{Error, Result, System};

const SPLIT_GROUP: &str = "the rest of its group is on other PMUs";

/// Appends the events of a list such as `{cycles,instructions}:u,sched:*` to `events`.
pub fn parse_events(system: &System, list: &str, events: &mut Vec<Event>) -> Result<()> {
    let parser = EventParser { system, pmus: Pmu::all(system) };
    let groups = syntax::parse_list(list).map_err(invalid(list))?;
    groups.iter().try_for_each(|group| parser.add_group(group, events))
}

/// Turns a problem into an error about the event that was written as `text`.
fn invalid<P: std::fmt::Display>(text: &str) -> impl Fn(P) -> Error {
    move |problem| Error::Invalid(format!("in the event '{text}', {problem}"))
}

struct EventParser<'a> {
    system: &'a System,
    pmus: Vec<Pmu>,
}

/// An event, with its version for each PMU that has it.
type Parts = Vec<Event>;

impl EventParser<'_> {
    fn add_group(&self, group: &WrittenGroup<'_>, events: &mut Vec<Event>) -> Result<()> {
        let mut members: Vec<Parts> = Vec::new();
        for written in &group.events {
            let (mut found, letters) = self.resolve(written)?;
            let letters = format!("{letters}{}", group.modifiers);
            for event in found.iter_mut().flatten() {
                modifiers::apply(event, &letters).map_err(invalid(written.text))?;
            }
            members.extend(found);
        }
        // A group cannot span PMUs, so it is repeated for each, with the members that fit any.
        let widest = members.iter().max_by_key(|parts| parts.len()).cloned().unwrap_or_default();
        let first_id = events.len();
        for (copy, model) in widest.iter().enumerate() {
            let pmu = model.name.split('/').next().unwrap_or("");
            for (position, parts) in members.iter().enumerate() {
                let mut event = match &parts[..] {
                    [only] if widest.len() == 1 => only.clone(),
                    // Beside each uncore PMU, it would be counted several times over.
                    [only] if only.cpus.is_none() && model.is_of_core_kind => Event {
                        name: format!("{pmu}/{}/", only.name),
                        whole: Some(Whole { id: 0, name: only.name.clone() }),
                        cpus: model.cpus.clone(),
                        is_of_core_kind: true,
                        ..only.clone()
                    },
                    _ if parts.len() == widest.len() => parts[copy].clone(),
                    _ => return Err(invalid(&parts[0].name)(SPLIT_GROUP)),
                };
                event.whole.iter_mut().for_each(|whole| whole.id = first_id + position);
                event.is_group_member = position > 0 && group.is_braced;
                events.push(event);
            }
        }
        Ok(())
    }

    /// One event, or several for a pattern of tracepoints, and the modifiers.
    fn resolve<'a>(&self, written: &Written<'a>) -> Result<(Vec<Parts>, &'a str)> {
        if let Some(place) = syntax::breakpoint(written.head) {
            let (mut event, letters) = breakpoint::parse(place).map_err(invalid(written.text))?;
            event.name = written.text.to_owned();
            apply_terms(&mut event, None, written.terms.unwrap_or(""))
                .map_err(invalid(written.text))?;
            return Ok((
                vec![vec![event]],
                if letters.is_empty() { written.modifiers } else { letters },
            ));
        }
        let (name, after) = written.head.split_once(':').unwrap_or((written.head, ""));
        let letters = if written.terms.is_some() { written.modifiers } else { after };
        let terms = written.terms.unwrap_or("");
        let mut parts = self.find_pmus(written);
        let within = if parts.is_empty() { name } else { terms };
        if parts.is_empty() && (written.terms.is_none() || name == written.head) {
            parts = self.find_name(name).map_err(invalid(written.text))?;
        }
        if parts.is_empty() {
            if name == written.head || written.terms.is_none() && modifiers::are_modifiers(after) {
                return Err(Error::UnknownEvent(name.to_owned()));
            }
            return self.find_tracepoints(written, name, after);
        }
        let is_split = parts.len() > 1;
        for (event, pmu) in &mut parts {
            event.name = written.text.to_owned();
            apply_terms(event, *pmu, terms).map_err(invalid(written.text))?;
            if let Some(pmu) = pmu.filter(|_| is_split) {
                let part_name = format!("{}/{within}/{letters}", pmu.name);
                event.whole =
                    Some(Whole { id: 0, name: std::mem::replace(&mut event.name, part_name) });
            }
        }
        Ok((vec![parts.into_iter().map(|(event, _)| event).collect()], letters))
    }

    /// The PMUs that the name before an event's slashes stands for, each with an event yet to be chosen.
    fn find_pmus(&self, written: &Written<'_>) -> Vec<(Event, Option<&Pmu>)> {
        let Some(terms) = written.terms else { return Vec::new() };
        let is_exact = self.pmus.iter().any(|pmu| pmu.name == written.head);
        let is_meant =
            |it: &&Pmu| it.name == written.head || !is_exact && it.is_one_of(written.head);
        // A pattern may also match PMUs that lack the event.
        let has_event = |pmu: &&Pmu| apply_terms(&mut on_pmu(pmu), Some(pmu), terms).is_ok();
        let (mut found, unfit): (Vec<_>, _) =
            self.pmus.iter().filter(is_meant).partition(has_event);
        // If all lack it, one serves to say what is wrong.
        found.extend(unfit.last().filter(|_| found.is_empty()));
        found.into_iter().map(|pmu| (on_pmu(pmu), Some(pmu))).collect()
    }

    /// The versions of an event that is named without its PMU.
    fn find_name(&self, name: &str) -> std::result::Result<Vec<(Event, Option<&Pmu>)>, String> {
        if let Some(&(_, tool)) = TOOLS.iter().find(|(known, _)| *known == name) {
            let event = Event { tool: Some(tool), unit: "ns".into(), ..Event::default() };
            return Ok(vec![(event, None)]);
        }
        let generic = event_name::find(name);
        let mut found = Vec::new();
        let Some((kind, config)) =
            generic.or_else(|| Some((Attr::KIND_RAW, syntax::raw_number(name)?)))
        else {
            for pmu in &self.pmus {
                if let Some(alias) = pmu.find_alias(name) {
                    let mut event = on_pmu(pmu);
                    apply_alias(&mut event, pmu, &alias, "")?;
                    found.push((event, Some(pmu)));
                }
            }
            return Ok(found);
        };
        for pmu in self.pmus.iter().filter(|pmu| pmu.is_hybrid_core && kind != Attr::KIND_SOFTWARE)
        {
            let mut event = on_pmu(pmu);
            aim_at_pmu(&mut event, pmu, kind, config)?;
            found.push((event, Some(pmu)));
        }
        if found.is_empty() {
            let mut event = Event { generic, ..Event::default() };
            (event.attr.kind, event.attr.config) = (kind, config);
            if matches!(name, "cpu-clock" | "task-clock") {
                (event.scale, event.unit) = (Some(1e-6), "msec".into());
            }
            found.push((event, None));
        }
        Ok(found)
    }

    fn find_tracepoints<'a>(
        &self,
        written: &Written<'a>,
        system: &str,
        after: &'a str,
    ) -> Result<(Vec<Parts>, &'a str)> {
        let (name, letters) = after.split_once(':').unwrap_or((after, written.modifiers));
        let mut events = Vec::new();
        for tracepoint in Tracepoint::matching(self.system, system, name)? {
            let mut event = Event { name: tracepoint.full_name(), ..Event::default() };
            (event.attr.kind, event.attr.config) = (Attr::KIND_TRACEPOINT, tracepoint.id()?);
            event.tracepoint = Some(tracepoint);
            if !letters.is_empty() {
                event.add_modifiers(letters);
            }
            apply_terms(&mut event, None, written.terms.unwrap_or(""))
                .map_err(invalid(written.text))?;
            events.push(vec![event]);
        }
        if events.is_empty() {
            return Err(Error::UnknownEvent(format!("{system}:{name}")));
        }
        Ok((events, letters))
    }
}
