//! Frames, read from input that may be split anywhere.

use core::hash::Hasher;

use twox_hash::XxHash64;

use super::bits::little_endian;
use super::block::BlockDecoder;
use super::{BLOCK_LIMIT, COMPRESSED_BLOCK, MAGIC, RAW_BLOCK, RUN_BLOCK};
use crate::collections::{Box, Vec};
use crate::decompress::ByteSink;
use crate::{Error, Heap, Result};

/// What level 22 uses, and the most that the `zstd` program accepts by default.
const WINDOW_LIMIT: u64 = 128 << 20;
const SKIPPABLE_MAGIC: u32 = 0x184d_2a50;
const CORRUPT_BLOCK: Error = Error::Corrupt("a zstd block");

/// The first byte of a frame's header, which says what fields follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Descriptor(u8);

impl Descriptor {
    /// The lengths of the window size, the dictionary ID and the content size.
    fn field_lens(self) -> [usize; 3] {
        let single_segment = usize::from(self.0 >> 5 & 1);
        let content = [single_segment, 2, 4, 8][usize::from(self.0 >> 6)];
        [1 - single_segment, [0, 1, 2, 4][usize::from(self.0 & 3)], content]
    }
}

/// The part of the format that comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expect {
    Magic,
    SkippedLength,
    Skipped(usize),
    Descriptor,
    Header(Descriptor),
    BlockHeader,
    Block { kind: u32, size: usize, last: bool },
    Checksum,
    Nothing(Error),
}

impl Expect {
    fn len(self) -> usize {
        match self {
            Expect::Nothing(_) => 0,
            Expect::Descriptor | Expect::Block { kind: RUN_BLOCK, .. } => 1,
            Expect::BlockHeader => 3,
            Expect::Magic | Expect::SkippedLength | Expect::Checksum => 4,
            Expect::Header(descriptor) => descriptor.field_lens().iter().sum(),
            Expect::Block { size, .. } => size,
            Expect::Skipped(left) => left.min(BLOCK_LIMIT),
        }
    }
}

/// Decompresses a series of zstd frames, of which the last need not end.
#[derive(Debug)]
pub struct ZstdStream {
    expect: Expect,
    /// The start of a part whose end has not come.
    partial: Vec<u8>,
    /// The frame's latest output, up to `end`, and room for more.
    history: Vec<u8>,
    end: usize,
    window: usize,
    /// How much more the frame holds, if it said so.
    content_left: Option<u64>,
    checksum: Option<XxHash64>,
    decoder: Option<Box<BlockDecoder>>,
    literals: Vec<u8>,
}

impl ZstdStream {
    /// A stream that expects a frame. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        ZstdStream {
            expect: Expect::Magic,
            partial: Vec::new(heap),
            history: Vec::new(heap),
            end: 0,
            window: 0,
            content_left: None,
            checksum: None,
            decoder: None,
            literals: Vec::new(heap),
        }
    }

    /// Takes more input, and hands `output` all of each block that it completes: at most 128 KiB a
    /// call. After an error, even one from `output`, every later call returns the same error.
    pub fn feed(&mut self, mut input: &[u8], output: &mut ByteSink<'_>) -> Result<()> {
        loop {
            match self.take_window().and_then(|()| self.advance(&mut input, output)) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) => {
                    self.expect = Expect::Nothing(error);
                    return Err(error);
                }
            }
        }
    }

    /// A frame of unknown size takes its window at the start. Under a limit, what can be done
    /// without would later have the room, and the more of it the larger the limit is.
    fn take_window(&mut self) -> Result<()> {
        if self.expect != Expect::BlockHeader || self.content_left.is_some() {
            return Ok(());
        }
        let most = self.most_history() + self.window.min(BLOCK_LIMIT);
        self.history.reserve(most.saturating_sub(self.history.len()))
    }

    /// Waiting for half a window more keeps the cost of moving it in step with the output.
    fn most_history(&self) -> usize {
        self.window + self.window / 2
    }

    /// Fails if the input so far ends inside a header or a block. The frame itself may be open.
    pub fn finish(&self) -> Result<()> {
        match self.expect {
            Expect::Nothing(error) => Err(error),
            Expect::Magic | Expect::BlockHeader if self.partial.is_empty() => Ok(()),
            _ => Err(Error::Truncated("the last zstd block")),
        }
    }

    pub(super) fn is_between_frames(&self) -> bool {
        self.expect == Expect::Magic
    }

    /// Reads one part from the front of `input`. Returns false if the input ran out first.
    pub(super) fn advance(&mut self, input: &mut &[u8], output: &mut ByteSink<'_>) -> Result<bool> {
        let missing = self.expect.len().saturating_sub(self.partial.len());
        let Some(part) = input.split_off(..missing) else {
            return self.partial.extend_from_slice(input).map(|()| false);
        };
        if self.partial.is_empty() {
            self.expect = self.read_part(part, output)?;
        } else {
            let mut whole = self.partial.take();
            whole.extend_from_slice(part)?;
            self.expect = self.read_part(&whole, output)?;
            whole.clear();
            self.partial = whole;
        }
        Ok(true)
    }

    fn read_part(&mut self, part: &[u8], output: &mut ByteSink<'_>) -> Result<Expect> {
        let number = little_endian(part) as u32;
        Ok(match self.expect {
            Expect::Nothing(error) => return Err(error),
            Expect::Magic if number == MAGIC => Expect::Descriptor,
            Expect::Magic if number & !0xf == SKIPPABLE_MAGIC => Expect::SkippedLength,
            Expect::Magic => return Err(Error::NotThisFormat("a zstd frame")),
            Expect::SkippedLength => Expect::Skipped(number as usize),
            Expect::Skipped(left) if left == part.len() => Expect::Magic,
            Expect::Skipped(left) => Expect::Skipped(left - part.len()),
            Expect::Descriptor => Expect::Header(Descriptor(number as u8)),
            Expect::Header(descriptor) => {
                self.start_frame(descriptor, part)?;
                Expect::BlockHeader
            }
            Expect::BlockHeader if number as usize >> 3 > BLOCK_LIMIT => return Err(CORRUPT_BLOCK),
            Expect::BlockHeader => Expect::Block {
                kind: number >> 1 & 3,
                size: number as usize >> 3,
                last: number & 1 != 0,
            },
            Expect::Block { kind, size, last } => {
                output(self.read_block(kind, size, part)?)?;
                match (last, self.content_left, &self.checksum) {
                    (false, ..) => Expect::BlockHeader,
                    (_, Some(1..), _) => return Err(Error::Corrupt("the zstd frame's size")),
                    (.., Some(_)) => Expect::Checksum,
                    (.., None) => Expect::Magic,
                }
            }
            Expect::Checksum => match &self.checksum {
                Some(checksum) if checksum.finish() as u32 == number => Expect::Magic,
                _ => return Err(Error::Corrupt("the zstd checksum")),
            },
        })
    }

    fn start_frame(&mut self, descriptor: Descriptor, header: &[u8]) -> Result<()> {
        let [window_len, dictionary_len, _] = descriptor.field_lens();
        let (window, rest) = header.split_at(window_len);
        let (dictionary, content) = rest.split_at(dictionary_len);
        if descriptor.0 & 0x08 != 0 {
            return Err(Error::Unsupported("an option in the zstd header"));
        }
        if little_endian(dictionary) != 0 {
            return Err(Error::Unsupported("a zstd dictionary"));
        }
        let content_size = little_endian(content) + if content.len() == 2 { 256 } else { 0 };
        let window = match window {
            [code] => u64::from(8 + (code & 7)) << (7 + (code >> 3)),
            _ => content_size,
        };
        if window > WINDOW_LIMIT {
            return Err(Error::OverLimit("the zstd window"));
        }
        (self.window, self.end) = (window as usize, 0);
        self.content_left = (!content.is_empty()).then_some(content_size);
        self.checksum = (descriptor.0 & 0x04 != 0).then(|| XxHash64::with_seed(0));
        self.decoder.iter_mut().for_each(|decoder| decoder.start_frame());
        Ok(())
    }

    fn read_block(&mut self, kind: u32, size: usize, block: &[u8]) -> Result<&[u8]> {
        if self.end > self.most_history() {
            self.history.copy_within(self.end - self.window..self.end, 0);
            self.end = self.window;
        }
        let start = self.end;
        let room = self.window.min(BLOCK_LIMIT);
        self.history.resize(self.history.len().max(start + room), 0)?;
        let history = &mut self.history[..start + room];
        self.end = match kind {
            RAW_BLOCK if size <= room => {
                history[start..][..size].copy_from_slice(block);
                start + size
            }
            RUN_BLOCK if size <= room => {
                history[start..][..size].fill(block[0]);
                start + size
            }
            COMPRESSED_BLOCK => {
                self.literals.resize(self.literals.len().max(room), 0)?;
                let decoder = match &mut self.decoder {
                    Some(decoder) => decoder,
                    none => none.insert(Box::new(self.literals.heap(), BlockDecoder::new())?),
                };
                decoder.decode(block, &mut self.literals, history, start).ok_or(CORRUPT_BLOCK)?
            }
            _ => return Err(CORRUPT_BLOCK),
        };
        let content = &history[start..self.end];
        if let Some(left) = &mut self.content_left {
            *left = left.checked_sub(content.len() as u64).ok_or(CORRUPT_BLOCK)?;
        }
        self.checksum.iter_mut().for_each(|checksum| checksum.write(content));
        Ok(content)
    }
}
