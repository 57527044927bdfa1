//! The identity of a binary.

use core::fmt;
use core::hash::{Hash, Hasher};

/// The first 20 bytes of a binary's GNU build ID, which is all that a recording can hold.
///
/// Old recorders pad short IDs with zeros and do not store the length, so trailing zeros do not
/// count when two IDs are compared.
#[derive(Clone, Copy)]
pub struct BuildId {
    padded: [u8; BuildId::MAX_LEN],
    len: u8,
}

impl BuildId {
    /// The most bytes that are kept.
    pub const MAX_LEN: usize = 20;

    /// `None` if the bytes are all zero, which is how recorders say that there is no ID.
    pub fn new(bytes: &[u8]) -> Option<BuildId> {
        let len = bytes.len().min(Self::MAX_LEN);
        let mut padded = [0; Self::MAX_LEN];
        padded[..len].copy_from_slice(&bytes[..len]);
        (padded != [0; Self::MAX_LEN]).then_some(BuildId { padded, len: len as u8 })
    }

    /// The ID, with the length that it was given.
    pub fn as_bytes(&self) -> &[u8] {
        &self.padded[..usize::from(self.len)]
    }
}

impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.padded == other.padded
    }
}

impl Eq for BuildId {}

impl Hash for BuildId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.padded.hash(state);
    }
}

/// Lower-case hexadecimal.
impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BuildId({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_does_not_make_ids_differ() {
        assert_eq!(BuildId::new(&[1, 2]), BuildId::new(&[1, 2, 0, 0]));
        assert_ne!(BuildId::new(&[1, 2]), BuildId::new(&[1, 2, 0, 3]));
        assert_eq!(BuildId::new(&[0; 20]), None);
    }
}
