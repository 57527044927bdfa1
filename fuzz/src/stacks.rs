//! Stacks that outran their copies, and are continued from a whole one.

use perfcore_core::elf::Elf;
use perfcore_core::format::{Feature, RecordKind, SampleType};
use perfcore_core::unwind::FRAME_LIMIT;
use perfcore_core::write::Builder;
use perfcore_core::{Arch, Endian, Heap, Query, Result, Session};

use crate::{OneFile, budget, within};

const BASE: u64 = 0x10_0000;
const SP: u64 = 0x7000_0000;

/// A program whose section `.stack` holds a program counter and a stack, as `seeds/chain.S` makes it.
pub fn cut_stacks(input: &[u8]) {
    _ = stacks(input);
}

/// The addresses in each sample's stack. The first sample has all of it, and the others ever more.
pub fn stacks(input: &[u8]) -> Result<Vec<Vec<u64>>> {
    let Some(recording) = recording(input)? else { return Ok(Vec::new()) };
    within(budget(input), |heap| {
        let mut stacks = Vec::new();
        let mut session = Session::with_locator(heap, Some(OneFile(input)))?;
        session.samples(&&recording[..], Query::default(), &mut |sample| {
            let frames = sample.stack().filter(|frame| !frame.is_inlined);
            stacks.push(Vec::from_iter(frames.map(|frame| frame.address)));
            assert!(stacks[stacks.len() - 1].len() <= FRAME_LIMIT);
            Ok(())
        })?;
        Ok(stacks)
    })
}

fn recording(input: &[u8]) -> Result<Option<Vec<u8>>> {
    let heap = Heap::with_limit(1 << 20)?;
    let binary = Elf::parse(&heap, &input)?;
    let (Some(text), Some(stack)) = (binary.section(".text"), binary.section(".stack")) else {
        return Ok(None);
    };
    let stored = binary.section_bytes(stack)?;
    let words = stored.as_chunks().0.iter().take(40).map(|&word| u64::from_le_bytes(word));
    // The addresses are those of link time, and the mapping starts with the file.
    let shift = BASE.wrapping_add(text.offset.0).wrapping_sub(text.address.0);
    let words = Vec::from_iter(words.map(|word| word.wrapping_add(shift)));
    let Some((&pc, stack)) = words.split_first() else { return Ok(None) };
    let (arch, sp_bit): (&[u8], _) = match binary.header().arch {
        Arch::Arm64 => (b"aarch64", 31),
        _ => (b"x86_64", 7),
    };
    let mut attr = Builder::usual_attr(SampleType::REGS_USER | SampleType::STACK_USER);
    // The program counter is the register after the stack pointer.
    attr.sample_regs_user = 0b11 << sp_bit;
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.metadata.set_text(Feature::ARCH, arch)?;
    builder.add_event(b"event", attr).map(BASE, BASE, b"/program");
    for len in [stack.len()].into_iter().chain((1..stack.len()).step_by(2)) {
        builder.encode(|out, _, origin| {
            out.record(RecordKind::SAMPLE, 2, &mut |out| {
                let (id, time, size) = (Builder::id_of(0), origin.time.unwrap(), 8 * len as u64);
                out.words([id, pc, 1 << 32 | 1, time, 0, 1, 2, SP, pc, size])?;
                out.words(stack[..len].iter().copied().chain([size]))
            })
        });
    }
    Ok(Some(builder.file()?.to_vec()))
}
