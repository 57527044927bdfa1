//! Finds source files, and picks the lines that go between instructions.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfcore_core::escape::Text;

use super::model::{Name, Row, SourceLine};

/// A path comes from a binary, and may name anything.
const LARGEST_FILE: u64 = 64 << 20;
/// How many lines with no code of their own are shown before a line.
const CONTEXT: u32 = 5;
const TAB_WIDTH: usize = 8;

/// Where the sources are now.
#[derive(Debug, Default)]
pub struct SourceRoots {
    pub prefix: Option<PathBuf>,
    /// How many folders the prefix replaces.
    pub strip: usize,
    pub symfs: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Sources {
    roots: SourceRoots,
    files: HashMap<Name, Option<SourceFile>>,
    /// When the binary of this function was written.
    built: Option<SystemTime>,
    pub missing: Paths,
    /// The files that were changed after a binary that came from them.
    pub newer: Paths,
}

#[derive(Debug, Default)]
pub struct Paths(BTreeSet<PathBuf>);

impl Paths {
    /// Names one, and counts the rest.
    pub fn describe(&self) -> Option<String> {
        let first = Text(self.0.first()?.as_os_str().as_bytes());
        Some(match self.0.len() - 1 {
            0 => first.to_string(),
            others => format!("{first} and {others} more"),
        })
    }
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
    pub fn new(roots: SourceRoots) -> Self {
        Sources { roots, ..Sources::default() }
    }

    pub fn start_function(&mut self, built: Option<SystemTime>) {
        self.built = built;
        self.files.values_mut().flatten().for_each(|file| file.shown = 0);
    }

    /// Adds `line`, after those just before it that have not been shown.
    pub fn add_rows(&mut self, line: &SourceLine, rows: &mut Vec<Row>) {
        let file = self.files.entry(line.file.clone()).or_insert_with(|| {
            let paths = self.roots.paths(Path::new(OsStr::from_bytes(&line.file)));
            let found = paths.iter().find_map(|path| SourceFile::read(path));
            if found.is_none() {
                self.missing.0.insert(paths[0].clone());
            }
            found
        });
        let Some(file) = file else { return };
        if self.built.is_some() && file.modified > self.built {
            self.newer.0.insert(file.path.clone());
        }
        let first =
            line.number.saturating_sub(CONTEXT).max(file.shown.saturating_add(1)).min(line.number);
        file.shown = file.shown.max(line.number);
        let text = |number: u32| file.lines.get((number as usize).checked_sub(1)?).cloned();
        rows.extend(
            (first..=line.number).filter_map(|number| Some(Row::Source(number, text(number)?))),
        );
    }
}

impl SourceRoots {
    /// Never empty.
    fn paths(&self, compiled: &Path) -> Vec<PathBuf> {
        let relative = compiled.strip_prefix("/").unwrap_or(compiled);
        if let Some(prefix) = &self.prefix {
            let folders = relative.iter().count().saturating_sub(1);
            return vec![
                prefix.join(PathBuf::from_iter(relative.iter().skip(self.strip.min(folders)))),
            ];
        }
        let in_symfs = self.symfs.iter().map(|root| root.join(relative));
        in_symfs.chain([compiled.to_owned()]).collect()
    }
}

impl SourceFile {
    fn read(path: &Path) -> Option<Self> {
        // The files of /proc claim to be empty, and some of them never end.
        let about = path
            .metadata()
            .ok()
            .filter(|about| about.is_file() && (1..=LARGEST_FILE).contains(&about.len()))?;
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
