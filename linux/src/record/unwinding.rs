//! Replaces the copies of stacks with the callchains that they unwind to.

use perfcore_core::format::{Attr, AttrFlags, Context, Sample, SampleType, Words};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::symbols::Locator;
use perfcore_core::unwind::{Registers, Tally, Unwinder};
use perfcore_core::{AddressRole, Arch, Endian, Heap, Result, RuntimeAddress};

/// What an event's attribute would be if the kernel had made the whole callchain.
pub(super) fn as_stored(mut attr: Attr) -> Attr {
    attr.sample_type.set(SampleType::REGS_USER | SampleType::STACK_USER, false);
    attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, false);
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
    attr
}

pub(super) struct Unwinding {
    unwinder: Unwinder,
    kernel: Arch,
    callchain: Vec<[u8; 8]>,
}

impl Unwinding {
    pub fn new(heap: &Heap, kernel: Arch) -> Self {
        Unwinding { unwinder: Unwinder::new(heap), kernel, callchain: Vec::new() }
    }

    pub fn tally(&self) -> Tally {
        self.unwinder.tally()
    }

    /// The kernel's part of the sample's callchain, and then the process's.
    pub fn callchain(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        thread: ThreadId,
        attr: &Attr,
        sample: &Sample<'_>,
    ) -> Result<Words<'_>> {
        let Unwinding { unwinder, kernel, callchain } = self;
        callchain.clear();
        callchain.extend(sample.callchain.iter().map(u64::to_ne_bytes));
        let registers = sample.user_registers.and_then(|dump| {
            Registers::from_perf(*kernel, dump.abi, attr.sample_regs_user, dump.values.iter())
        });
        if let Some(registers) = registers {
            let add = &mut |RuntimeAddress(address), role| {
                // Readers take the address after a marker for a program counter.
                if role == AddressRole::ProgramCounter {
                    callchain.push(Context::USER.to_ne_bytes());
                }
                callchain.push(u64::to_ne_bytes(address));
                Ok(())
            };
            let modules = machine.modules();
            let locate = &mut |address| machine.file_offset(thread, address);
            match sample.user_stack.bytes {
                // The thread is exiting, or the copy was dropped to catch up.
                [] => add(registers.pc(), AddressRole::ProgramCounter)?,
                stack => _ = unwinder.unwind(locator, modules, locate, &registers, stack, add)?,
            }
        }
        Ok(Words::new(callchain.as_flattened(), Endian::NATIVE))
    }
}
