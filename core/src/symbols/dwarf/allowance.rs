//! A bound on the work that a module's DWARF can cause.

use core::cell::Cell;

use crate::Error;

/// Why DWARF was not read.
pub(super) enum Unread {
    /// It is damaged, which costs only the lines of one unit.
    Damaged,
    /// Work cannot go on, as when there is no memory.
    Failed(Error),
}

pub(super) type Parsed<T> = Result<T, Unread>;

impl From<gimli::Error> for Unread {
    fn from(_: gimli::Error) -> Self {
        Unread::Damaged
    }
}

impl From<Error> for Unread {
    fn from(error: Error) -> Self {
        Unread::Failed(error)
    }
}

/// `None` if the DWARF was damaged.
pub(super) fn unless_damaged<T>(parsed: Parsed<T>) -> crate::Result<Option<T>> {
    match parsed {
        Ok(value) => Ok(Some(value)),
        Err(Unread::Damaged) => Ok(None),
        Err(Unread::Failed(error)) => Err(error),
    }
}

/// How many more bytes may be read or made.
///
/// Any number of entries can refer to one long list of ranges, one line program or one name, so a
/// small file could take endless time and memory. Real ones use a few times their size.
#[derive(Default)]
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    /// Allows for sections of this size.
    pub fn grant(&self, size: usize) {
        self.0.set(self.0.get().saturating_add(size.saturating_mul(64)));
    }

    #[inline]
    pub fn spend(&self, bytes: usize) -> Parsed<()> {
        let left = self.0.get().checked_sub(bytes);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(Unread::Damaged)
    }
}
