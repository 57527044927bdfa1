//! A shared library that holds one generated function, with its name, its lines and a build ID.
//!
//! ```text
//! headers | .text | .note.gnu.build-id | .symtab | .debug_abbrev .debug_info .debug_line | .strtab | section headers
//! ```

use perfcore_core::BuildId;

use crate::elf_image::{ElfWriter, Processor};

/// Where the code starts, in the file and as an address.
pub const CODE_OFFSET: u64 = 0x80;

/// From an offset in the function on: the file and the line.
pub type Line = (u64, Vec<u8>, u32);

/// All that is known of a generated function.
#[derive(Hash)]
pub struct Function {
    pub processor: Processor,
    pub name: Vec<u8>,
    pub code: Vec<u8>,
    /// In order of their offsets.
    pub lines: Vec<Line>,
}

/// The name, the type, the flags, the link, the size of an entry, and the bytes.
type Section<'a> = (&'a str, u64, u64, u64, u64, &'a [u8]);

pub fn around(function: &Function, build_id: BuildId) -> Vec<u8> {
    const SHARED_OBJECT: u64 = 3;
    const PROGRAM_BITS: u64 = 1;
    const SYMBOLS: u64 = 2;
    const STRINGS: u64 = 3;
    const NOTES: u64 = 7;
    const LOADED_CODE: u64 = 2 | 4;
    const NAMES: &str =
        "\0.text\0.note.gnu.build-id\0.symtab\0.debug_abbrev\0.debug_info\0.debug_line\0.strtab\0";
    let new = || ElfWriter::new(function.processor);
    let (mut note, mut file, mut body, mut table) = (new(), new(), new(), new());
    let (word, len) = (file.word_size(), function.code.len() as u64);
    note.numbers(4, &[4, build_id.as_bytes().len() as u64, 3]);
    note.bytes.extend([b"GNU\0", build_id.as_bytes()].concat());
    let symbols = symbol_table(new(), NAMES.len() as u64, len);
    let strings = [NAMES.as_bytes(), &function.name, b"\0"].concat();
    let [abbreviations, unit] = unit(new(), function);
    let sections: [Section<'_>; 7] = [
        (".text", PROGRAM_BITS, LOADED_CODE, 0, 0, &function.code),
        (".note.gnu.build-id", NOTES, 0, 0, 0, &note.bytes),
        (".symtab", SYMBOLS, 0, 7, symbols.len() as u64 / 2, &symbols),
        (".debug_abbrev", PROGRAM_BITS, 0, 0, 0, &abbreviations),
        (".debug_info", PROGRAM_BITS, 0, 0, 0, &unit),
        (".debug_line", PROGRAM_BITS, 0, 0, 0, &line_program(new(), function)),
        (".strtab", STRINGS, 0, 0, 0, &strings),
    ];
    table.bytes.resize(file.header_lens()[2] as usize, 0);
    for (name, kind, flags, link, entry_len, bytes) in sections {
        let offset = CODE_OFFSET + body.bytes.len() as u64;
        table.numbers(4, &[NAMES.find(name).unwrap_or(0) as u64, kind]);
        table.numbers(
            word,
            &[flags, if flags == 0 { 0 } else { offset }, offset, bytes.len() as u64],
        );
        // For the symbols, the second is the index of the first that is global.
        table.numbers(4, &[link, (kind == SYMBOLS).into()]);
        table.numbers(word, &[4, entry_len]);
        body.bytes.extend(bytes);
        body.bytes.resize(body.bytes.len().next_multiple_of(8), 0);
    }
    let headers = (CODE_OFFSET + body.bytes.len() as u64, sections.len() as u64 + 1);
    file.start(SHARED_OBJECT, [CODE_OFFSET, CODE_OFFSET, len], headers);
    file.bytes.resize(CODE_OFFSET as usize, 0);
    [file.bytes, body.bytes, table.bytes].concat()
}

/// The null symbol, and the function.
fn symbol_table(mut out: ElfWriter, name: u64, len: u64) -> Vec<u8> {
    const GLOBAL_FUNCTION: u8 = 0x12;
    let is_wide = out.word_size() == 8;
    out.bytes.resize(if is_wide { 24 } else { 16 }, 0);
    out.numbers(4, &[name]);
    // The address and the size come before the type in a 32-bit file, and after it in a 64-bit one.
    out.numbers(if is_wide { 0 } else { 4 }, &[CODE_OFFSET, len]);
    out.bytes.extend([GLOBAL_FUNCTION, 0]);
    out.numbers(2, &[1]);
    out.numbers(if is_wide { 8 } else { 0 }, &[CODE_OFFSET, len]);
    out.bytes
}

/// A DWARF 4 table: its length and its version, and then `rest`.
fn with_length(mut out: ElfWriter, rest: &[u8]) -> Vec<u8> {
    out.numbers(4, &[rest.len() as u64 + 2]);
    out.numbers(2, &[4]);
    out.bytes.extend(rest);
    out.bytes
}

/// The abbreviations and the entries of a compilation unit with one function.
fn unit(out: ElfWriter, function: &Function) -> [Vec<u8>; 2] {
    // A name as a string, a first address, and a length of 4 bytes.
    const RANGE: [u8; 6] = [0x03, 0x08, 0x11, 0x01, 0x12, 0x06];
    const COMPILE_UNIT: [u8; 3] = [1, 0x11, 1];
    const LINE_TABLE: [u8; 2] = [0x10, 0x17];
    const SUBPROGRAM: [u8; 3] = [2, 0x2e, 0];
    let abbreviations =
        [&COMPILE_UNIT[..], &LINE_TABLE, &RANGE, &[0; 2], &SUBPROGRAM, &RANGE, &[0; 3]];
    let mut rest = ElfWriter::new(out.processor);
    rest.bytes.extend([0, 0, 0, 0, out.processor.2]);
    let file = function.lines.first().map_or(&function.name, |line| &line.1);
    for (start, name) in [(&[1, 0, 0, 0, 0][..], file), (&[2], &function.name)] {
        rest.bytes.extend([start, name, b"\0"].concat());
        rest.numbers(out.word_size(), &[CODE_OFFSET]);
        rest.numbers(4, &[function.code.len() as u64]);
    }
    rest.bytes.push(0);
    [abbreviations.concat(), with_length(out, &rest.bytes)]
}

fn line_program(out: ElfWriter, function: &Function) -> Vec<u8> {
    const COPY: u8 = 1;
    const ADVANCE_ADDRESS: u8 = 2;
    const ADVANCE_LINE: u8 = 3;
    const SET_FILE: u8 = 4;
    // Instructions of one byte, the usual ranges of the special opcodes, nine others, and no folders.
    let mut header = vec![1, 1, 1, -5i8 as u8, 14, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0];
    let mut program = ElfWriter::new(out.processor);
    program.bytes.extend([0, 1 + out.processor.2, 2]);
    program.numbers(out.word_size(), &[CODE_OFFSET]);
    let step = |opcode: u8, mut operand: i64| {
        // Signed LEB128. For a number that is not negative, it reads the same as unsigned.
        let mut bytes = vec![opcode];
        while !(-64..64).contains(&operand) {
            bytes.push(operand as u8 | 0x80);
            operand >>= 7;
        }
        bytes.push(operand as u8 & 0x7f);
        bytes
    };
    let (mut address, mut last_line, mut files, mut last_file) = (0, 1, 0, None);
    for (offset, file, line) in &function.lines {
        if last_file.replace(file) != Some(file) {
            // An empty name would end the list.
            header.extend([if file.is_empty() { b"?" } else { &file[..] }, &[0; 4]].concat());
            files += 1;
            program.bytes.extend(step(SET_FILE, files));
        }
        program.bytes.extend(step(
            ADVANCE_ADDRESS,
            (offset - std::mem::replace(&mut address, *offset)) as i64,
        ));
        program.bytes.extend(step(
            ADVANCE_LINE,
            i64::from(*line) - std::mem::replace(&mut last_line, (*line).into()),
        ));
        program.bytes.push(COPY);
    }
    program.bytes.extend(step(ADVANCE_ADDRESS, (function.code.len() as u64 - address) as i64));
    header.push(0);
    let mut rest = ElfWriter::new(out.processor);
    rest.numbers(4, &[header.len() as u64]);
    // The last three bytes end the sequence.
    with_length(out, &[&rest.bytes[..], &header, &program.bytes, &[0, 1, 1]].concat())
}
