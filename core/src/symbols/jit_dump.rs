//! jitdump, the file in which a JIT compiler logs each function that it makes: when and where, with
//! its name, its code and its lines.
//!
//! ```text
//! file   = magic:u32 version:u32 size:u32 machine:u32 reserved:u32 pid:u32 time:u64 flags:u64  record*
//! record = kind:u32 size:u32 time:u64 contents
//! load   = pid:u32 tid:u32 vma:u64 start:u64 size:u64 index:u64 name:string code
//! move   = pid:u32 tid:u32 vma:u64 old:u64 start:u64 size:u64 index:u64
//! lines  = start:u64 count:u64 (address:u64 line:u32 column:u32 file:string)*      before its load
//! ```

use crate::bytes::Bytes;
use crate::collections::{CompactSort, HashMap, Vec};
use crate::{Arch, Endian, Error, Heap, Result, Source};

const WHAT: &str = "the jitdump";
const HEADER_SIZE: usize = 40;
const MAGIC: u32 = 0x4a69_5444;
/// What V8 and Dart put in the reserved field.
const V8_MARK: u32 = 0xdead_beef;
const HAS_OWN_CLOCK: u64 = 1;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const PREFIX_SIZE: usize = 16;
const LOAD_SIZE: usize = 56;
const MOVE_SIZE: usize = 64;
/// Larger than any real function's record.
const RECORD_LIMIT: u64 = 16 << 20;
/// How many loads a search looks back over.
const SEARCH_LIMIT: usize = 4096;

/// The start of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DumpHeader {
    bytes: [u8; HEADER_SIZE],
    endian: Endian,
}

impl DumpHeader {
    pub fn read(source: &dyn Source) -> Result<Self> {
        let mut bytes = [0; HEADER_SIZE];
        source.read_exact(0, &mut bytes, WHAT)?;
        let headers = [Endian::Little, Endian::Big].map(|endian| DumpHeader { bytes, endian });
        let found = headers.into_iter().find(|header| header.field(0) == MAGIC);
        found.ok_or(Error::NotThisFormat("a jitdump"))
    }

    fn field(&self, index: usize) -> u32 {
        self.endian.load(&self.bytes[4 * index..][..4]) as u32
    }

    /// Where the first record starts.
    fn size(&self) -> u64 {
        self.field(2).clamp(HEADER_SIZE as u32, 1 << 16).into()
    }

    /// Appends it as the start of an excerpt.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&self.bytes)?;
        out.resize(out.len() + self.size() as usize - HEADER_SIZE, 0)
    }

    /// The ELF number of the processor, its byte order and its word size.
    pub fn processor(&self) -> (u16, Endian, u8) {
        let machine = self.field(3) as u16;
        // The number does not tell the two sizes of MIPS apart, and the smaller is the usual one.
        let usual = if machine == object::elf::EM_MIPS.0 { 4 } else { 8 };
        let arch = Arch::from_elf(object::elf::Machine(machine), usual, self.endian);
        (machine, self.endian, if arch.info().word_size == 4 { 4 } else { 8 })
    }

    /// Whether its times are a processor's cycles, which no recording's can be compared with.
    pub fn has_own_clock(&self) -> bool {
        self.endian.load(&self.bytes[32..]) & HAS_OWN_CLOCK != 0
    }

    /// The whole record at `offset`.
    pub fn record(&self, heap: &Heap, source: &dyn Source, offset: u64) -> Result<Vec<u8>> {
        let mut size = [0; 4];
        source.read_exact(offset + 4, &mut size, WHAT)?;
        match self.endian.load(&size) {
            size @ ..=RECORD_LIMIT => source.read_vec(heap, offset, size, WHAT),
            _ => Err(Error::OverLimit("the size of a generated function")),
        }
    }

    /// The name and the code in the record of `load`.
    pub fn function<'a>(&self, load: &Load, record: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let mut bytes = Bytes::new(record.get(LOAD_SIZE - 8..)?, self.endian);
        // The file may have been written anew since it was listed.
        bytes.u64().filter(|&index| index == load.index)?;
        Some((bytes.c_string()?, bytes.take(load.size).unwrap_or_default()))
    }

    /// The file and the line of the code that is `offset` bytes into the function `name`.
    pub fn line<'a>(
        &self,
        record: &'a [u8],
        name: &'a [u8],
        offset: u64,
    ) -> Option<(&'a [u8], u32)> {
        let find = |only_file| {
            let mut found = None;
            self.read_lines(record, only_file, &mut |from, file, line| {
                if from <= offset && found.is_none_or(|(best, _)| best <= from) {
                    found = Some((from, (file, line)));
                }
            })?;
            Some(found.map(|(_, place)| place))
        };
        find(None).or_else(|| find(Some(file_in_name(name)?)))?
    }

    /// Visits each entry of a record of lines, or none if the record cannot be understood.
    pub fn visit_lines<'a>(
        &self,
        record: &'a [u8],
        name: &'a [u8],
        visit: &mut dyn FnMut(u64, &'a [u8], u32),
    ) -> Option<()> {
        let fits = |&only_file: &_| self.read_lines(record, only_file, &mut |_, _, _| {}).is_some();
        self.read_lines(record, [None, file_in_name(name)].into_iter().find(fits)?, visit)
    }

    /// `None` if the record cannot be understood, with `only_file` as that of every entry.
    fn read_lines<'a>(
        &self,
        record: &'a [u8],
        only_file: Option<&'a [u8]>,
        visit: &mut dyn FnMut(u64, &'a [u8], u32),
    ) -> Option<()> {
        let mut bytes = Bytes::new(record.get(PREFIX_SIZE..)?, self.endian);
        let (start, count, is_v8) = (bytes.u64()?, bytes.u64()?, self.field(4) == V8_MARK);
        // V8 adds the size of the ELF header that `perf inject` once put before the code.
        let shift = match (is_v8, self.processor().2) {
            (false, _) => 0,
            (true, 4) => 0x34,
            (true, _) => 0x40,
        };
        let mut file = &b""[..];
        for _ in 0..count {
            let (address, line, _column) = (bytes.u64()?, bytes.u32()?, bytes.u32()?);
            file = match only_file {
                Some(only) => bytes.take(only.len() + 1).and(only_file.filter(|_| is_v8))?,
                // This one byte stands for the file of the entry before.
                None => Some(bytes.c_string()?).filter(|name| *name != b"\xff").unwrap_or(file),
            };
            visit(address.wrapping_sub(start).wrapping_sub(shift), file, line);
        }
        let is_padding = bytes.rest().len() < 8 && bytes.rest().iter().all(|&byte| byte == 0);
        (is_padding || !is_v8).then_some(())
    }
}

/// Node 20 often writes freed memory in place of the file, at the file's length. The end of the
/// function's name, ` FILE:LINE:COLUMN`, tells the file too.
fn file_in_name(name: &[u8]) -> Option<&[u8]> {
    name.rsplitn(3, |&byte| byte == b':').nth(2)?.splitn(2, |&byte| byte == b' ').nth(1)
}

/// One function at one address, from one moment on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub start: u64,
    pub size: u64,
    pub time: u64,
    /// The function's number, which a move keeps.
    pub index: u64,
    /// The offsets of its lines, its load and its move. 0 for a record that it lacks.
    pub records: [u64; 3],
    /// Whether those are offsets in the excerpt that the recording carries.
    pub is_stored: bool,
    /// Whether samples may have passed before it was known, so that they were not told apart.
    pub is_late: bool,
    /// The highest end among this load and those before it in order.
    reach: u64,
}

impl Load {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }
}

/// How far one file has been read. A dump grows while its process runs.
#[derive(Debug)]
pub(super) struct DumpCursor {
    offset: u64,
    /// The function that the last lines were for, and their offset.
    lines: (u64, u64),
    /// The offsets of each function's lines and load, for its moves.
    functions: HashMap<u64, [u64; 2]>,
}

impl DumpCursor {
    pub fn new(heap: &Heap) -> Self {
        DumpCursor { offset: 0, lines: (0, 0), functions: HashMap::new(heap) }
    }

    /// Visits the loads and moves among the whole records that are new.
    pub fn read(
        &mut self,
        header: &DumpHeader,
        source: &dyn Source,
        visit: &mut dyn FnMut(Load) -> Result<()>,
    ) -> Result<()> {
        self.offset = self.offset.max(header.size());
        loop {
            let (at, mut start) = (self.offset, [0; MOVE_SIZE]);
            source.read_at(at, &mut start)?;
            let number = |at: usize, len: usize| header.endian.load(&start[at..][..len]);
            let (kind, len) = (number(0, 4) as u32, number(4, 4));
            if len < PREFIX_SIZE as u64 || at.saturating_add(len) > source.size() {
                return Ok(());
            }
            let load = |fields: usize, records| Load {
                start: number(fields, 8),
                size: number(fields + 8, 8),
                time: number(8, 8),
                index: number(fields + 16, 8),
                records,
                is_stored: false,
                is_late: false,
                reach: 0,
            };
            match kind {
                LINES => self.lines = (number(PREFIX_SIZE, 8), at),
                LOAD if len > LOAD_SIZE as u64 => {
                    let (start, lines) = core::mem::take(&mut self.lines);
                    let lines = if start == number(32, 8) { lines } else { 0 };
                    let load = load(32, [lines, at, 0]);
                    self.functions.insert(load.index, [lines, at])?;
                    visit(load)?;
                }
                MOVE if len >= MOVE_SIZE as u64 => {
                    if let Some(&[lines, first]) = self.functions.get(&number(56, 8)) {
                        visit(load(40, [lines, first, at]))?;
                    }
                }
                _ => {}
            }
            self.offset += len;
        }
    }
}

/// Puts loads in order of address for [`overlapping`], and joins those that were read twice.
pub(super) fn sort(loads: &mut Vec<Load>) {
    loads.sort_compactly_by_key(|load| (load.start, load.time, load.index));
    loads.dedup_by(|other, load| {
        let is_same = (other.start, other.time, other.index) == (load.start, load.time, load.index);
        if is_same {
            let is_late = load.is_late && other.is_late;
            *load = Load { is_late, ..if other.is_stored { *other } else { *load } };
        }
        is_same
    });
    let mut reach = 0;
    for load in loads.iter_mut() {
        reach = load.end().max(reach);
        load.reach = reach;
    }
}

/// The loads that have an address in `start..end`. `None` if too many lie there to look at them all.
pub(super) fn overlapping(
    loads: &[Load],
    (start, end): (u64, u64),
) -> Option<impl Iterator<Item = &Load> + Clone> {
    let loads = &loads[..loads.partition_point(|load| load.start < end)];
    let loads = &loads[loads.partition_point(|load| load.reach <= start)..];
    (loads.len() <= SEARCH_LIMIT).then(|| loads.iter().filter(move |load| load.end() > start))
}
