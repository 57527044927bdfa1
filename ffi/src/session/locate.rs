//! Finds addresses among a process's mappings.

use perfcore_core::module::Level;
use perfcore_core::{AddressRole, RuntimeAddress};

use super::items::perfcore_frame;
use super::perfcore_session;
use super::supply::PERFCORE_KERNEL;
use crate::context::checked;
use crate::raw;
use crate::status::perfcore_status;

/// Turns `count` addresses of a process, or of `PERFCORE_KERNEL`, into as many frames.
///
/// The first `exact` addresses are instructions, and the rest are return addresses: give `count`
/// for unrelated addresses, 1 for a sampled stack, and 0 for the result of `backtrace`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_locate(
    session: *mut perfcore_session,
    pid: u32,
    addresses: *const u64,
    count: usize,
    exact: usize,
    frames: *mut perfcore_frame,
) -> perfcore_status {
    checked!(session, {
        let addresses = raw::array(addresses, count, "addresses")?;
        let frames = raw::outputs(frames, count, "frames")?;
        let core = &mut session.state()?.core;
        let machine = core.machine_mut();
        let thread = machine.find_thread(pid, pid)?;
        let level = if pid == PERFCORE_KERNEL { Level::Kernel } else { Level::User };
        for (index, (&address, slot)) in addresses.iter().zip(frames).enumerate() {
            let role = if index < exact {
                AddressRole::ProgramCounter
            } else {
                AddressRole::ReturnAddress
            };
            let frame = machine.frame(thread, level, RuntimeAddress(address), role);
            slot.write(session.catalog.borrow_mut().frame(machine.modules(), address, frame)?);
        }
        Ok(())
    })
}
