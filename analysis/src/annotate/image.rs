//! An ELF file around code that came in none: a piece of the kernel's memory, or a generated function.

use perfcore_core::Endian;

/// A core file with nothing but `code` at `address`, for the processor with the ELF number `machine`.
pub fn around(
    code: &[u8],
    address: u64,
    (machine, endian, word_size): (u16, Endian, u8),
) -> Vec<u8> {
    const CORE: u64 = 4;
    const LOAD: u64 = 1;
    const READ_AND_EXECUTE: u64 = 5;
    let word = usize::from(word_size);
    let (header_len, entry_len) = if word == 8 { (64, 56) } else { (52, 32) };
    let mut file =
        vec![0x7f, b'E', b'L', b'F', word_size / 4, 1 + u8::from(endian == Endian::Big), 1];
    file.resize(16, 0);
    let mut push = |number: u64, len: usize| match endian {
        Endian::Little => file.extend(&number.to_le_bytes()[..len]),
        Endian::Big => file.extend(&number.to_be_bytes()[8 - len..]),
    };
    let (offset, len) = (header_len + entry_len, code.len() as u64);
    [CORE, machine.into()].into_iter().for_each(|field| push(field, 2));
    push(1, 4);
    [0, header_len, 0].into_iter().for_each(|field| push(field, word));
    push(0, 4);
    [header_len, entry_len, 1, 0, 0, 0].into_iter().for_each(|field| push(field, 2));
    push(LOAD, 4);
    // The flags come second in a 64-bit program header, and last but one in a 32-bit one.
    push(READ_AND_EXECUTE, word - 4);
    [offset, address, address, len, len].into_iter().for_each(|field| push(field, word));
    push(READ_AND_EXECUTE, 8 - word);
    push(1, word);
    file.extend(code);
    file
}
