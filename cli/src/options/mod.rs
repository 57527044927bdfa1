//! Command lines. Each command lists its flags in tables, which drive both parsing and help.

#[cfg(feature = "upkeep")]
pub mod completion;
#[cfg(feature = "drop-in")]
pub mod config;
mod help;
pub mod lacking;
#[cfg(feature = "upkeep")]
pub mod man;
mod parse;
mod quantity;
#[cfg(feature = "drop-in")]
pub mod settings;
#[cfg(feature = "android")]
mod simpleperf;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

use perfcore_core::escape::Text;

use crate::failure::{Failure, Result};
pub use help::write_help;
pub use parse::parse;
pub use perfcore::suggest::did_you_mean;
pub use quantity::{parse_size, quantity};

pub struct Command {
    pub name: &'static str,
    /// One line, for the list of commands.
    pub summary: &'static str,
    /// What follows the flags in the usage line. Empty if the command takes nothing there.
    pub operands: &'static str,
    /// Whether the first operand starts another program's command line, which is left unparsed.
    pub runs_program: bool,
    pub flags: &'static [&'static [Flag]],
    /// Returns the exit status.
    pub run: fn(&Arguments) -> Result<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// A switch, which `--no-NAME` turns off.
    None,
    Required,
    /// IDs, of which more may follow as further arguments, as from `$(pidof NAME)`.
    Ids,
    /// The next argument is the value, unless there is none or it starts with a dash.
    Optional,
    /// There is a value only if it is joined to the flag, as in `-z3`.
    Joined,
}

/// What only a few flags have.
pub enum Also {
    /// A second long name.
    Alias(&'static str),
    /// Goes on from the help, with a list that comes from elsewhere.
    Help(&'static str),
}

/// There are hundreds, so it is kept to 64 bytes.
#[derive(Clone, Copy)]
pub struct Flag {
    long: &'static str,
    short: Option<char>,
    value: Value,
    /// What help calls the value.
    value_name: &'static str,
    /// Empty for a flag that is accepted for perf's sake and changes nothing.
    help: &'static str,
    also: Option<&'static Also>,
    /// Set if this build lacks the flag, and knows it only to say so.
    left_out: Option<Feature>,
}

/// A feature of the build that some flags need.
#[derive(Clone, Copy)]
enum Feature {
    AlwaysOn,
    DropIn,
}

impl Feature {
    fn name(self) -> &'static str {
        match self {
            Feature::AlwaysOn => "always-on",
            Feature::DropIn => "drop-in",
        }
    }
}

impl Flag {
    /// A switch. With an empty `long` it has only its short form, and is asked for as `"-g"`.
    pub const fn new(long: &'static str, help: &'static str) -> Flag {
        Flag {
            long,
            short: None,
            value_name: "",
            value: Value::None,
            help,
            also: None,
            left_out: None,
        }
    }

    /// A flag of perf's that cannot change the result here. Help does not list it.
    pub const fn ignored(long: &'static str) -> Flag {
        Flag::new(long, "")
    }

    /// A flag that a build without the feature `always-on` refuses.
    pub const fn always_on(self) -> Flag {
        self.needs(Feature::AlwaysOn, cfg!(feature = "always-on"))
    }

    /// The same for the feature `drop-in`.
    pub const fn drop_in(self) -> Flag {
        self.needs(Feature::DropIn, cfg!(feature = "drop-in"))
    }

    const fn needs(self, feature: Feature, is_built: bool) -> Flag {
        if is_built { self } else { Flag { help: "", left_out: Some(feature), ..self } }
    }

    pub const fn short(self, short: char) -> Flag {
        Flag { short: Some(short), ..self }
    }

    pub const fn also(self, also: &'static Also) -> Flag {
        Flag { also: Some(also), ..self }
    }

    fn whole_help(&self) -> String {
        [self.help, if let Some(Also::Help(more)) = self.also { more } else { "" }].concat()
    }

    fn long_names(&self) -> impl Iterator<Item = &'static str> {
        let alias = if let Some(&Also::Alias(alias)) = self.also { alias } else { "" };
        [self.long, alias].into_iter().filter(|name| !name.is_empty())
    }

    pub const fn value(self, name: &'static str) -> Flag {
        Flag { value: Value::Required, value_name: name, ..self }
    }

    pub const fn ids(self, name: &'static str) -> Flag {
        Flag { value: Value::Ids, value_name: name, ..self }
    }

    pub const fn optional_value(self, name: &'static str) -> Flag {
        Flag { value: Value::Optional, value_name: name, ..self }
    }

    pub const fn joined_value(self, name: &'static str) -> Flag {
        Flag { value: Value::Joined, value_name: name, ..self }
    }

    fn is_named(&self, name: &str) -> bool {
        match name.strip_prefix('-') {
            Some(short) => short.chars().eq(self.short),
            None => self.long == name,
        }
    }
}

struct Occurrence {
    flag: &'static Flag,
    negated: bool,
    value: Option<OsString>,
    /// Set if it comes from a file of settings: that file and the line.
    origin: Option<String>,
}

impl Occurrence {
    fn new(flag: &'static Flag, negated: bool, value: Option<OsString>) -> Self {
        Occurrence { flag, negated, value, origin: None }
    }
}

/// A parsed command line. Flags are asked for by their long names, and the last occurrence wins.
pub struct Arguments {
    command: &'static Command,
    occurrences: Vec<Occurrence>,
    pub operands: Vec<OsString>,
}

impl Arguments {
    fn occurrences(&self, name: &str) -> impl Iterator<Item = &Occurrence> {
        self.occurrences.iter().filter(move |occurrence| occurrence.flag.is_named(name))
    }

    /// `Some(true)` for `--NAME`, `Some(false)` for `--no-NAME`, and `None` if neither was given.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.occurrences(name).last().map(|occurrence| !occurrence.negated)
    }

    pub fn has(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// How often a switch was given, as for `-vv`.
    pub fn count(&self, name: &str) -> usize {
        self.occurrences(name).filter(|occurrence| !occurrence.negated).count()
    }

    /// Every value of a flag that may be repeated.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.occurrences(name).filter_map(|occurrence| occurrence.value.as_deref())
    }

    /// The long name and the value of every flag, for those whose meaning depends on their order.
    pub fn in_order(&self) -> impl Iterator<Item = (&'static str, Option<&OsStr>)> {
        let given = self.occurrences.iter().filter(|occurrence| !occurrence.negated);
        given.map(|occurrence| (occurrence.flag.long, occurrence.value.as_deref()))
    }

    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.values(name).last()
    }

    /// The values of a flag that come from a file of settings, or else those from the command line.
    pub fn values_from(&self, name: &str, is_setting: bool) -> impl Iterator<Item = &OsStr> {
        let given = self.occurrences(name).filter(move |it| it.origin.is_some() == is_setting);
        given.filter_map(|occurrence| occurrence.value.as_deref())
    }

    /// Whether the command line itself gives the flag a value.
    pub fn is_typed(&self, name: &str) -> bool {
        self.values_from(name, false).next().is_some()
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.value(name).map(PathBuf::from)
    }

    /// The value, converted by `convert`. If that fails, the message says what was `expected`.
    pub fn converted<T>(
        &self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let converted = as_perf_reads(value).and_then(convert);
        converted.map(Some).ok_or_else(|| self.bad_value(name, value.as_bytes(), expected))
    }

    /// What `--field-separator` puts between a table's columns. In a name, it becomes a dot.
    pub fn column_separator(&self) -> Result<Option<String>> {
        self.converted("field-separator", "any text but a dot", |text| {
            (!matches!(text, "" | ".")).then(|| text.replace("\\t", "\t"))
        })
    }

    pub fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        self.converted(name, expected, |text| text.parse().ok())
    }

    pub fn bad_value(&self, name: &str, value: &[u8], expected: &str) -> Failure {
        let problem = format!("--{name} takes {expected}, not '{}'", Text(value));
        let has_value = |given: &&Occurrence| {
            let text = given.value.as_deref().unwrap_or_default().as_bytes();
            text == value || text.split(|&byte| byte == b',').any(|item| item == value)
        };
        match self.occurrences(name).filter(has_value).last().and_then(|it| it.origin.as_ref()) {
            Some(origin) => Failure::WrongCall(format!("{origin}: {problem}; mend that line")),
            None => self.wrong_call(problem),
        }
    }

    pub fn wrong_call(&self, problem: impl Display) -> Failure {
        self.command.wrong_call(problem)
    }
}

/// A value as text. perf skips the spaces before a number, and some programs pass `-F 99` as one argument.
fn as_perf_reads(value: &OsStr) -> Option<&str> {
    let text = value.to_str()?;
    let rest = text.trim_start_matches(' ');
    Some(if rest.starts_with(|first: char| first.is_ascii_digit()) { rest } else { text })
}

impl Command {
    fn all_flags(&self) -> impl Iterator<Item = &'static Flag> + use<> {
        self.flags.iter().copied().flatten()
    }

    fn wrong_call(&self, problem: impl Display) -> Failure {
        Failure::WrongCall(format!("{problem}; see `perfcore {} --help`", self.name))
    }
}

/// Makes `folder` the cache of binaries for every command, by the variable that perf sets too.
pub fn choose_cache(folder: &OsStr) {
    // SAFETY: command lines are read before any other thread is started.
    unsafe { std::env::set_var("PERF_BUILDID_DIR", folder) };
}
