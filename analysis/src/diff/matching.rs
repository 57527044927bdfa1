//! Finds the same code in two builds.

use std::collections::{BTreeMap, BTreeSet};

use super::{EventSums, Pair};

/// What rows are matched by: a name for each of [`EventSums::KEYS`], and the letter of the
/// function's privilege level.
pub type RowNames = ([Vec<u8>; 3], char);

/// The function of all code that has no name.
pub const UNKNOWN: &[u8] = b"[unknown]";

/// A name without what compilers add to their copies and parts of a function, such as
/// `.constprop.0` or ` [clone .cold]`. Those come and go with each build. So does the line that
/// stands in for the parameters of an inlined function.
pub fn stable_name(name: &[u8]) -> &[u8] {
    const MARKS: [&str; 8] =
        ["constprop", "isra", "part", "cold", "lto_priv", "llvm", "__uniq", "localalias"];
    let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
    let line = name.windows(7).rposition(|it| it == b" [line ").filter(|_| name.ends_with(b"]"));
    let name = &name[..line.unwrap_or(name.len())];
    let (mut stable, mut rest) = (name, name);
    // A number alone may be part of the name, so only a mark before it moves the end.
    while let Some(dot) = rest.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot != 0) {
        let (word, start) = (&rest[dot + 1..], &rest[..dot]);
        let word = word.strip_suffix(b"]").unwrap_or(word);
        rest = start.strip_suffix(b" [clone ").unwrap_or(start);
        if MARKS.iter().any(|mark| mark.as_bytes() == word) {
            stable = rest;
        } else if !is_number(word) {
            break;
        }
    }
    stable
}

/// One name for all generated code. Its modules are named after a process, whose ID differs in
/// each run: `[JIT] tid PID`, and `jitted-PID-N.so` after `perf inject --jit`.
pub fn stable_module(name: &[u8]) -> &[u8] {
    let injected = name.strip_prefix(b"jitted-").and_then(|rest| rest.strip_suffix(b".so"));
    let numbers = name.strip_prefix(b"[JIT] tid ").or(injected);
    let is_number = |text: &[u8]| text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
    if numbers.is_some_and(is_number) { b"[JIT]" } else { name }
}

/// For a module that only the baseline has, its name in the other recording, as when `libz.so.1.2`
/// has become `libz.so.1.3`. That is the new module that has most of the same functions.
pub fn renamed_modules(sides: &Pair<EventSums>) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let [before, after] = sides.each_ref().map(functions_by_module);
    let mut new_homes = BTreeMap::new();
    for (&module, names) in after.iter().filter(|(module, _)| !before.contains_key(*module)) {
        for &name in names {
            // A name that several new modules have, such as `main`, tells nothing.
            new_homes.entry(name).and_modify(|home| *home = None).or_insert(Some(module));
        }
    }
    let gone = before.iter().filter(|(module, _)| !after.contains_key(*module));
    let renamed = gone.filter_map(|(&module, names)| {
        let mut homes: Vec<_> = names.iter().filter_map(|name| *new_homes.get(name)?).collect();
        homes.sort_unstable();
        let votes = homes.chunk_by(|a, b| a == b).max_by_key(|votes| votes.len())?;
        (2 * votes.len() >= names.len().min(after[votes[0]].len())).then_some((module, votes[0]))
    });
    renamed.map(|(old, new)| (old.to_vec(), new.to_vec())).collect()
}

fn functions_by_module(sums: &EventSums) -> BTreeMap<&[u8], BTreeSet<&[u8]>> {
    let mut modules = BTreeMap::<_, BTreeSet<_>>::new();
    for ([_, module, function], _) in sums.rows.keys() {
        let named = Some(&function[..]).filter(|&name| name != UNKNOWN);
        modules.entry(&module[..]).or_default().extend(named);
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_compilers_suffixes_are_dropped() {
        let same =
            ["f.isra.0", "f.constprop.3.cold", "f.llvm.1234", "f [clone .part.0] [clone .cold]"];
        same.iter().for_each(|name| assert_eq!(stable_name(name.as_bytes()), b"f", "{name}"));
        assert_eq!(stable_name(b"f [line 12:5]"), b"f");
        for name in ["main.func1.2", "main.part.Run", "[libc.so.6]", ".cold", ""] {
            assert_eq!(stable_name(name.as_bytes()), name.as_bytes());
        }
    }

    #[test]
    fn only_generated_modules_lose_their_numbers() {
        let names = [&b"[JIT] tid 7"[..], b"jitted-7-12.so", b"jitted-math.so"];
        assert_eq!(names.map(stable_module), [b"[JIT]", b"[JIT]", names[2]]);
    }
}
