//! No two top-level modules of a crate import each other, directly or through others.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The code of a file, or of all files in a folder, without comments and unit tests.
fn code(path: &Path) -> String {
    if let Ok(folder) = fs::read_dir(path) {
        return folder.map(|entry| code(&entry.unwrap().path())).collect();
    }
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    let text = if is_rust { fs::read_to_string(path).unwrap() } else { String::new() };
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|it| [it, "\n"]).collect()
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()
}

/// The first word of the path that `text` starts with, or of each path in its `{a, b::c}`.
fn heads(text: &str) -> Vec<&str> {
    let (mut heads, mut depth) = (Vec::new(), 0);
    for (at, letter) in text.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match (depth, letter) {
            (0, _) if at == 0 => return vec![first_word(text)],
            (0, _) => break,
            (1, '{' | ',') => heads.push(first_word(&text[at + 1..])),
            _ => {}
        }
    }
    heads
}

fn imports(source: &Path) -> Imports {
    let (mut root, mut modules) = (String::new(), BTreeMap::<String, String>::new());
    for path in fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path()) {
        match path.file_stem().unwrap().to_str().unwrap() {
            "lib" | "main" => root += &code(&path),
            name => *modules.entry(name.to_owned()).or_default() += &code(&path),
        }
    }
    // After the root's `use error::Error`, `crate::Error` is a way to `error`.
    let mut owners: BTreeMap<&str, &str> = modules.keys().map(|it| (&it[..], &it[..])).collect();
    for item in root.split("use ").skip(1).map(|rest| rest.trim_start_matches("crate::")) {
        if let Some((module, rest)) = item.split_once("::").filter(|it| modules.contains_key(it.0))
        {
            owners.extend(heads(rest).into_iter().map(|name| (name, module)));
        }
    }
    let named = |(module, code): (&String, &String)| {
        let names = code.split("crate::").skip(1).flat_map(heads);
        let others = names.filter_map(|name| owners.get(name)).filter(|other| *other != module);
        (module.clone(), others.map(|other| other.to_string()).collect())
    };
    modules.iter().map(named).collect()
}

/// The shortest way from `start` back to itself.
fn cycle<'a>(imports: &'a Imports, start: &'a str) -> Option<String> {
    let (mut paths, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(path) = paths.pop_front() {
        for next in imports[*path.last()?].iter().filter(|next| seen.insert(*next)) {
            let longer = [&path[..], &[next]].concat();
            if next == start {
                return Some(longer.join(" -> "));
            }
            paths.push_back(longer);
        }
    }
    None
}

#[test]
fn no_two_modules_import_each_other() {
    let mut cycles = Vec::new();
    for name in ["core", "linux", "disasm", "analysis", "ffi", "cli"] {
        let imports =
            imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src")));
        let found = imports.keys().filter_map(|module| cycle(&imports, module));
        cycles.extend(found.map(|cycle| format!("{name}: {cycle}")));
    }
    assert!(cycles.is_empty(), "these import each other:\n{}", cycles.join("\n"));
}

#[test]
fn a_cycle_through_a_group_and_a_reexport_is_found() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (name, text) in [
        ("lib.rs", "pub use c::{Other, Thing};"),
        ("a.rs", "use crate::{d::{c, x}, b::y};"),
        ("b/inner.rs", "fn f(_: crate::Thing) {}"),
        ("c.rs", "use crate::a;"),
        ("d.rs", "// crate::a"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let imports = imports(folder.path());
    assert_eq!(cycle(&imports, "a").unwrap(), "a -> b -> c -> a");
    assert_eq!(cycle(&imports, "d"), None);
}
