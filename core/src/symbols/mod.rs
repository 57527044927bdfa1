//! Turns frames into names.
//!
//! A [`Symbolizer`] looks first among the names that the recording carries, and then asks a
//! [`Locator`] for files. Where it cannot be sure of a name, it gives a [`Miss`] instead.

mod address_map;
mod alias;
mod binary;
mod demangle;
mod describe;
#[cfg(feature = "dwarf")]
mod dwarf;
mod elf_table;
mod find;
mod generated;
mod go;
mod host_cache;
mod image;
#[cfg(feature = "java")]
mod java;
mod jit;
mod jit_dump;
mod jit_map;
mod jobs;
#[doc(hidden)]
pub mod kallsyms;
mod lines;
mod load;
mod location;
mod locator;
mod miss;
mod name_table;
mod placement;
mod plt;
mod ranges;
mod recent;
mod recorded;
mod sampled;
mod spellings;
mod symbolizer;
mod table;
mod vdso;
mod window;
mod zip;

pub use binary::{AddressKind, Binary, BinaryFile};
pub use demangle::{Form, demangle, verbatim_part};
pub use describe::{Details, PREFETCHED};
pub use generated::GeneratedCode;
pub use image::{with_elf, with_image};
#[cfg(feature = "java")]
pub(crate) use java::CodeKind;
pub use jobs::{Job, RunAll};
pub use location::{Location, MOST_LOCATIONS, Site};
pub use locator::{Accept, Forks, KeptFile, Locator, NoFiles, Origin, Request, Want};
pub use miss::Miss;
pub use name_table::NameTable;
pub use placement::Placement;
pub(crate) use recorded::NameBlocks;
pub use recorded::{EMBEDDED_NAMES_FEATURE, NameWriter, NamesDue, RecordedFiles};
pub use sampled::SymbolId;
pub use spellings::Store;
pub use symbolizer::{Lookup, Symbolizer};
pub use window::Window;
