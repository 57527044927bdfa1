//! What the decoders of PLT stubs share.

/// A stub's jump through the global offset table.
pub struct StubJump {
    pub callee: Callee,
    /// The most that such a stub takes up, if no other follows sooner.
    pub size_limit: usize,
}

impl StubJump {
    pub fn through(slot: u64, size_limit: usize) -> Self {
        StubJump { callee: Callee::InSlot(slot), size_limit }
    }
}

/// How a stub says where it goes.
pub enum Callee {
    /// By the address of the pointer that it jumps through.
    InSlot(u64),
    /// By the index of a dynamic symbol.
    Symbol(u32),
}

/// Takes instructions off the start of what may be a stub. They are read as little-endian.
pub struct StubReader<'a> {
    pub rest: &'a [u8],
    /// The address of `rest`.
    pub address: u64,
    /// The address of the global offset table.
    pub got: u64,
}

impl StubReader<'_> {
    pub fn skip(&mut self, expected: &[u8]) -> bool {
        let Some(rest) = self.rest.strip_prefix(expected) else { return false };
        self.rest = rest;
        self.address = self.address.wrapping_add(expected.len() as u64);
        true
    }

    /// Takes a word, if its bits under `mask` are `expected`.
    pub fn word(&mut self, mask: u32, expected: u32) -> Option<u32> {
        let bytes = *self.rest.first_chunk()?;
        let word = u32::from_le_bytes(bytes);
        (word & mask == expected && self.skip(&bytes)).then_some(word)
    }
}
