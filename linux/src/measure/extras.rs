//! What samples may hold besides their place, their time and their callers.

use perfcore_core::format::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType as S};

/// Further fields for each sample. By default there are none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// Those that need no other setting, such as the data's address.
    pub fields: S,
    /// A mask of the registers at the interrupt.
    pub interrupt_registers: u64,
    /// A mask of the registers of the process.
    pub user_registers: u64,
    /// Which of the last branches are kept.
    pub branches: BranchSampleType,
    /// Whether mappings that hold no code are recorded too.
    pub data_mappings: bool,
    /// Whether each thread's counts are recorded when it ends.
    pub thread_counts: bool,
}

impl Extras {
    pub(super) fn add_to(&self, attr: &mut Attr) {
        attr.sample_type |= self.fields;
        attr.sample_regs_intr = self.interrupt_registers;
        attr.sample_type.set(S::REGS_INTR, attr.sample_regs_intr != 0);
        attr.sample_regs_user |= self.user_registers;
        attr.sample_type.set(S::REGS_USER, attr.sample_regs_user != 0);
        // The kernel refuses to keep branches for its own events, which may be recorded beside others.
        if !matches!(attr.kind, Attr::KIND_SOFTWARE | Attr::KIND_TRACEPOINT | Attr::KIND_BREAKPOINT)
        {
            attr.branch_sample_type = self.branches;
            attr.sample_type.set(S::BRANCH_STACK, self.branches.0 != 0);
        }
        if self.thread_counts {
            attr.flags |= AttrFlags::INHERIT_STAT;
            attr.read_format |= ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        }
    }
}
