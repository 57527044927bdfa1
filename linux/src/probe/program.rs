//! The functions of a program or library that can be probed.

use std::path::{Path, PathBuf};

use perfcore_core::Heap;
use perfcore_core::collections::{CompactSort, Vec as Bytes};
use perfcore_core::elf::{Elf, FunctionEntry};
use perfcore_core::profile::without_version;
use perfcore_core::symbols::demangle;

use super::Definition;
use crate::file::{FileSource, cause, shown};
use crate::measure::{Error, Result};

/// Visits each function with the name that reports show, and returns whether it is a Go program.
fn visit(
    path: &Path,
    visit: &mut dyn FnMut(&FunctionEntry<'_>, &[u8]),
) -> std::result::Result<bool, String> {
    let (heap, source) = (&Heap::global(), FileSource::open(path).map_err(|it| cause(&it))?);
    let elf = Elf::parse(heap, &source).map_err(|error| error.to_string())?;
    if elf.is_relocatable() {
        return Err("it is no program or library; for a kernel module, give -m NAME".into());
    }
    let mut short = Bytes::new(heap);
    let visited = elf.visit_entries(&mut |entry| {
        let name = without_version(entry.name);
        visit(&entry, if demangle(name, &mut short)? { &short } else { name });
        Ok(())
    });
    visited.map_err(|error| error.to_string())?;
    Ok(elf.section(".go.buildinfo").is_some() || elf.section(".gopclntab").is_some())
}

/// The file as the kernel is to be told of it, with the start of each function of the definition's name.
pub(super) fn entries(path: &Path, definition: &Definition) -> Result<Vec<(PathBuf, u64)>> {
    let wanted = definition.function.as_bytes();
    let refusal = |cause: &str| {
        Error::cannot(format_args!("probe {} in {}", definition.function, shown(path)), cause)
    };
    let (mut offsets, mut is_indirect, mut is_thumb) = (Vec::new(), false, false);
    let visited = visit(path, &mut |entry, shown| {
        if wanted == shown || wanted == without_version(entry.name) {
            offsets.push(entry.offset.0);
            is_indirect |= entry.is_indirect;
            is_thumb |= entry.is_thumb;
        }
    });
    let is_go = visited.map_err(|cause| refusal(&cause))?;
    offsets.sort_compactly();
    offsets.dedup();
    let is_plain = |path: &PathBuf| {
        path.to_str().is_some_and(|text| !text.contains(|c: char| c.is_whitespace() || c == '#'))
    };
    let spellings = [path.canonicalize(), std::path::absolute(path)];
    Err(refusal(match spellings.into_iter().flatten().find(is_plain) {
        _ if offsets.is_empty() => {
            "it has no such function; it may be inlined, stripped, or in a library, which -x also takes"
        }
        _ if is_indirect => {
            "the loader picks one of several versions of it; probe its caller, or the version that `report` names"
        }
        _ if is_thumb => "the kernel cannot probe Thumb code; build it with -marm",
        _ if is_go && definition.is_return => {
            "Go moves its stacks, and a probe on a return would crash it; probe the entry"
        }
        None => "the kernel takes no path with a space or a #; give a symbolic link to it",
        Some(path) => return Ok(offsets.into_iter().map(|at| (path.clone(), at)).collect()),
    }))
}

/// Of the names of the function that starts at `offset`, the shortest.
pub(super) fn function_at(path: &Path, offset: u64) -> Option<String> {
    let mut found: Option<String> = None;
    let visited = visit(path, &mut |entry, shown| {
        if entry.offset.0 == offset && found.as_ref().is_none_or(|it| shown.len() < it.len()) {
            found = Some(String::from_utf8_lossy(shown).into());
        }
    });
    visited.ok().and(found)
}
