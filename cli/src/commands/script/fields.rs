//! The value of `-F`, and the fields that each kind of event shows by default.

use perfcore_core::escape::Text;
use perfcore_core::format::{self, Attr, Metadata, SampleType as S};

use crate::failure::Result;
use crate::options::{Arguments, did_you_mean};

pub const HELP: &str = "The fields to show, or +FIELD and -FIELD to change the default; after hw:, sw:, \
    trace:, raw: or break:, only for such events. Fields: comm, pid, tid, cpu, misc, time, period, \
    event, trace, addr, data_src, weight, ins_lat, ip, sym, symoff, dso, srcline, iregs, uregs, \
    brstack, phys_addr, data_page_size, code_page_size";

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Fields(u32);

macro_rules! fields {
    ($($field:ident $name:literal $needs:expr,)*) => {
        #[derive(Clone, Copy)]
        pub enum ScriptField {
            $($field,)*
            /// No field of its own: `Ip` shows a whole stack.
            Stack,
        }

        /// Each field's name, and what its event must record, if anything.
        const FIELDS: &[(ScriptField, &str, S)] = &[$((ScriptField::$field, $name, $needs),)*];
    };
}

const ANY: S = S(u64::MAX);

fields! {
    Comm "comm" ANY,
    Pid "pid" S::TID,
    Tid "tid" S::TID,
    Cpu "cpu" S::CPU,
    Misc "misc" ANY,
    Time "time" S::TIME,
    Period "period" ANY,
    Event "event" ANY,
    Trace "trace" ANY,
    Address "addr" S::ADDR,
    DataSource "data_src" S::DATA_SRC,
    Weight "weight" S(S::WEIGHT.0 | S::WEIGHT_STRUCT.0),
    Latency "ins_lat" S::WEIGHT_STRUCT,
    Ip "ip" S(S::IP.0 | S::CALLCHAIN.0),
    Symbol "sym" ANY,
    SymbolOffset "symoff" ANY,
    Dso "dso" ANY,
    SourceLine "srcline" ANY,
    InterruptRegisters "iregs" S::REGS_INTR,
    UserRegisters "uregs" S::REGS_USER,
    Branches "brstack" S::BRANCH_STACK,
    PhysicalAddress "phys_addr" S::PHYS_ADDR,
    DataPageSize "data_page_size" S::DATA_PAGE_SIZE,
    CodePageSize "code_page_size" S::CODE_PAGE_SIZE,
}

impl Fields {
    fn of(fields: impl IntoIterator<Item = ScriptField>) -> Fields {
        Fields(fields.into_iter().fold(0, |bits, field| bits | 1 << field as u32))
    }

    #[inline]
    pub fn has(self, field: ScriptField) -> bool {
        self.0 >> field as u32 & 1 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Only those that decide how a frame is shown.
    pub fn about_frames(self) -> Fields {
        use ScriptField::*;
        Fields(self.0 & Fields::of([Symbol, SymbolOffset, Dso, SourceLine, Stack]).0)
    }
}

/// What `-F` says about one kind of event.
#[derive(Clone, Copy, Default)]
struct Edit {
    replaces: bool,
    added: Fields,
    removed: Fields,
}

/// The prefixes of `-F`, in the order of `Attr::kind`. Events of any other PMU count as raw.
const KINDS: [&str; 6] = ["hw", "sw", "trace", "cache", "raw", "break"];

pub struct Choice {
    edits: [Edit; KINDS.len()],
    shows_stacks: bool,
}

impl Choice {
    pub fn parse(arguments: &Arguments) -> Result<Choice> {
        let mut edits = [Edit::default(); KINDS.len()];
        for value in arguments.values("fields").map(|value| value.to_string_lossy()) {
            let (kind, list) = value.split_once(':').unwrap_or(("", &value));
            if !kind.is_empty() && !KINDS.contains(&kind) {
                return Err(arguments.bad_value(
                    "fields",
                    kind.as_bytes(),
                    "hw, sw, trace, raw or break",
                ));
            }
            let new = parse_edit(arguments, list)?;
            for (edit, _) in
                edits.iter_mut().zip(KINDS).filter(|&(_, name)| kind.is_empty() || name == kind)
            {
                let old = if new.replaces { Edit::default() } else { *edit };
                edit.replaces = old.replaces || new.replaces;
                edit.added = Fields(old.added.0 & !new.removed.0 | new.added.0);
                edit.removed = Fields(old.removed.0 & !new.added.0 | new.removed.0);
            }
        }
        Ok(Choice { edits, shows_stacks: !arguments.has("hide-call-graph") })
    }

    fn edit(&self, attr: &Attr) -> Edit {
        *self.edits.get(attr.kind as usize).unwrap_or(&self.edits[Attr::KIND_RAW as usize])
    }

    pub fn fields_of(&self, event: &format::Event) -> Fields {
        use ScriptField::*;
        let (attr, has_stack) = (event.attr(), self.shows_stacks && event.has_stacks());
        let (is_tracepoint, edit) = (attr.kind == Attr::KIND_TRACEPOINT, self.edit(attr));
        let mut chosen =
            vec![Comm, Tid, Cpu, Time, Event, if is_tracepoint { Trace } else { Period }];
        if has_stack || !is_tracepoint {
            chosen.extend([Ip, Symbol, SymbolOffset, Dso]);
        }
        if attr.kind >= Attr::KIND_RAW && attr.kind != Attr::KIND_BREAKPOINT {
            chosen.extend([
                Address,
                DataSource,
                Weight,
                Latency,
                PhysicalAddress,
                DataPageSize,
                CodePageSize,
            ]);
        }
        let default = if edit.replaces { Fields(0) } else { Fields::of(chosen) };
        let fields = Fields((default.0 | edit.added.0) & !edit.removed.0 & recorded(attr).0);
        Fields(fields.0 | Fields::of((has_stack && fields.has(Ip)).then_some(Stack)).0)
    }

    /// A field that was asked for, and that none of the events that it was asked for has.
    pub fn missing_field(&self, metadata: &Metadata) -> Option<MissingField> {
        let (mut wanted, mut found) = (0, 0);
        for attr in metadata.events().iter().map(|event| event.attr()) {
            wanted |= self.edit(attr).added.0;
            found |= self.edit(attr).added.0 & recorded(attr).0;
        }
        let &(field, name, needs) = FIELDS.iter().find(|row| Fields(wanted & !found).has(row.0))?;
        let event = metadata.events().iter().find(|it| self.edit(it.attr()).added.has(field))?;
        let (event, attribute) = (Text(event.name()).to_string(), needs.names().next()?);
        Some(MissingField { name, event, attribute })
    }
}

/// A field that cannot be shown, an event that lacks it, and what that event would have to record.
pub struct MissingField {
    name: &'static str,
    event: String,
    attribute: &'static str,
}

/// Programs look for the words of the first two sentences: BOLT goes on only if it finds them.
impl std::fmt::Display for MissingField {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let MissingField { name, event, attribute } = self;
        write!(f, "Samples for '{event}' event do not have {attribute} attribute set. ")?;
        write!(f, "Cannot print '{name}' field. Leave that out of -F, or record it")
    }
}

fn recorded(attr: &Attr) -> Fields {
    let recorded =
        FIELDS.iter().filter(|&&(.., needs)| needs == ANY || attr.sample_type.has(needs));
    Fields::of(recorded.map(|&(field, ..)| field))
}

fn parse_edit(arguments: &Arguments, list: &str) -> Result<Edit> {
    let mut edit = Edit { replaces: !list.starts_with(['+', '-']), ..Edit::default() };
    for item in list.split(',').filter(|item| !item.is_empty()) {
        let name = item.trim_start_matches(['+', '-']);
        let Some(&(field, ..)) = FIELDS.iter().find(|&&(_, known, _)| known == name) else {
            let hint = did_you_mean(name, FIELDS.iter().map(|&(_, name, _)| name));
            return Err(arguments.wrong_call(format_args!("perfcore has no field {name:?}{hint}")));
        };
        let target = if item.starts_with('-') { &mut edit.removed } else { &mut edit.added };
        target.0 |= Fields::of([field]).0;
    }
    Ok(edit)
}
