//! Replaces the copies of stacks, and link registers, with the callchains that they unwind to.

use perfcore_core::format::{Attr, AttrFlags, Context, CpuMode, Sample, SampleType, Words};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::module::ModuleId;
use perfcore_core::symbols::Locator;
use perfcore_core::unwind::{Tally, Unwinder, UserState};
use perfcore_core::{AddressRole, Arch, Endian, Heap, Result, RuntimeAddress};

/// What an event's attribute would be if the kernel had made the whole callchain.
pub(super) fn as_stored(mut attr: Attr) -> Attr {
    if attr.sample_type.has(SampleType::STACK_USER) {
        attr.sample_max_stack = Attr::UNWOUND;
    }
    attr.sample_type.set(SampleType::REGS_USER | SampleType::STACK_USER, false);
    attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, false);
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
    attr
}

pub(super) struct Unwinding {
    unwinder: Unwinder,
    kernel: Arch,
    own_pid: u32,
    callchain: Vec<[u8; 8]>,
}

impl Unwinding {
    pub fn new(heap: &Heap, kernel: Arch) -> Self {
        Unwinding {
            unwinder: Unwinder::new(heap),
            kernel,
            own_pid: std::process::id(),
            callchain: Vec::new(),
        }
    }

    pub fn tally(&self) -> Tally {
        self.unwinder.tally()
    }

    /// Frees the tables of modules that no longer exist.
    pub fn forget_modules(&mut self, is_vacant: &dyn Fn(ModuleId) -> bool) {
        self.unwinder.forget_modules(is_vacant);
        self.unwinder.renew_search_limit();
    }

    /// The kernel's part of the sample's callchain, and then the process's.
    pub fn callchain(
        &mut self,
        locator: &mut dyn Locator,
        machine: &Machine,
        thread: ThreadId,
        attr: &Attr,
        (sample, mode): (&Sample<'_>, CpuMode),
    ) -> Result<Words<'_>> {
        let Unwinding { unwinder, kernel, own_pid, callchain } = self;
        let own = sample.user_callchain(mode);
        let kernel_part = sample.callchain.iter().take_while(|&word| word != Context::USER);
        callchain.clear();
        callchain.extend(kernel_part.map(u64::to_ne_bytes));
        let add = &mut |RuntimeAddress(address), role| {
            // Readers take the address after a marker for a program counter.
            if role == AddressRole::ProgramCounter {
                callchain.push(Context::USER.to_ne_bytes());
            }
            callchain.push(u64::to_ne_bytes(address));
            Ok(())
        };
        let state = UserState { arch: *kernel, attr, sample, thread, callchain: own };
        let wants_copy = attr.sample_type.has(SampleType::STACK_USER);
        // Unwinding the recorder's own stacks would make more of them, until a slow device does
        // nothing else.
        let is_recorder = wants_copy && sample.origin.pid == *own_pid;
        if is_recorder || !unwinder.unwind_sample(locator, machine, &state, add)? {
            // If the thread is exiting, or its copy was dropped to catch up, no caller is checked.
            let mut role = AddressRole::ProgramCounter;
            for address in own.iter().take(if wants_copy { 1 } else { usize::MAX }) {
                add(
                    RuntimeAddress(address),
                    std::mem::replace(&mut role, AddressRole::ReturnAddress),
                )?;
            }
        } else if !wants_copy && sample.callchain.frame_count() == attr.frame_limit().into() {
            // By that length, readers know that the kernel cut it.
            callchain.pop();
        }
        Ok(Words::new(callchain.as_flattened(), Endian::NATIVE))
    }
}
