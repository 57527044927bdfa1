//! What annotations lack.

use std::collections::BTreeSet;
use std::path::PathBuf;

use perfcore_core::Error::OutOfMemory;
use perfcore_core::module::Circumstances;
use perfcore_core::session::NoCode;
use perfcore_core::symbols::Miss;

use super::Name;
use crate::{Error, Warning, WarningKind};

/// A module with a function that cannot be annotated.
#[derive(Clone, Debug, PartialEq)]
pub struct Skipped {
    pub(super) path: Name,
    pub(super) reason: NoCode,
    /// Whether such code often has no file, as the kernel and a JIT compiler's output do.
    pub(super) is_usual: bool,
    pub(super) circumstances: Circumstances,
}

impl Skipped {
    pub fn warning(&self) -> Warning<'_> {
        let mut warning = Warning::new(WarningKind::NotAnnotated(self.reason), &self.path, 0);
        warning.circumstances = self.circumstances;
        warning
    }

    pub(super) fn lacks_memory(&self) -> bool {
        self.reason == NoCode::File(Miss::Unreadable(OutOfMemory))
    }
}

impl From<Skipped> for Error {
    fn from(skipped: Skipped) -> Self {
        if skipped.lacks_memory() { OutOfMemory.into() } else { Error::new(skipped.warning()) }
    }
}

/// The code and the source files that an annotator did without. It owns the subjects of warnings.
#[derive(Clone, Debug, Default)]
pub struct CodeGaps {
    /// Each once, in the order in which they were met.
    pub skipped: Vec<Skipped>,
    pub(super) missing_sources: BTreeSet<PathBuf>,
    /// The files that were changed after a binary that came from them.
    pub(super) newer_sources: BTreeSet<PathBuf>,
    /// Whether sources were looked for under `--prefix`.
    pub(super) has_prefix: bool,
}

impl CodeGaps {
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let sources = [
            (WarningKind::SourceMissing, &self.missing_sources),
            (WarningKind::SourceNewer, &self.newer_sources),
        ];
        let sources = sources.into_iter().filter_map(|(kind, paths)| {
            let first = paths.first()?.as_os_str().as_encoded_bytes();
            let mut warning = Warning::new(kind, first, paths.len() as u64);
            warning.circumstances.has_prefix = self.has_prefix;
            Some(warning)
        });
        self.skipped.iter().map(Skipped::warning).chain(sources)
    }
}
