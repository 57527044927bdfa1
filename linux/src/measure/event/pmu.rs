//! The kernel's performance monitoring units, as sysfs describes them.

use std::path::PathBuf;

use perfcore_core::format::Attr;

use crate::measure::System;
use crate::measure::system::{names_in, read_cpu_list, read_value};

/// For each generic hardware event, the names that Intel's and ARM's drivers list it by.
const NATIVE_NAMES: [&[&str]; 10] = [
    &["cpu-cycles", "cpu_cycles"],
    &["instructions", "inst_retired"],
    &["cache-references", "l1d_cache"],
    &["cache-misses", "l1d_cache_refill"],
    &["branch-instructions", "br_retired", "pc_write_retired"],
    &["branch-misses", "br_mis_pred"],
    &["bus-cycles", "bus_cycles"],
    &["stall_frontend"],
    &["stall_backend"],
    &["ref-cycles"],
];

#[derive(Clone, Debug)]
pub(in crate::measure) struct Pmu {
    pub name: String,
    pub kind: u32,
    /// The CPUs on which its events are opened, if it says.
    pub(super) cpus: Option<Vec<u32>>,
    /// Whether it counts for one of several kinds of core.
    pub(super) is_hybrid_core: bool,
    folder: PathBuf,
}

impl Pmu {
    pub fn all(system: &System) -> Vec<Pmu> {
        let devices = system.path("bus/event_source/devices");
        let load = |name: String| {
            let folder = devices.join(&name);
            let cores = read_cpu_list(folder.join("cpus"));
            let is_hybrid_core = cores.is_some();
            let cpus = cores.or_else(|| read_cpu_list(folder.join("cpumask")));
            Some(Pmu { name, kind: read_value(folder.join("type"))?, cpus, is_hybrid_core, folder })
        };
        let mut pmus: Vec<Pmu> = names_in(&devices).into_iter().filter_map(load).collect();
        if let [only] =
            &mut pmus.iter_mut().filter(|pmu| pmu.is_hybrid_core).collect::<Vec<_>>()[..]
        {
            (only.is_hybrid_core, only.cpus) = (false, None);
        }
        pmus
    }

    /// Whether `wanted` stands for this PMU among others, as `uncore_imc`, `imc` and `imc_*` do for
    /// `uncore_imc_0`.
    pub(super) fn is_one_of(&self, wanted: &str) -> bool {
        let [name, wanted] =
            [&self.name, wanted].map(|name| name.strip_prefix("uncore_").unwrap_or(name));
        let is_instance = |suffix: &str| {
            // `imc_1` is not `imc_10`.
            if wanted.ends_with(|c: char| c.is_ascii_digit()) && suffix.starts_with(|c| c != '_') {
                return false;
            }
            let digits = || suffix.bytes().filter(|&byte| byte != b'_');
            // Some are numbered by their address. Two letters are a word, as in s390's `cpum_cf`.
            digits().all(|byte| {
                byte.is_ascii_digit() || byte.is_ascii_hexdigit() && digits().count() > 2
            })
        };
        name.strip_prefix(wanted).is_some_and(is_instance) || super::matches_glob(wanted, name)
    }

    /// The names of the events that the driver lists.
    pub(super) fn aliases(&self) -> Vec<String> {
        let mut names = names_in(self.folder.join("events"));
        names.retain(|name| !name.contains('.'));
        names
    }

    /// The listed spelling of an event's name, which may be given in either case.
    pub(super) fn find_alias(&self, name: &str) -> Option<String> {
        self.aliases().into_iter().find(|alias| alias.eq_ignore_ascii_case(name))
    }

    /// The driver's name for a generic hardware event.
    pub(super) fn native_alias(&self, config: u64) -> Option<String> {
        NATIVE_NAMES.get(config as usize)?.iter().find_map(|name| self.find_alias(name))
    }

    /// An event's terms, or with a `suffix` such as `.unit` another of its properties.
    pub(super) fn alias_text(&self, alias: &str, suffix: &str) -> Option<String> {
        read_value(self.folder.join("events").join(format!("{alias}{suffix}")))
    }

    pub(super) fn term_names(&self) -> Vec<String> {
        names_in(self.folder.join("format"))
    }

    /// Where a term's value goes, such as `config:0-7,32-35`.
    pub(super) fn term_format(&self, term: &str) -> Option<String> {
        read_value(self.folder.join("format").join(term))
    }
}

pub(super) fn config_word<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.config1),
        "config2" => Some(&mut attr.config2),
        "config3" => Some(&mut attr.config3),
        _ => None,
    }
}

/// Spreads `value` over the bits that `format` lists, lowest first.
pub(super) fn deposit(attr: &mut Attr, format: &str, value: u64) -> Result<(), String> {
    let unreadable = || format!("the kernel describes it as '{format}', which is not understood");
    let (word, bits) = format.split_once(':').ok_or_else(unreadable)?;
    let word = config_word(attr, word).ok_or_else(unreadable)?;
    let bits = crate::measure::parse_cpu_list(bits).filter(|bits| bits.last() < Some(&64));
    let bits = bits.ok_or_else(unreadable)?;
    let largest = u64::MAX >> (64 - bits.len());
    if value > largest {
        return Err(format!("it can be at most {largest:#x}"));
    }
    for (from, to) in bits.into_iter().enumerate() {
        *word = *word & !(1 << to) | (value >> from & 1) << to;
    }
    Ok(())
}
