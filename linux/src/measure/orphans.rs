//! The processes that a command leaves behind, as the launcher of a daemon does.

use super::Child;
use crate::file::text_of;

/// Makes the descendants whose parents end into children of this process, so that it sees them end.
#[derive(Debug)]
pub struct Orphans {
    /// The children that are not the command's, such as the shell's for `-o >(gzip)`.
    strangers: String,
}

/// Their IDs, each followed by a space. Empty if the kernel does not list them.
fn children() -> String {
    let own = std::process::id();
    text_of(format!("/proc/{own}/task/{own}/children"))
}

impl Orphans {
    /// Call it before the command is forked.
    pub fn adopt() -> Self {
        // SAFETY: this takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
        Orphans { strangers: children() }
    }

    /// Reaps those that have ended. True if the command has ended, and none of them is left.
    pub fn have_ended_with(&self, command: &mut Child) -> bool {
        loop {
            // SAFETY: zeros are a valid `siginfo_t`, and the call gets a pointer to it.
            let ended = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                // This only looks, since the command's status is for `Child` to take.
                let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
                (libc::waitid(libc::P_ALL, 0, &mut info, options) == 0).then(|| info.si_pid())
            };
            match ended {
                None => return command.exit().is_some(),
                Some(0) => break,
                Some(pid) if pid.cast_unsigned() == command.pid() && command.is_unreaped() => {
                    command.exit();
                }
                // SAFETY: the status may be null.
                Some(pid) => _ = unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) },
            }
        }
        let is_stranger = |pid| self.strangers.split(' ').any(|it| it == pid);
        !command.is_unreaped()
            && !self.strangers.is_empty()
            && children().split(' ').all(is_stranger)
    }
}
