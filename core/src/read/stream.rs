//! One series of records, with those inside compressed blocks and split records brought out.

use super::framer::{Framer, Piece};
use crate::bytes::Endian;
use crate::collections::{Box, Vec};
use crate::decompress::ZstdStream;
use crate::format::{Record, RecordKind};
use crate::{Error, FaultKind, Heap, Result};

/// Compressed blocks may grow to `EXPANSION_ALLOWANCE` bytes, and beyond that by `MAX_EXPANSION`
/// times. Samples with stack copies shrink most, by a few hundred times.
const MAX_EXPANSION: u64 = 2048;
const EXPANSION_ALLOWANCE: u64 = 16 << 20;

#[derive(Debug)]
pub(super) struct Stream {
    framer: Framer,
    containers: Containers,
    fed: u64,
}

impl Stream {
    pub fn new(heap: &Heap, endian: Endian, offset: u64) -> Self {
        let containers = Containers { inflater: None, split_pieces: Vec::new(heap) };
        Stream { framer: Framer::new(heap, endian, offset), containers, fed: 0 }
    }

    /// Passes on each record, and after a container those in it, which get the container's offset.
    /// `emit` answers as in [`Framer::feed`].
    #[inline]
    pub fn feed(
        &mut self,
        input: &[u8],
        mut emit: impl FnMut(Piece<'_>, u64) -> Result<usize>,
    ) -> Result<()> {
        self.fed += input.len() as u64;
        self.framer.feed(
            input,
            #[inline(always)]
            |piece, offset| {
                let covered = emit(piece, offset)?;
                if let Piece::Record(record) = piece
                    && !record.kind.is_kernel()
                {
                    self.containers.open(record, &mut |inner| emit(inner, offset))?;
                }
                Ok(covered)
            },
        )
    }

    /// See [`Framer::end`].
    pub fn end(&mut self, is_whole: bool) {
        self.framer.end(is_whole);
    }

    /// The bytes that were given.
    pub fn fed(&self) -> u64 {
        self.fed
    }

    /// The end of the last whole record.
    pub fn offset(&self) -> u64 {
        self.framer.offset()
    }

    /// What is left over if the input ends here.
    pub fn leftovers(&self) -> impl Iterator<Item = (FaultKind, u64)> + use<> {
        let inflater =
            self.containers.inflater.as_ref().filter(|inflater| inflater.error.is_none());
        let inner = inflater.and_then(|inflater| inflater.framer.leftover());
        let unfinished = inflater.and_then(|inflater| inflater.zstd.finish().err());
        let block = unfinished.map(|error| (FaultKind::CompressedBlock(error), 1));
        let pieces = self.containers.split_pieces.len() as u64;
        let split = (pieces != 0).then_some((FaultKind::Truncated, pieces));
        [self.framer.leftover(), inner, block, split].into_iter().flatten()
    }
}

type Emit<'a> = &'a mut dyn FnMut(Piece<'_>) -> Result<usize>;

#[derive(Debug)]
struct Containers {
    inflater: Option<Box<CompressedRecords>>,
    split_pieces: Vec<u8>,
}

impl Containers {
    fn open(&mut self, record: Record<'_>, emit: Emit<'_>) -> Result<()> {
        match record.kind {
            RecordKind::COMPRESSED | RecordKind::COMPRESSED2 => {
                let heap = self.split_pieces.heap();
                let inflater = match &mut self.inflater {
                    Some(inflater) => inflater,
                    none => {
                        none.insert(Box::new(heap, CompressedRecords::new(heap, record.endian))?)
                    }
                };
                // simpleperf splits a large record first, and then compresses the pieces.
                inflater.feed(record, &mut |piece| {
                    let covered = emit(piece)?;
                    if let Piece::Record(record) = piece
                        && !record.kind.is_kernel()
                    {
                        open_inner(&mut self.split_pieces, record, emit)?;
                    }
                    Ok(covered)
                })?;
                inflater.error.map_or(Ok(()), |error| {
                    emit(Piece::Fault(FaultKind::CompressedBlock(error), 1)).map(drop)
                })
            }
            _ => open_inner(&mut self.split_pieces, record, emit),
        }
    }
}

/// Joins the pieces of a split record. No recorder nests containers any deeper, so one that is met
/// here is damage.
fn open_inner(pieces: &mut Vec<u8>, record: Record<'_>, emit: Emit<'_>) -> Result<()> {
    use RecordKind as K;
    let joined;
    let whole = match record.kind {
        K::SIMPLEPERF_SPLIT => return pieces.extend_from_slice(record.body),
        K::SIMPLEPERF_SPLIT_END => {
            joined = pieces.take();
            Record::parse(&joined, record.endian).filter(|whole| {
                whole.size() == joined.len()
                    && !matches!(whole.kind, K::COMPRESSED | K::COMPRESSED2 | K::SIMPLEPERF_SPLIT)
            })
        }
        K::COMPRESSED | K::COMPRESSED2 => None,
        _ => return Ok(()),
    };
    emit(whole.map_or(Piece::Fault(FaultKind::ShortRecord, 1), Piece::Record)).map(drop)
}

/// All the blocks of a stream are one zstd frame, and records straddle them.
#[derive(Debug)]
struct CompressedRecords {
    zstd: ZstdStream,
    framer: Framer,
    allowance: u64,
    /// Later blocks refer to earlier ones, so none can be read after a broken one.
    error: Option<Error>,
}

impl CompressedRecords {
    fn new(heap: &Heap, endian: Endian) -> Self {
        let zstd = ZstdStream::new(heap);
        let framer = Framer::new(heap, endian, 0);
        CompressedRecords { zstd, framer, allowance: EXPANSION_ALLOWANCE, error: None }
    }

    fn feed(&mut self, block: Record<'_>, emit: Emit<'_>) -> Result<()> {
        let mut bytes = block.bytes();
        let compressed = match block.kind {
            RecordKind::COMPRESSED2 => bytes.u64().and_then(|len| bytes.take(len)),
            _ => Some(block.body),
        };
        let (Some(compressed), None) = (compressed, self.error) else {
            self.error.get_or_insert(Error::Corrupt("a block's length"));
            return Ok(());
        };
        self.allowance = self.allowance.saturating_add(compressed.len() as u64 * MAX_EXPANSION);
        let mut passed_on = Ok(());
        let inflated = self.zstd.feed(compressed, &mut |plain| {
            let left = self.allowance.checked_sub(plain.len() as u64);
            self.allowance = left.ok_or(Error::OverLimit("the decompressed size"))?;
            passed_on = self.framer.feed(plain, |piece, _| emit(piece));
            passed_on
        });
        passed_on?;
        match inflated {
            Err(Error::OutOfMemory | Error::NotBuilt(_)) => inflated,
            _ => {
                self.error = inflated.err();
                Ok(())
            }
        }
    }
}
