//! The entries of a recording's table of build IDs.

use super::{CpuMode, Record};
use crate::BuildId;
use crate::bytes::until_nul;

/// The build ID that a file had when it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildIdEntry<'a> {
    /// The ID.
    pub build_id: BuildId,
    /// The file, or a name such as `[kernel.kallsyms]`.
    pub path: &'a [u8],
    /// The mode in which the file's code runs.
    pub cpu_mode: CpuMode,
}

impl<'a> BuildIdEntry<'a> {
    /// Says that the byte after the ID holds its length.
    pub(crate) const MISC_HAS_LEN: u16 = 1 << 15;

    /// An entry to write.
    #[doc(hidden)]
    pub fn new(build_id: BuildId, path: &'a [u8], cpu_mode: CpuMode) -> Self {
        BuildIdEntry { build_id, path, cpu_mode }
    }

    /// The type is not checked, since the entries of the feature section leave it zero.
    pub(crate) fn parse(record: &Record<'a>) -> Option<Self> {
        let mut bytes = record.bytes();
        let _machine = bytes.i32()?;
        let [id @ .., len, _, _, _] = bytes.array::<24>()?;
        let stated = id.get(..usize::from(*len)).filter(|_| record.misc & Self::MISC_HAS_LEN != 0);
        let build_id = BuildId::new(stated.unwrap_or(id))?;
        Some(BuildIdEntry { build_id, path: until_nul(bytes.rest()), cpu_mode: record.cpu_mode() })
    }
}
