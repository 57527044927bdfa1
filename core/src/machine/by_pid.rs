//! Finds addresses when only their process is known, as those of branches or of a caller's own stack.

use super::threads::Life;
use super::{Machine, ThreadId};
use crate::module::{Frame, Level};
use crate::{AddressRole, RuntimeAddress};

impl Machine {
    /// Some thread of a process, if one was ever met. Unlike `find_thread`, this adds none.
    pub fn any_thread(&self, pid: u32) -> Option<ThreadId> {
        let other =
            || self.threads().iter().rposition(|it| it.pid == pid && it.life != Life::Vacant);
        let main = self.last_thread(pid).filter(|&thread| self[thread].pid == pid);
        main.or_else(|| other().map(|index| ThreadId(index as u32)))
    }

    /// The place in the kernel that an address stands for.
    pub fn kernel_frame(&self, address: RuntimeAddress, role: AddressRole) -> Frame {
        // All threads share the kernel, so this one is not looked at.
        self.frame(ThreadId(0), Level::Kernel, address, role)
    }

    /// The place that an address stands for, in the process of `thread` or else in the kernel.
    pub fn frame_at_any_level(
        &self,
        thread: Option<ThreadId>,
        address: RuntimeAddress,
        role: AddressRole,
    ) -> Frame {
        let unmapped = Frame { module: self.unmapped(Level::User), offset: address.0, role };
        let user = thread.map_or(unmapped, |it| self.frame(it, Level::User, address, role));
        if user != unmapped {
            return user;
        }
        // Old recorders let the kernel's image start at 0, which must not claim a process's addresses.
        let is_kernels = self
            .mapping(ThreadId(0), Level::Kernel, address)
            .is_some_and(|it| address.0 >> 63 != 0 || it.start >= 1 << 30 && address.0 >> 32 == 0);
        if is_kernels { self.kernel_frame(address, role) } else { unmapped }
    }
}
