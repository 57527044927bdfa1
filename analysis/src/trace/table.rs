//! The names of system calls. `tools/make-syscall-tables` writes the tables.

use std::fmt;

/// The tables of this family of processors: for 32-bit processes, and for 64-bit ones.
const TABLES: [&str; 2] = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
    [include_str!("tables/x86.txt"), include_str!("tables/x86_64.txt")]
} else if cfg!(any(target_arch = "arm", target_arch = "aarch64")) {
    [include_str!("tables/arm.txt"), include_str!("tables/generic.txt")]
} else if cfg!(target_arch = "riscv64") {
    ["", include_str!("tables/generic.txt")]
} else if cfg!(target_arch = "mips") {
    [include_str!("tables/mips_o32.txt"), ""]
} else {
    ["", ""]
};

/// A system call of one ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Syscall {
    /// Empty if it is not known.
    pub name: &'static str,
    /// What the kernel and its tracepoints call it.
    pub(super) entry: &'static str,
    pub(super) number: i64,
    pub(super) is_64_bit: bool,
}

impl fmt::Display for Syscall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            "" => f.pad(&format!("syscall_{}", self.number)),
            name => f.pad(name),
        }
    }
}

/// Every system call that a process of this machine can make, in order of word size and number.
#[derive(Debug)]
pub(super) struct Table(Vec<Syscall>);

impl Table {
    pub fn native() -> Table {
        Table::parse(TABLES)
    }

    fn parse(texts: [&'static str; 2]) -> Table {
        let mut calls = Vec::new();
        for (text, is_64_bit) in texts.into_iter().zip([false, true]) {
            let mut number = 0;
            for word in text.split_ascii_whitespace() {
                if let Ok(next) = word.parse() {
                    number = next;
                    continue;
                }
                let (name, entry) = word.split_once(':').unwrap_or((word, word));
                calls.push(Syscall { name, entry, number, is_64_bit });
                number += 1;
            }
        }
        Table(calls)
    }

    pub fn find(&self, number: i64, is_64_bit: bool) -> Syscall {
        let unknown = Syscall { name: "", entry: "", number, is_64_bit };
        let found =
            self.0.binary_search_by_key(&(is_64_bit, number), |it| (it.is_64_bit, it.number));
        found.map_or(unknown, |index| self.0[index])
    }

    pub fn all(&self) -> impl Iterator<Item = &Syscall> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_those_of_the_c_library() {
        let (table, is_64_bit) = (Table::native(), usize::BITS == 64);
        for (number, name) in [
            (libc::SYS_read, "read"),
            (libc::SYS_openat, "openat"),
            (libc::SYS_perf_event_open, "perf_event_open"),
            (libc::SYS_statx, "statx"),
            (libc::SYS_faccessat2, "faccessat2"),
        ] {
            assert_eq!(table.find(number as _, is_64_bit).name, name);
        }
        assert!(table.0.is_sorted_by_key(|call| (call.is_64_bit, call.number)));
        assert_eq!(table.find(9999, is_64_bit).to_string(), "syscall_9999");
    }

    #[test]
    fn the_tables_of_other_processors_have_their_known_numbers() {
        let arm =
            Table::parse([include_str!("tables/arm.txt"), include_str!("tables/generic.txt")]);
        let names = [(322, false), (0xf0005, false), (56, true), (221, true), (259, true)];
        let names = names.map(|(number, is_64_bit)| arm.find(number, is_64_bit).name);
        assert_eq!(names, ["openat", "set_tls", "openat", "execve", "riscv_flush_icache"]);
        let mips = Table::parse([include_str!("tables/mips_o32.txt"), ""]);
        assert_eq!([4004, 4288].map(|number| mips.find(number, false).name), ["write", "openat"]);
    }
}
