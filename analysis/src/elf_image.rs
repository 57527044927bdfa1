//! An ELF file around code that came in none: a piece of the kernel's memory, or a generated function.

use perfcore_core::Endian;

/// A processor's ELF number, its byte order and its word size.
pub type Processor = (u16, Endian, u8);

/// Appends the parts of an ELF file in one processor's form.
pub struct ElfWriter {
    pub bytes: Vec<u8>,
    pub processor: Processor,
}

impl ElfWriter {
    pub fn new(processor: Processor) -> Self {
        ElfWriter { bytes: Vec::new(), processor }
    }

    pub fn word_size(&self) -> usize {
        self.processor.2.into()
    }

    /// Appends numbers of `len` bytes each.
    pub fn numbers(&mut self, len: usize, numbers: &[u64]) {
        for number in numbers {
            match self.processor.1 {
                Endian::Little => self.bytes.extend(&number.to_le_bytes()[..len]),
                Endian::Big => self.bytes.extend(&number.to_be_bytes()[8 - len..]),
            }
        }
    }

    /// The lengths of the file's header, of a program header and of a section header.
    pub fn header_lens(&self) -> [u64; 3] {
        if self.word_size() == 8 { [64, 56, 64] } else { [52, 32, 40] }
    }

    /// Appends the header of a file of type `kind`, and its one program header. That loads `len`
    /// bytes of code from `offset` at `address`. The last of the sections holds their names.
    pub fn start(&mut self, kind: u64, [offset, address, len]: [u64; 3], sections: (u64, u64)) {
        const LOAD: u64 = 1;
        const READ_AND_EXECUTE: u64 = 5;
        let ((machine, endian, word_size), word) = (self.processor, self.word_size());
        let [header_len, program_len, section_len] = self.header_lens();
        let (table_offset, count) = sections;
        self.bytes.extend([
            0x7f,
            b'E',
            b'L',
            b'F',
            word_size / 4,
            1 + u8::from(endian == Endian::Big),
            1,
        ]);
        self.bytes.resize(16, 0);
        self.numbers(2, &[kind, machine.into()]);
        self.numbers(4, &[1]);
        self.numbers(word, &[0, header_len, table_offset]);
        self.numbers(4, &[0]);
        self.numbers(2, &[header_len, program_len, 1, section_len, count, count.saturating_sub(1)]);
        self.numbers(4, &[LOAD]);
        // The flags come second in a 64-bit program header, and last but one in a 32-bit one.
        self.numbers(word - 4, &[READ_AND_EXECUTE]);
        self.numbers(word, &[offset, address, address, len, len]);
        self.numbers(8 - word, &[READ_AND_EXECUTE]);
        self.numbers(word, &[1]);
    }
}

/// A core file with nothing but `code` at `address`.
#[cfg(feature = "annotate")]
pub fn around(code: &[u8], address: u64, processor: Processor) -> Vec<u8> {
    const CORE: u64 = 4;
    let mut file = ElfWriter::new(processor);
    let [header_len, program_len, _] = file.header_lens();
    file.start(CORE, [header_len + program_len, address, code.len() as u64], (0, 0));
    file.bytes.extend(code);
    file.bytes
}
