//! The checked reader that every parser in this crate goes through.

/// A byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl Endian {
    /// The order of the machine that runs this code.
    pub const NATIVE: Endian =
        if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

    pub(crate) fn for_gimli(self) -> gimli::RunTimeEndian {
        match self {
            Endian::Little => gimli::RunTimeEndian::Little,
            Endian::Big => gimli::RunTimeEndian::Big,
        }
    }

    #[inline]
    pub(crate) fn u32(self, bytes: [u8; 4]) -> u32 {
        if self == Endian::Big { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    /// The address that a signed offset of 32 bits from `base` points to.
    #[inline]
    pub(crate) fn relative(self, base: u64, offset: [u8; 4]) -> u64 {
        base.wrapping_add_signed((self.u32(offset) as i32).into())
    }

    /// The number that up to eight bytes hold.
    #[doc(hidden)]
    #[inline]
    pub fn load(self, bytes: &[u8]) -> u64 {
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self == Endian::Big { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }

    /// Fills up to eight bytes with the low end of `number`.
    pub(crate) fn store(self, number: u64, bytes: &mut [u8]) {
        bytes.copy_from_slice(&number.to_le_bytes()[..bytes.len()]);
        if self == Endian::Big {
            bytes.reverse();
        }
    }
}

/// Hands out numbers and borrowed slices from the front of a slice. `None` means that too few
/// bytes were left. Nothing needs to be aligned.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a> {
    rest: &'a [u8],
    endian: Endian,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[doc = concat!("Reads a `", stringify!($name), "`.")]
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            let bytes = *self.array()?;
            Some(match self.endian {
                Endian::Little => $name::from_le_bytes(bytes),
                Endian::Big => $name::from_be_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Bytes<'a> {
    /// A reader at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Bytes { rest: bytes, endian }
    }

    /// The order in which numbers are read.
    #[inline]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether all has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    integers!(u8 u16 u32 u64 i32);

    /// Reads `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        let (array, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(array)
    }

    /// Reads `len` bytes. The length may come straight from a file.
    #[inline]
    pub fn take(&mut self, len: impl TryInto<usize>) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(len.try_into().ok()?)?;
        self.rest = rest;
        Some(taken)
    }

    /// Reads `len` bytes, as a reader of their own.
    #[inline]
    pub fn split(&mut self, len: impl TryInto<usize>) -> Option<Bytes<'a>> {
        Some(Bytes::new(self.take(len)?, self.endian))
    }

    /// Reads an unsigned LEB128 number, which protocol buffers call a varint.
    #[inline(never)]
    pub(crate) fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.u8()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// Reads a string and the zero that ends it, and returns the string.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let string = self.take(self.rest.iter().position(|&byte| byte == 0)?);
        self.u8().and(string)
    }

    /// Reads a 32-bit length, then that many bytes, and returns those before the first zero.
    pub fn counted_string(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()?;
        self.take(len).map(until_nul)
    }
}

/// The bytes before the first zero, or all of them.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// The part of a path after its last slash.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
