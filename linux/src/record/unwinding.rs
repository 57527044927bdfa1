//! Replaces the copies of stacks with the callchains that they unwind to.

use perfcore_core::format::{Attr, AttrFlags, Context, Sample, SampleType, Words};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::unwind::{Registers, Tally, Unwinder};
use perfcore_core::{AddressRole, Arch, Endian, Heap, Result, RuntimeAddress};

use crate::locate::DiskLocator;

/// What an event's attribute would be if the kernel had made the whole callchain.
pub(super) fn as_stored(mut attr: Attr) -> Attr {
    attr.sample_type.set(SampleType::REGS_USER | SampleType::STACK_USER, false);
    attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, false);
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
    attr
}

pub(super) struct Unwinding {
    unwinder: Unwinder,
    locator: DiskLocator,
    kernel: Arch,
    callchain: Vec<[u8; 8]>,
}

impl Unwinding {
    pub fn new(heap: &Heap, kernel: Arch) -> Self {
        let locator = DiskLocator::live();
        Unwinding { unwinder: Unwinder::new(heap), locator, kernel, callchain: Vec::new() }
    }

    pub fn tally(&self) -> Tally {
        self.unwinder.tally()
    }

    /// The kernel's part of the sample's callchain, and then the process's.
    pub fn callchain(
        &mut self,
        machine: &Machine,
        thread: ThreadId,
        attr: &Attr,
        sample: &Sample<'_>,
    ) -> Result<Words<'_>> {
        let callchain = &mut self.callchain;
        callchain.clear();
        callchain.extend(sample.callchain.iter().map(u64::to_ne_bytes));
        let registers = sample.user_registers.and_then(|dump| {
            Registers::from_perf(self.kernel, dump.abi, attr.sample_regs_user, dump.values.iter())
        });
        if let Some(registers) = registers {
            let mut add = |RuntimeAddress(address), role| {
                // Readers take the address after a marker for a program counter.
                if role == AddressRole::ProgramCounter {
                    callchain.push(Context::USER.to_ne_bytes());
                }
                callchain.push(u64::to_ne_bytes(address));
                Ok(())
            };
            let mut locate = |address| machine.file_offset(thread, address);
            match sample.user_stack.bytes {
                // The thread is exiting, or the copy was dropped to catch up.
                [] => add(registers.pc(), AddressRole::ProgramCounter)?,
                stack => {
                    _ = self.unwinder.unwind(
                        &mut self.locator,
                        machine.modules(),
                        &mut locate,
                        &registers,
                        stack,
                        &mut add,
                    )?
                }
            }
        }
        Ok(Words::new(callchain.as_flattened(), Endian::NATIVE))
    }
}
