//! What a session forgets between two uploads.

use super::{Stage, State, perfcore_session};
use crate::context::checked;
use crate::status::perfcore_status;

/// So many of the threads that ended last stay, for a caller that has yet to locate their addresses.
const SPARED_THREADS: usize = 64;

impl State {
    fn drop_sums(&mut self) {
        self.legend.next_profile();
        self.core.take_profile();
    }
}

impl perfcore_session {
    /// Frees what has ended, but for the modules that the caller was given.
    pub(crate) fn sweep(&self, state: &mut State) {
        let catalog = self.catalog.borrow();
        state.core.sweep(&|module| catalog.has_module(module), SPARED_THREADS);
    }
}

/// Drops the sums and frees their memory, as a profiler does after each upload. Sampling goes on.
///
/// It also frees the threads and processes that had ended by the call before, but for the last 64,
/// with their modules and tables. A recording that was read to its end keeps its own, and a thread
/// that the caller named stays as long as its process. Strings, modules and frames that the session
/// has given stay valid, and so take memory for as long as it lives: an agent that is given ever new
/// ones calls `perfcore_session_forget` instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_clear(session: *mut perfcore_session) -> perfcore_status {
    checked!(session, {
        let state = &mut *session.state()?;
        state.drop_sums();
        if state.stage != Stage::Finished || state.core.machine().is_running.is_some() {
            session.sweep(state);
        }
        Ok(())
    })
}

/// Like `perfcore_session_clear`, for a caller that is done with every string, module, frame and
/// symbol that the session has given. They become invalid, and a module's `index` may be used again.
///
/// Events stay. So do the tables of what is still mapped, and no ended thread is spared. In a live
/// process, a thread whose ID the system does not know counts as ended, even if the caller named it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_forget(
    session: *mut perfcore_session,
) -> perfcore_status {
    checked!(session, {
        let state = &mut *session.state()?;
        state.drop_sums();
        session.catalog.borrow_mut().forget();
        state.core.namer().symbolizer.forget_stored_strings();
        state.core.machine_mut().release_names();
        state.core.sweep(&|_| false, 0);
        Ok(())
    })
}
