//! What a session forgets between two uploads.

use super::perfcore_session;
use crate::context::checked;
use crate::status::perfcore_status;

/// Drops the sums and frees their memory, as a profiler does after each upload. Sampling goes on.
///
/// Threads, mappings and symbols stay, and grow with each new thread. A profiler that runs for days
/// starts a new session and sampler when `perfcore_context_memory` nears its limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_clear(session: *mut perfcore_session) -> perfcore_status {
    checked!(session, {
        let mut state = session.state()?;
        state.legend.next_profile();
        state.core.take_profile();
        Ok(())
    })
}
