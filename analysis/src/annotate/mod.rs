//! The instructions and source lines of sampled functions.
//!
//! ```text
//! View -> FunctionSamples -> Annotator (CodeFile, Sources) -> Annotation
//! ```

mod annotator;
mod binary;
mod code;
mod gaps;
mod kcore;
mod model;
mod objdump;
mod references;
mod samples;
mod search;
mod sources;

use std::path::PathBuf;

use perfcore_core::profile::Needs;

use crate::{Query, Recording, Result};
pub use annotator::Annotator;
pub use model::{AnnotatedInstruction, Annotation, Name, SourceLine};
pub use perfcore_disasm::Flow;
pub use samples::{FunctionSamples, SampledFunction, StartFunction};
pub use search::only_named;

/// How [`Recording::annotate`] disassembles, and where it finds the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnnotateOptions {
    /// Whether source files are read, which they are by default.
    pub source: bool,
    /// The folder under which source files are looked for, if not where they were compiled.
    pub prefix: Option<PathBuf>,
    /// How many folders of a source file's path the prefix replaces.
    pub prefix_strip: usize,
    /// The syntax of x86: `intel`, or else AT&T's. An `objdump` gets it as `-M`.
    pub syntax: Option<String>,
    /// A program to disassemble with, in place of the built-in disassemblers.
    pub objdump: Option<PathBuf>,
    /// Leaves out the functions with a smaller share of their event.
    pub percent_limit: f64,
    /// Whether a function whose binary is missing is a warning, and not an error. For the kernel
    /// and for generated code it always is.
    pub skip_missing: bool,
    /// Whether instructions get their files and line numbers even with no `source`, which they do
    /// by default.
    pub lines: bool,
}

impl Default for AnnotateOptions {
    fn default() -> Self {
        AnnotateOptions {
            source: true,
            prefix: None,
            prefix_strip: 0,
            syntax: None,
            objdump: None,
            percent_limit: 0.0,
            skip_missing: false,
            lines: true,
        }
    }
}

impl Recording {
    /// Disassembles the functions that have this name, as it is shown or as it is mangled, and
    /// puts their samples and source lines on their instructions.
    ///
    /// There is one annotation for each event and function with samples, by event and then hottest
    /// first. If there is none, the error says why, and suggests names that are near.
    ///
    /// ```no_run
    /// use perfcore::{AnnotateOptions, Recording};
    ///
    /// let mut recording = Recording::open("perf.data")?;
    /// for function in recording.annotate("main", &AnnotateOptions::default())? {
    ///     for instruction in &function.instructions {
    ///         let samples = instruction.weight().samples;
    ///         println!("{samples:6} {:x} {}", instruction.address, instruction.text);
    ///     }
    /// }
    /// # Ok::<(), perfcore::Error>(())
    /// ```
    pub fn annotate(
        &mut self,
        name: impl AsRef<[u8]>,
        options: &AnnotateOptions,
    ) -> Result<Vec<Annotation>> {
        let query = only_named(Query::default().keeping(Needs::ADDRESSES), name.as_ref())?;
        self.read(&query)?;
        let tables = query.tables(self.metadata())?;
        let mut annotator = Annotator::new(options, &self.files);
        let samples = annotator.choose(self, &query, Some(name.as_ref()), (&tables, usize::MAX))?;
        let mut all: Vec<_> = annotator
            .annotations(&mut self.session.view(&query)?, &samples, &tables)
            .collect::<Result<_>>()?;
        annotator.finish(self)?;
        all.iter_mut().for_each(|annotation| annotation.gaps = annotator.gaps.clone());
        Ok(all)
    }
}
