//! Finds addresses among a process's mappings.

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
/// for unrelated addresses, 1 for a sampled stack, and 0 for the result of `backtrace`. A process's
/// addresses may include the kernel's, as those of branches do. In `on_record` and `on_sample`, the
/// mappings are those of that moment.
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
        // A process that has only mappings has no thread yet. A callback cannot add one.
        if let Ok(mut state) = session.state() {
            state.core.machine_mut().find_thread(pid, pid)?;
        }
        session.with_namer(&mut |namer| {
            let (machine, mut catalog) = (namer.machine, session.catalog.borrow_mut());
            let thread = machine.any_thread(pid);
            for (index, (&address, slot)) in addresses.iter().zip(&mut *frames).enumerate() {
                let role = if index < exact {
                    AddressRole::ProgramCounter
                } else {
                    AddressRole::ReturnAddress
                };
                let frame = match pid {
                    PERFCORE_KERNEL => machine.kernel_frame(RuntimeAddress(address), role),
                    _ => machine.frame_at_any_level(thread, RuntimeAddress(address), role),
                };
                slot.write(catalog.frame(machine.modules(), address, frame)?);
            }
            Ok(())
        })
    })
}
