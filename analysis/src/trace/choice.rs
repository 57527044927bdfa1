//! Which system calls are wanted, and the events that tell of them.

use perfcore_core::collections::CompactSort;
use perfcore_core::format::SampleType;
use perfcore_linux::measure::event::matches_glob;
use perfcore_linux::measure::{Error, Event, Result, System, parse_events};

use super::table::Table;
use super::{Signatures, Syscall};
use crate::suggest::did_you_mean;

pub(super) const ENTER: &str = "raw_syscalls:sys_enter";
pub(super) const EXIT: &str = "raw_syscalls:sys_exit";
/// The kernel takes a filter of at most a page.
const MOST_FILTERED: usize = 200;

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_compactly();
    items.dedup();
    items
}

/// At first it holds every call.
#[derive(Debug)]
pub struct Choice {
    pub(super) table: Table,
    /// Both are sorted.
    wanted: Vec<&'static str>,
    unwanted: Vec<&'static str>,
}

impl Default for Choice {
    fn default() -> Self {
        Choice { table: Table::native(), wanted: Vec::new(), unwanted: Vec::new() }
    }
}

impl Choice {
    /// Names some calls, where `*` stands for any text.
    pub fn add(&mut self, pattern: &str, is_wanted: bool) -> Result<()> {
        let names = || self.table.all().map(|call| call.name);
        let matching = Vec::from_iter(names().filter(|name| matches_glob(pattern, name)));
        if matching.is_empty() {
            let hint = did_you_mean(pattern, names());
            return Err(Error::Invalid(format!("unknown system call '{pattern}'{hint}")));
        }
        let list = if is_wanted { &mut self.wanted } else { &mut self.unwanted };
        *list = distinct(list.iter().copied().chain(matching));
        Ok(())
    }

    /// Whether any call was named.
    pub fn is_narrowed(&self) -> bool {
        !self.wanted.is_empty() || !self.unwanted.is_empty()
    }

    pub(super) fn has(&self, call: &Syscall) -> bool {
        (self.wanted.is_empty() || self.wanted.binary_search(&call.name).is_ok())
            && self.unwanted.binary_search(&call.name).is_err()
    }

    /// Lets through all that is wanted. A number means one call to a 32-bit process and another to
    /// a 64-bit one, so it lets through more.
    fn kernel_filter(&self) -> Option<String> {
        let numbers = |is_had| {
            let calls = self.table.all().filter(|call| self.has(call) == is_had);
            distinct(calls.map(|call| call.number))
        };
        let (had, lacked) = (numbers(true), numbers(false));
        let (tests, joint): (Vec<_>, _) = if self.wanted.is_empty() {
            (
                lacked
                    .iter()
                    .filter(|id| !had.contains(id))
                    .map(|id| format!("id!={id}"))
                    .collect(),
                "&&",
            )
        } else {
            // `sigreturn` has lost its number by the time it ends.
            (had.iter().chain(&[-1]).map(|id| format!("id=={id}")).collect(), "||")
        };
        (1..=MOST_FILTERED).contains(&tests.len()).then(|| tests.join(joint))
    }

    /// The two events for entries and exits.
    pub fn events(&self, system: &System) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        parse_events(system, &format!("{ENTER},{EXIT}"), &mut events).map_err(|it| match it {
            Error::UnknownEvent(_) => Error::Unsupported(
                "this kernel cannot trace system calls; it needs CONFIG_FTRACE_SYSCALLS".into(),
            ),
            other => other,
        })?;
        let filter = self.kernel_filter();
        for event in &mut events {
            // Any one register brings the word size of the process with it.
            event.attr.sample_type |= SampleType::REGS_USER;
            event.attr.sample_regs_user = 1;
            filter.iter().try_for_each(|filter| event.add_filter(filter))?;
        }
        Ok(events)
    }

    /// The events in which the kernel copies the paths that the calls are given, if it does.
    pub fn path_events(&self, system: &System, signatures: &mut Signatures) -> Result<Vec<Event>> {
        let calls = self.table.all().filter(|call| self.has(call));
        let mut events = Vec::new();
        for entry in distinct(calls.map(|call| call.entry)) {
            if signatures.has_strings(entry) {
                parse_events(system, &format!("syscalls:sys_enter_{entry}"), &mut events)?;
            }
        }
        Ok(events)
    }
}
