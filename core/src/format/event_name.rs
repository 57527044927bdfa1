//! The names of the events that are the same on every machine.

use core::fmt;

use super::{Attr, AttrFlags};

/// For each `config` of [`Attr::KIND_HARDWARE`], its name and then its other names.
pub const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

/// The same for [`Attr::KIND_SOFTWARE`].
pub const SOFTWARE: &[&[&str]] = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

/// The low byte of the `config` of [`Attr::KIND_CACHE`].
pub const CACHES: &[&str] = &["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];

/// Its second byte, and then its third, which is 1 for misses.
pub const CACHE_OPERATIONS: &[[&str; 2]] =
    &[["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// The `kind` and `config` of a hardware, software or cache event.
pub fn find(name: &str) -> Option<(u32, u64)> {
    let in_table = |kind, table: &[&[&str]]| {
        Some((kind, table.iter().position(|names| names.contains(&name))? as u64))
    };
    let cache_event = |(cache, prefix): (usize, &&str)| {
        let rest = name.strip_prefix(prefix)?.strip_prefix('-')?;
        let at = CACHE_OPERATIONS.as_flattened().iter().position(|&known| known == rest)?;
        Some((Attr::KIND_CACHE, (cache | (at / 2) << 8 | (at % 2) << 16) as u64))
    };
    in_table(Attr::KIND_HARDWARE, HARDWARE)
        .or_else(|| in_table(Attr::KIND_SOFTWARE, SOFTWARE))
        .or_else(|| CACHES.iter().enumerate().find_map(cache_event))
}

/// Shows the name of an event that was stored without one, such as `cycles:u`.
#[derive(Clone, Copy, Debug)]
pub struct GenericName<'a>(pub &'a Attr);

impl GenericName<'_> {
    fn write_event(&self, f: &mut fmt::Formatter<'_>) -> Option<fmt::Result> {
        // The high half of a hardware event's config selects one PMU of a hybrid processor.
        let config = self.0.config as u32 as usize;
        Some(match self.0.kind {
            Attr::KIND_HARDWARE => f.write_str(HARDWARE.get(config)?.first()?),
            Attr::KIND_SOFTWARE => f.write_str(SOFTWARE.get(config)?.first()?),
            Attr::KIND_CACHE => {
                let operation = CACHE_OPERATIONS.get(config >> 8 & 0xff)?.get(config >> 16)?;
                write!(f, "{}-{operation}", CACHES.get(config & 0xff)?)
            }
            Attr::KIND_TRACEPOINT => write!(f, "tracepoint-{}", self.0.config),
            Attr::KIND_RAW => write!(f, "r{:x}", self.0.config),
            Attr::KIND_BREAKPOINT => write!(f, "mem:{:#x}", self.0.config1),
            _ => return None,
        })
    }
}

impl fmt::Display for GenericName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attr { kind, config, flags, .. } = *self.0;
        self.write_event(f).unwrap_or_else(|| write!(f, "type={kind},config={config:#x}"))?;
        let levels = [
            (AttrFlags::EXCLUDE_KERNEL, "k"),
            (AttrFlags::EXCLUDE_USER, "u"),
            (AttrFlags::EXCLUDE_HV, "h"),
        ];
        let excludes_any = levels.iter().any(|&(excluded, _)| flags.has(excluded));
        let counted = levels.iter().filter(|&&(excluded, _)| excludes_any && !flags.has(excluded));
        let precision = core::iter::repeat_n("p", flags.precise_ip().into());
        let mut modifiers = counted.map(|&(_, letter)| letter).chain(precision).peekable();
        if modifiers.peek().is_some() {
            f.write_str(":")?;
        }
        modifiers.try_for_each(|letter| f.write_str(letter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::ToString;

    #[test]
    fn names_go_both_ways() {
        for name in ["branches", "page-faults", "LLC-store-misses", "branch-loads"] {
            let (kind, config) = find(name).unwrap();
            assert_eq!(GenericName(&Attr { kind, config, ..Attr::default() }).to_string(), name);
        }
        assert_eq!(find("dTLB-load-misses"), Some((Attr::KIND_CACHE, 0x10003)));
        assert_eq!(find("LLC-"), None);
    }

    #[test]
    fn modifiers_say_what_is_counted() {
        let mut flags = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        flags.set_precise_ip(2);
        assert_eq!(GenericName(&Attr { flags, ..Attr::default() }).to_string(), "cycles:upp");
    }
}
