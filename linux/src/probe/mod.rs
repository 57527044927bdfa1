//! Probes: tracepoints that are made on a function of a program or of the kernel. They live in
//! tracefs, and outlast this process.

mod definition;
mod program;

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::advice::become_root;
use crate::file::{cause, shown};
use crate::measure::event::{matches_glob, tracefs};
use crate::measure::{Error, Result, System};
pub use definition::Definition;

const KERNEL_LIST: &str = "kprobe_events";
const PROGRAM_LIST: &str = "uprobe_events";
/// Functions of one name, such as static ones or overloads, each get an event.
const MOST_NAMESAKES: usize = 128;

/// Where a function is looked for.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// In this module, or anywhere in the kernel.
    Kernel(Option<&'a str>),
    /// In a program or library.
    Program(&'a Path),
}

/// One line of the kernel's lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The part of its name before the colon.
    pub group: String,
    /// The part after it.
    pub event: String,
    /// Whether it fires when the function returns.
    pub is_return: bool,
    /// The file and the offset there. `None` in the kernel.
    pub file: Option<(PathBuf, u64)>,
    /// Or an address, if there is no name.
    pub function: String,
    /// The fields that it records, in the kernel's language.
    pub arguments: String,
}

impl Probe {
    /// As `-e` takes it.
    pub fn name(&self) -> String {
        format!("{}:{}", self.group, self.event)
    }

    /// Whether it fits `[GROUP:]EVENT`, in which `*` stands for any text.
    pub fn matches(&self, pattern: &str) -> bool {
        let (group, event) = pattern.split_once(':').unwrap_or(("*", pattern));
        matches_glob(group, &self.group) && matches_glob(event, &self.event)
    }

    /// From such as `p:group/event /bin/sh:0x1040 size=%di`.
    fn parse(line: &str) -> Option<Probe> {
        let mut words = line.splitn(3, ' ');
        let (kind, name) = words.next()?.split_once(':')?;
        let ((group, event), point) = (name.split_once('/')?, words.next()?);
        // A static probe has the address of its counter in brackets.
        let file = point.rsplit_once(":0x").and_then(|(path, offset)| {
            Some((PathBuf::from(path), u64::from_str_radix(offset.split('(').next()?, 16).ok()?))
        });
        Some(Probe {
            group: group.into(),
            event: event.into(),
            is_return: kind.starts_with('r'),
            function: file.as_ref().map_or(point.into(), |(_, offset)| format!("{offset:#x}")),
            file,
            arguments: words.next().unwrap_or("").into(),
        })
    }

    fn line(&self) -> String {
        let Probe { group, event, function, arguments, .. } = self;
        let kind = if self.is_return { 'r' } else { 'p' };
        let point =
            self.file.as_ref().map(|(path, offset)| format!("{}:{offset:#x}", path.display()));
        format!("{kind}:{group}/{event} {} {arguments}", point.as_ref().unwrap_or(function))
    }
}

/// The probes of this machine.
#[derive(Debug)]
pub struct Probes(PathBuf);

impl Probes {
    /// Finds tracefs.
    pub fn open(system: &System) -> Result<Self> {
        tracefs(system).map(Probes)
    }

    /// All of them. Those in programs have an offset for a function until they are [`named`](Self::named).
    pub fn list(&self) -> Result<Vec<Probe>> {
        let mut probes = Vec::new();
        for path in [KERNEL_LIST, PROGRAM_LIST].map(|list| self.0.join(list)) {
            match fs::read(&path) {
                Ok(text) => {
                    probes.extend(String::from_utf8_lossy(&text).lines().filter_map(Probe::parse))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    return Err(Error::cannot(
                        format_args!("read {}", shown(&path)),
                        remedy(&error),
                    ));
                }
            }
        }
        Ok(probes)
    }

    /// The probe with the name of the function that starts where it is, if there is one.
    pub fn named(probe: Probe) -> Probe {
        let name =
            probe.file.as_ref().and_then(|(path, offset)| program::function_at(path, *offset));
        Probe { function: name.unwrap_or(probe.function), ..probe }
    }

    /// Adds all the probes of the definitions, or none. With `numbers_repeats`, a name that is taken
    /// gets a number.
    pub fn add(
        &self,
        definitions: &[Definition],
        place: Place<'_>,
        numbers_repeats: bool,
    ) -> Result<Vec<Probe>> {
        let mut added = Vec::new();
        let add = |definition| self.add_one(definition, place, numbers_repeats, &mut added);
        let outcome = definitions.iter().try_for_each(add);
        if outcome.is_err() {
            added.iter().for_each(|probe| _ = self.delete(probe));
        }
        outcome.map(|()| added)
    }

    fn add_one(
        &self,
        definition: &Definition,
        place: Place<'_>,
        numbers_repeats: bool,
        added: &mut Vec<Probe>,
    ) -> Result<()> {
        let first = definition.probe(place);
        let files = match place {
            Place::Kernel(_) => vec![None],
            Place::Program(path) => {
                program::entries(path, definition)?.into_iter().map(Some).collect()
            }
        };
        if files.len() > MOST_NAMESAKES {
            let cause = format!("{} functions have that name; give a mangled one", files.len());
            return Err(Error::cannot(format_args!("probe {}", first.function), cause));
        }
        for (index, file) in files.into_iter().enumerate() {
            // The kernel would add a second probe to an event that is there, which then counts twice.
            let is_taken = |probe: &Probe| {
                self.0.join("events").join(&probe.group).join(&probe.event).exists()
            };
            let mut probe = Probe { file, ..first.clone() };
            if index == 0 && is_taken(&probe) && !numbers_repeats {
                let name = probe.name();
                let cause = format!(
                    "it is there already; delete it with `perfcore probe -d {name}`, or name the new one as NAME=FUNCTION"
                );
                return Err(Error::cannot(format_args!("add {name}"), cause));
            }
            let mut number = 0;
            while is_taken(&probe) {
                number += 1;
                probe.event = format!("{}_{number}", first.event);
            }
            self.write(&probe, &probe.line()).map_err(|error| self.refusal(&probe, &error))?;
            added.push(probe);
        }
        Ok(())
    }

    /// Deletes its event.
    pub fn delete(&self, probe: &Probe) -> Result<()> {
        self.write(probe, &format!("-:{}/{}", probe.group, probe.event)).map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::ResourceBusy => "it is in use; stop what measures it first".into(),
                _ => remedy(&error),
            };
            Error::cannot(format_args!("delete {}", probe.name()), cause)
        })
    }

    fn list_of(&self, probe: &Probe) -> PathBuf {
        self.0.join(if probe.file.is_some() { PROGRAM_LIST } else { KERNEL_LIST })
    }

    fn write(&self, probe: &Probe, line: &str) -> io::Result<()> {
        // Truncating the list would delete everybody's probes.
        let mut list = OpenOptions::new().append(true).open(self.list_of(probe))?;
        list.write_all(format!("{line}\n").as_bytes())
    }

    fn refusal(&self, probe: &Probe, error: &io::Error) -> Error {
        let log = fs::read_to_string(self.0.join("error_log")).unwrap_or_default();
        // Each entry is a line with the reason, one with the command, and one with a caret.
        let mut lines = log.lines().rev().skip(1);
        let is_ours = lines.next().is_some_and(|line| line.trim().ends_with(probe.line().trim()));
        let reason = lines.next().and_then(|line| line.split_once("error: ")).filter(|_| is_ours);
        let is_unknown = reason.is_some_and(|(_, reason)| reason.contains("address or symbol"));
        let kind = if is_unknown { ErrorKind::NotFound } else { error.kind() };
        let cause = match (kind, &probe.file, reason) {
            (ErrorKind::NotFound, Some(_), _) if !self.list_of(probe).exists() => {
                "this kernel has no probes in programs; it needs CONFIG_UPROBE_EVENTS".into()
            }
            (ErrorKind::NotFound, None, _) if !self.list_of(probe).exists() => {
                "this kernel lacks CONFIG_KPROBE_EVENTS; for a function of a program, give -x FILE".into()
            }
            (ErrorKind::NotFound, None, _) => {
                "the kernel has no such function; see /proc/kallsyms, or give -x FILE for a program's".into()
            }
            (ErrorKind::AddrNotAvailable, ..) => {
                "the kernel has several functions of that name; probe a caller, or give -m MODULE".into()
            }
            (.., Some((_, reason))) => format!("the kernel refuses it: {reason}"),
            _ => remedy(error),
        };
        Error::cannot(format_args!("probe {}", probe.function), cause)
    }
}

fn remedy(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::PermissionDenied => format!("{}; {}", cause(error), become_root()),
        _ => cause(error),
    }
}
