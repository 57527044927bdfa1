//! Finds source files, and picks the lines that go between instructions.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::gaps::CodeGaps;
use super::{AnnotateOptions, Name, SourceLine};

/// A path comes from a binary, and may name anything.
const LARGEST_FILE: u64 = 64 << 20;
/// How many lines with no code of their own are shown before a line.
const CONTEXT: u32 = 5;
const TAB_WIDTH: usize = 8;

/// The source files that were asked for so far, by the paths at which they were compiled.
#[derive(Debug, Default)]
pub struct Sources {
    files: HashMap<Name, Option<SourceFile>>,
    /// When the binary of this function was written.
    built: Option<SystemTime>,
}

#[derive(Debug)]
struct SourceFile {
    path: PathBuf,
    modified: Option<SystemTime>,
    lines: Vec<Name>,
    /// The highest line shown in this function.
    shown: u32,
}

impl Sources {
    pub fn start_function(&mut self, built: Option<SystemTime>) {
        self.built = built;
        self.files.values_mut().flatten().for_each(|file| file.shown = 0);
    }

    /// Adds `line` to `context`, after those just before it that have not been shown. Returns its text.
    pub fn add_rows(
        &mut self,
        line: &SourceLine,
        (options, symfs): (&AnnotateOptions, &[&Path]),
        context: &mut Vec<(u32, Name)>,
        gaps: &mut CodeGaps,
    ) -> Option<Name> {
        gaps.has_prefix = options.prefix.is_some();
        let file = self.files.entry(line.file.clone()).or_insert_with(|| {
            let paths = candidates(options, symfs, Path::new(OsStr::from_bytes(&line.file)));
            let found = paths.iter().find_map(|path| SourceFile::read(path));
            if found.is_none() {
                gaps.missing_sources.insert(paths[0].clone());
            }
            found
        });
        let file = file.as_mut()?;
        if self.built.is_some() && file.modified > self.built {
            gaps.newer_sources.insert(file.path.clone());
        }
        let first =
            line.number.saturating_sub(CONTEXT).max(file.shown.saturating_add(1)).min(line.number);
        file.shown = file.shown.max(line.number);
        let text = |number: u32| file.lines.get((number as usize).checked_sub(1)?).cloned();
        context.extend((first..=line.number).filter_map(|at| Some((at, text(at)?))));
        text(line.number)
    }
}

/// Where a source file may be now. Never empty.
fn candidates(options: &AnnotateOptions, symfs: &[&Path], compiled: &Path) -> Vec<PathBuf> {
    let relative = compiled.strip_prefix("/").unwrap_or(compiled);
    if let Some(prefix) = &options.prefix {
        let strip = options.prefix_strip.min(relative.iter().count().saturating_sub(1));
        return vec![prefix.join(PathBuf::from_iter(relative.iter().skip(strip)))];
    }
    symfs.iter().map(|root| root.join(relative)).chain([compiled.to_owned()]).collect()
}

impl SourceFile {
    fn read(path: &Path) -> Option<Self> {
        // The files of /proc claim to be empty, and some of them never end.
        let about = path.metadata().ok();
        let about = about.filter(|it| it.is_file() && (1..=LARGEST_FILE).contains(&it.len()))?;
        let text = std::fs::read(path).ok()?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        Some(SourceFile {
            path: path.to_owned(),
            modified: about.modified().ok(),
            lines: text.split(|&byte| byte == b'\n').map(expand_tabs).collect(),
            shown: 0,
        })
    }
}

pub fn expand_tabs(line: &[u8]) -> Name {
    let mut expanded = Vec::with_capacity(line.len());
    for &byte in line.trim_ascii_end() {
        match byte {
            b'\t' => expanded.resize((expanded.len() + 1).next_multiple_of(TAB_WIDTH), b' '),
            _ => expanded.push(byte),
        }
    }
    expanded.into()
}
