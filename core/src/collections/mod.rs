//! Containers that live in a [`Heap`](crate::Heap) and grow only fallibly.
//!
//! A call that fails leaves its container as it was. Maps cannot be iterated, because their hashes
//! are seeded at random and no output may depend on that.

mod boxed;
mod interner;
mod map;
mod sort;
mod strings;
mod vec;

pub use boxed::Box;
pub use interner::Interner;
pub use map::HashMap;
pub use sort::{CompactSort, sort_pairs};
pub use strings::{StringId, Strings};
pub use vec::Vec;

use crate::{Error, Result};

/// Hashes an entry again when its table grows. With a closure's own type, each table would add 1 KiB
/// of code to the binary. With this one, all that have entries of one size share it.
type Rehash<'a, T> = &'a dyn Fn(&T) -> u64;

/// The index that the next item of a table will get. `u32::MAX` stays free to mean "none".
pub fn next_index(len: usize) -> Result<u32> {
    u32::try_from(len).ok().filter(|&index| index < u32::MAX).ok_or(Error::OutOfMemory)
}

/// Declares the type of the indexes into one table.
macro_rules! index_type {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Counts up from 0 in order of first appearance.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use index_type;
