//! The three kinds of address, which are easy to confuse and so are three types.
//!
//! ```text
//! RuntimeAddress --(the mapping)--> FileOffset --(the PT_LOAD that holds it)--> LinkAddress
//! ```

/// An address in a running process or kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

/// A position in a binary file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker assigned it, which symbol tables and DWARF use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

/// How an address on a stack relates to the instruction that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AddressRole {
    /// The instruction itself: a sampled address, or one that a signal interrupted.
    ProgramCounter,
    /// The instruction after a call. It may lie in the next function, if the call never returns.
    ReturnAddress,
}

impl AddressRole {
    /// What to subtract from the address to land inside the instruction that it stands for.
    pub fn call_adjustment(self) -> u64 {
        match self {
            AddressRole::ProgramCounter => 0,
            AddressRole::ReturnAddress => 1,
        }
    }
}
