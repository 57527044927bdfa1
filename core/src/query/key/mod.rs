//! The sort keys. Each is one row of the table here, and nothing else needs to know of it.

#[cfg(feature = "drop-in")]
mod hardware;

use core::fmt::{self, Formatter, Write};

use crate::collections::{StringId, Strings, Vec};
use crate::escape::Text;
use crate::machine::{Machine, ThreadId};
use crate::module::{Frame, Level};
use crate::profile::{FunctionId, Needs, ReadTag, Site, TagSource, View};
use crate::wait::State;
use crate::{Error, Result};
#[cfg(feature = "drop-in")]
use {crate::format::DataSourcePart as Part, hardware::*};

/// One row of the table of keys.
pub(crate) struct Definition {
    /// What `--sort` takes besides the key's name.
    aliases: &'static [&'static str],
    heading: &'static str,
    /// What the profile must tell apart for it.
    pub needs: Needs,
    pub source: KeySource,
    /// Whether it is about single branches, which are then counted in place of samples.
    pub is_of_branch: bool,
    /// Whether programs get a value's number, and not its text.
    is_number: bool,
    /// Writes a value for people.
    show: fn(&Field<'_>, &mut Formatter<'_>) -> fmt::Result,
}

/// Where the value of a key comes from.
#[derive(Clone, Copy)]
pub(crate) enum KeySource {
    /// From a number in each sample, which the profile keeps as a tag, once for each number.
    Sample(ReadTag, fn(&mut Texts, &mut View<'_>, u64) -> Result<KeyValue>),
    /// From the thread, once for each.
    Thread(fn(&mut Texts, &Machine, ThreadId) -> Result<KeyValue>),
    /// From the code, once for each function of each frame.
    Code(fn(&mut Texts, &mut View<'_>, Code) -> Result<KeyValue>),
    /// From the innermost function of the stack that the query takes for a parent.
    #[cfg_attr(not(feature = "drop-in"), allow(dead_code))]
    Parent,
}

/// A place in the code. It has sites only if some key needs functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code {
    pub frame: Frame,
    /// One of the frame's functions.
    pub site: Option<Site>,
    /// The one that the others were inlined into.
    pub host: Option<Site>,
}

/// The rows after `drop-in:` are only in a build with that feature.
macro_rules! keys {
    ({ $($always:tt)* } drop-in: { $($optional:tt)* }) => {
        #[cfg(feature = "drop-in")]
        keys! { $($always)* $($optional)* }
        #[cfg(not(feature = "drop-in"))]
        keys! { $($always)* }
    };
    ($($(#[$doc:meta])* $key:ident $name:literal => $definition:expr,)*) => {
        /// What a report can tell apart: one of its columns, and one of perf's sort keys.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Key {
            $($(#[$doc])* $key,)*
            /// A field of a tracepoint, by its place among those of one query. See
            /// [`Query::and_by_field`](crate::Query::and_by_field).
            #[doc(hidden)]
            TraceField(u8),
        }

        enum KeyIndex {
            $($key,)*
        }

        impl Key {
            /// Every key.
            pub const ALL: &[Key] = &[$(Key::$key),*];
            /// The name of each, after a comma and a space.
            #[doc(hidden)]
            pub const LIST: &str = concat!($(", ", $name),*);

            /// The name that `--sort` takes, which is also the key's field in JSON.
            pub fn name(self) -> &'static str {
                [$($name),*].get(usize::from(self.index())).unwrap_or(&"field")
            }

            /// Its row in the table, and the kind of its tag. The fields come after the last row.
            #[doc(hidden)]
            pub fn index(self) -> u8 {
                match self {
                    $(Key::$key => KeyIndex::$key as u8,)*
                    Key::TraceField(index) => (Key::ALL.len() as u8).saturating_add(index),
                }
            }
        }

        const DEFINITIONS: &[Definition] = &[$($definition),*];
    };
}

keys! {{
    /// The thread's name.
    Comm "comm" => Definition {
        heading: "Command",
        source: KeySource::Thread(|texts, machine, id| texts.named(&machine.thread_label(id))),
        ..NAME
    },
    /// The process, with the last name of its first thread.
    Pid "pid" => Definition {
        aliases: &["tgid"],
        heading: "    Pid:Command",
        source: KeySource::Thread(|texts, machine, id| texts.task(machine, id, machine[id].pid)),
        ..TASK
    },
    /// The thread, with its last name.
    Tid "tid" => Definition { heading: "    Tid:Command", ..TASK },
    /// The processor, or -1 if it was not recorded.
    Cpu "cpu" => Definition {
        heading: "CPU",
        source: KeySource::Sample(
            |it| Ok(Some(it.sample.fields.origin.cpu.map_or(u64::MAX, u64::from))),
            Texts::number,
        ),
        is_number: true,
        show: |field, f| write!(f, "{:03}", field.number()),
        ..NAME
    },
    /// The program, library or kernel module.
    Module "dso" => Definition { heading: "Shared Object", ..NAME },
    /// The function, or the address if it has no name.
    Function "sym" => Definition { aliases: &["symbol"], ..FUNCTION },
    /// The source file and line, or the function if those are not known.
    SourceLine "srcline" => SOURCE_LINE,
    /// The source file.
    SourceFile "srcfile" => Definition {
        heading: "Source File",
        needs: Needs::LINES,
        source: KeySource::Code(|texts, view, code| {
            let file = code.site.map(|site| view.sites.text(site.file));
            texts.named(file.filter(|file| !file.is_empty()).unwrap_or(b"[unknown]"))
        }),
        ..NAME
    },
    /// The function and the offset in it, which tells single instructions apart.
    FunctionOffset "symoff" => FUNCTION_OFFSET,
    /// The start of a [slice of time](crate::Query::time_quantum), or 0 if that was not recorded.
    Time "time" => Definition {
        heading: "Time",
        source: KeySource::Sample(
            |it| Ok(Some(it.sample.fields.origin.time.map_or(0, |time| time - time % it.time_quantum))),
            Texts::number,
        ),
        is_number: true,
        show: |field, f| {
            let microseconds = field.value.number / 1000;
            write!(f, "{}.{:06}", microseconds / 1_000_000, microseconds % 1_000_000)
        },
        ..NAME
    },
    /// What the thread was doing: `running`, `runnable` while it waited for a CPU, `sleeping`,
    /// `uninterruptible` or `unknown`.
    State "state" => Definition {
        heading: "State",
        source: KeySource::Sample(
            |it| Ok(Some(it.state() as u64)),
            |texts, _, tag| texts.named(State::from_number(tag).name().as_bytes()),
        ),
        ..NAME
    },
    /// The name of the thread that ended a wait, or else text in brackets, such as `[interrupt: timer]`.
    Waker "waker" => Definition { heading: "Waker", ..WAKER },
    /// The same with the thread's ID, or with -1.
    WakerTid "waker_tid" => Definition {
        heading: "    Tid:Waker",
        source: KeySource::Sample(read_waker, |texts, view, tag| {
            let thread = view.profile.tags.waker(tag).err();
            let tid = thread.map_or(u64::MAX, |id| view.namer.machine[id].tid.into());
            Ok(KeyValue { number: tid, ..texts.waker(view, tag)? })
        }),
        needs: Needs::NOTHING,
        ..TASK
    },
    /// What the kernel would print for a tracepoint. The rows of other events have no such field.
    Trace "trace" => Definition { heading: "Trace output", ..TEXT },
} drop-in: {
    /// The innermost function of the stack whose name starts with `sys_` or `do_page_fault`, or else
    /// `[other]`. `perfcore report --parent` looks for other names.
    Parent "parent" => Definition {
        heading: "Parent symbol",
        needs: Needs::NAMED_STACKS,
        source: KeySource::Parent,
        ..NAME
    },
    /// How many of the measured threads were on a CPU. It needs recorded context switches.
    Parallelism "parallelism" => Definition {
        show: |field, f| write!(f, "{:11}", field.number()),
        ..number("Parallelism", |it| Ok(Some(it.parallelism())))
    },
    /// The module that a branch came from. With any key about branches, each recorded branch counts
    /// 1 in place of its sample, and the keys about code are those of its target.
    ModuleFrom "dso_from" => Definition {
        heading: "Source Shared Object",
        source: KeySource::Sample(
            |it| read_module(it, it.branch().map(|branch| branch.from)),
            |texts, view, tag| texts.at_place(view, tag, Key::Module),
        ),
        is_of_branch: true,
        ..NAME
    },
    /// The module that it went to.
    ModuleTo "dso_to" => Definition { heading: "Target Shared Object", is_of_branch: true, ..NAME },
    /// The function that it came from.
    FunctionFrom "symbol_from" => Definition {
        aliases: &["sym_from"],
        heading: "Source Symbol",
        source: KeySource::Sample(read_source, |texts, view, tag| texts.at_place(view, tag, Key::Function)),
        is_of_branch: true,
        ..FUNCTION
    },
    /// The function that it went to.
    FunctionTo "symbol_to" => Definition {
        aliases: &["sym_to"],
        heading: "Target Symbol",
        is_of_branch: true,
        ..FUNCTION
    },
    /// The line that it came from.
    SourceLineFrom "srcline_from" => Definition {
        heading: "From Source:Line",
        source: KeySource::Sample(read_source, |texts, view, tag| texts.at_place(view, tag, Key::SourceLine)),
        is_of_branch: true,
        ..SOURCE_LINE
    },
    /// The line that it went to.
    SourceLineTo "srcline_to" => Definition { heading: "To Source:Line", is_of_branch: true, ..SOURCE_LINE },
    /// The function and the offset of the branch itself.
    AddressFrom "addr_from" => Definition {
        heading: "Source Address",
        source: KeySource::Sample(read_source, |texts, view, tag| texts.at_place(view, tag, Key::FunctionOffset)),
        is_of_branch: true,
        ..FUNCTION_OFFSET
    },
    /// The same for its target.
    AddressTo "addr_to" => Definition { heading: "Target Address", is_of_branch: true, ..FUNCTION_OFFSET },
    /// `Y` if the branch was mispredicted, `N` if it was not, and `N/A` if the processor does not tell.
    Mispredicted "mispredict" => of_branch("Branch Mispredicted", |it| {
        it.branch_word(|branch| branch.predicted.map_or("N/A", |is_right| if is_right { "N" } else { "Y" }))
    }),
    /// `T` if it ran in a memory transaction, and else a dot.
    InTransaction "in_tx" => of_branch("Branch in transaction", |it| {
        it.branch_word(|branch| if branch.in_transaction { "T" } else { "." })
    }),
    /// `A` if it aborted one, and else a dot.
    Aborted "abort" => of_branch("Transaction abort", |it| {
        it.branch_word(|branch| if branch.aborted { "A" } else { "." })
    }),
    /// The cycles since the branch before, or 0 if the processor does not tell.
    BranchCycles "cycles" => Definition {
        is_of_branch: true,
        show: |field, f| if field.number() == 0 { f.write_str("-") } else { write!(f, "{}", field.number()) },
        ..number("Basic Block Cycles", |it| Ok(it.branch().map(|branch| branch.cycles.into())))
    },
    /// The cost of a sample, such as the cycles that a load took.
    Cost "local_weight" => number("Local Weight", |it| Ok(Some(it.weights().0))),
    /// The second cost, in an event that has three: usually the latency of the whole instruction.
    InstructionLatency "local_ins_lat" => number("Local INSTR Latency", |it| Ok(Some(it.weights().1.into()))),
    /// The third: the cycles of a pipeline stage, or on x86 those until the instruction retired.
    StageCycles "local_p_stage_cyc" => Definition {
        aliases: &["local_retire_lat"],
        ..number("Local Pipeline Stage Cycle", |it| Ok(Some(it.weights().2.into())))
    },
    /// The level of the memory hierarchy that an access hit or missed.
    MemoryLevel "mem" => of_access("Memory access", |texts, _, tag| texts.of_data_source(tag, Part::Level)),
    /// What the other cores' caches answered.
    Snoop "snoop" => of_access("Snoop", |texts, _, tag| texts.of_data_source(tag, Part::Snoop)),
    /// How its address was translated.
    Tlb "tlb" => of_access("TLB access", |texts, _, tag| texts.of_data_source(tag, Part::Tlb)),
    /// Whether it was atomic.
    Locked "locked" => of_access("Locked", |texts, _, tag| texts.of_data_source(tag, Part::Lock)),
    /// Whether a load had to wait for the data or the address of a store.
    Blocked "blocked" => of_access("Blocked", |texts, _, tag| texts.of_data_source(tag, Part::Blocked)),
    /// The address of the data. Variables are not named.
    DataAddress "symbol_daddr" => Definition {
        heading: "Data Symbol",
        source: KeySource::Sample(
            |it| it.frame(it.bare_frame_at(it.sample.fields.data_address.unwrap_or(0))),
            |texts, view, tag| texts.at_place(view, tag, Key::Function),
        ),
        needs: Needs::NOTHING,
        ..FUNCTION
    },
    /// The mapping that holds the data.
    DataModule "dso_daddr" => Definition {
        heading: "Data Object",
        source: KeySource::Sample(
            |it| read_module(it, it.sample.fields.data_address.or(Some(0))),
            |texts, view, tag| texts.at_place(view, tag, Key::Module),
        ),
        ..NAME
    },
}}

/// The most fields of tracepoints in one query.
pub(crate) const MOST_FIELDS: usize = 16;
/// The most keys in one query.
pub(crate) const MOST_KEYS: usize = Key::ALL.len() + MOST_FIELDS;

const FUNCTION: Definition = Definition {
    heading: "Symbol",
    needs: Needs::FUNCTIONS,
    source: KeySource::Code(|texts, view, code| texts.function(view, code.site)),
    show: |field, f| write!(f, "[{}] {}", field.level().letter(), Inlined(field)),
    ..NAME
};

const SOURCE_LINE: Definition = Definition {
    heading: "Source:Line",
    needs: Needs::LINES,
    source: KeySource::Code(|texts, view, code| match code.site {
        Some(site) if site.file != StringId::EMPTY => texts.joined(
            view.sites.text(site.file),
            format_args!(":{}", site.line),
            site.line.into(),
        ),
        _ => texts.function(view, code.site),
    }),
    show: |field, f| write!(f, "{}", Inlined(field)),
    ..NAME
};

const FUNCTION_OFFSET: Definition = Definition {
    heading: "Symbol Offset",
    needs: Needs::ADDRESSES,
    source: KeySource::Code(|texts, view, code| {
        let value = texts.function(view, code.host)?;
        let found = value.function.filter(|it| view.sites.function(it.id).symbol.is_some());
        let Some(function) = found else { return Ok(value) };
        // Generated code has several symbols for one function.
        let offset = view.namer.lookup(code.frame)?.offset;
        let name = view.name(function.id)?.unwrap_or_default();
        let joined = texts.joined(name, format_args!("+{offset:#x}"), offset)?;
        Ok(KeyValue { function: Some(function), ..joined })
    }),
    show: |field, f| write!(f, "[{}] {}", field.level().letter(), Inlined(field)),
    ..NAME
};

const TEXT: Definition = Definition {
    source: KeySource::Sample(
        |it| it.text(),
        |texts, view, tag| texts.named(view.profile.tags.text(tag)),
    ),
    ..NAME
};

const WAKER: Definition =
    Definition { source: KeySource::Sample(read_waker, Texts::waker), ..NAME };

fn read_waker(source: &mut TagSource<'_, '_>) -> Result<Option<u64>> {
    source.waker().map(Some)
}

/// What most keys share.
const NAME: Definition = Definition {
    aliases: &[],
    heading: "",
    needs: Needs::NOTHING,
    source: KeySource::Code(|texts, view, code| {
        texts.named(view.namer.machine.modules().name(code.frame.module))
    }),
    is_of_branch: false,
    is_number: false,
    show: |field, f| write!(f, "{}", field.text()),
};

const TASK: Definition = Definition {
    needs: Needs::THREAD_IDS,
    source: KeySource::Thread(|texts, machine, id| texts.task(machine, id, machine[id].tid)),
    is_number: true,
    show: |field, f| write!(f, "{:7}:{}", field.number(), field.text()),
    ..NAME
};

/// For each key, how a profile reads its tag from a sample.
pub(crate) const TAG_READERS: [Option<ReadTag>; Key::ALL.len()] = {
    assert!(MOST_KEYS <= 64, "a resolution has one bit for each key");
    let (mut readers, mut index) = ([None; Key::ALL.len()], 0);
    while index < readers.len() {
        if let KeySource::Sample(read, _) = DEFINITIONS[index].source {
            readers[index] = Some(read);
        }
        index += 1;
    }
    readers
};

impl Key {
    pub(crate) fn definition(self) -> &'static Definition {
        DEFINITIONS.get(usize::from(self.index())).unwrap_or(&TEXT)
    }

    /// The key that perf's `--sort` knows by this name.
    pub fn from_name(name: &str) -> Option<Key> {
        let is_it = |key: &Key| key.name() == name || key.definition().aliases.contains(&name);
        Key::ALL.iter().copied().find(is_it)
    }

    /// The heading of its column.
    pub fn heading(self) -> &'static str {
        self.definition().heading
    }

    /// Whether [`Field::number`] is what tells its values apart, and not [`Field::text`].
    pub fn is_number(self) -> bool {
        self.definition().is_number
    }

    /// Whether every build and every view has it.
    #[doc(hidden)]
    pub fn is_basic(self) -> bool {
        self.index() <= Key::Trace.index()
    }

    /// Whether its value differs between samples of one thread with one stack.
    #[doc(hidden)]
    pub fn is_of_sample(self) -> bool {
        matches!(self.definition().source, KeySource::Sample(..))
    }
}

/// What one row has for one key. Rows are the same if all their values are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyValue {
    pub text: StringId,
    /// How many bytes at the end of the text only spell out the number.
    suffix_len: u8,
    pub number: u64,
    pub function: Option<NamedFunction>,
}

impl KeyValue {
    pub const EMPTY: KeyValue =
        KeyValue { text: StringId::EMPTY, suffix_len: 0, number: 0, function: None };
}

/// The function that a value names. Two of one name are still two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct NamedFunction {
    pub id: FunctionId,
    pub level: Level,
    pub is_inlined: bool,
    /// False for a bare address, and for a range of stripped code.
    pub has_symbol: bool,
}

/// The text of a report's values.
#[derive(Debug)]
pub(crate) struct Texts {
    pub strings: Strings,
    pub scratch: Vec<u8>,
}

impl KeyValue {
    pub fn number(number: u64) -> KeyValue {
        KeyValue { number, ..KeyValue::default() }
    }
}

impl Texts {
    fn number(&mut self, _: &mut View<'_>, tag: u64) -> Result<KeyValue> {
        Ok(KeyValue::number(tag))
    }

    fn waker(&mut self, view: &mut View<'_>, tag: u64) -> Result<KeyValue> {
        self.scratch.clear();
        view.write_waker(tag, &mut self.scratch)?;
        Ok(KeyValue { text: self.strings.intern(&self.scratch)?, ..KeyValue::default() })
    }

    pub fn named(&mut self, name: &[u8]) -> Result<KeyValue> {
        Ok(KeyValue { text: self.strings.intern(name)?, ..KeyValue::default() })
    }

    fn joined(&mut self, name: &[u8], suffix: fmt::Arguments<'_>, number: u64) -> Result<KeyValue> {
        self.scratch.clear();
        self.scratch.extend_from_slice(name)?;
        self.scratch.write_fmt(suffix).map_err(|_| Error::OutOfMemory)?;
        let suffix_len = (self.scratch.len() - name.len()) as u8;
        Ok(KeyValue {
            text: self.strings.intern(&self.scratch)?,
            suffix_len,
            number,
            function: None,
        })
    }

    fn task(&mut self, machine: &Machine, beside: ThreadId, tid: u32) -> Result<KeyValue> {
        let label = machine.last_thread_beside(beside, tid).map(|id| machine.thread_label(id));
        let text = self.strings.intern(label.as_deref().unwrap_or_default())?;
        Ok(KeyValue { text, ..KeyValue::number(i64::from(tid.cast_signed()).cast_unsigned()) })
    }

    fn function(&mut self, view: &mut View<'_>, site: Option<Site>) -> Result<KeyValue> {
        let Some(Site { function: id, .. }) = site else { return Ok(KeyValue::default()) };
        let found = *view.sites.function(id);
        let named = match view.name(id)? {
            Some(name) => self.named(name)?,
            None => self.joined(b"", format_args!("{:#018x}", found.address), found.address)?,
        };
        let (level, is_inlined) = (found.level, found.is_inlined);
        let function = NamedFunction { id, level, is_inlined, has_symbol: found.is_named() };
        Ok(KeyValue { number: found.address, function: Some(function), ..named })
    }
}

/// What one row of a report has for one key. It displays as in perf's column, safely for a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub(crate) key: Key,
    pub(crate) value: &'a KeyValue,
    pub(crate) strings: &'a Strings,
}

impl<'a> Field<'a> {
    /// The key.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The name: of a thread, a module, a function or a line. Empty for a bare number.
    pub fn text(&self) -> Text<'a> {
        Text(&self.strings[self.value.text])
    }

    /// For a key that [is a number](Key::is_number), that number. Times are in nanoseconds.
    pub fn number(&self) -> i64 {
        self.value.number.cast_signed()
    }

    #[doc(hidden)]
    pub fn function(&self) -> Option<NamedFunction> {
        self.value.function
    }

    /// The same for two fields of one report only if their values are.
    #[doc(hidden)]
    pub fn identity(&self) -> (usize, u64, Option<usize>) {
        (self.value.text.index(), self.value.number, self.function().map(|it| it.id.index()))
    }

    fn level(&self) -> Level {
        self.function().map_or(Level::User, |function| function.level)
    }

    /// Orders rows of equal weight: by number or by name, with bare addresses last.
    #[doc(hidden)]
    pub fn order(&self) -> (bool, &'a [u8], u64) {
        let is_address = self.function().is_some_and(|function| !function.has_symbol);
        let text = self.text().0;
        let len =
            if self.key.is_number() { 0 } else { text.len() - usize::from(self.value.suffix_len) };
        (is_address, &text[..len], self.value.number)
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        (self.key.definition().show)(self, f)
    }
}

/// A field's text, and a mark if it names an inlined function.
struct Inlined<'a>(&'a Field<'a>);

impl fmt::Display for Inlined<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_inlined = self.0.function().is_some_and(|function| function.is_inlined);
        write!(f, "{}{}", self.0.text(), if is_inlined { " (inlined)" } else { "" })
    }
}
