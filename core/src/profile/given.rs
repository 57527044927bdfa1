//! Stacks that come from no recording.

use super::{Bucket, Edge, NO_PATH, Profile, Weight};
use crate::Result;
use crate::machine::ThreadId;
use crate::module::Frame;

impl Profile {
    /// Adds samples of `event` in `top`, whose `callers` are innermost first.
    pub fn add_given(
        &mut self,
        event: u32,
        thread: ThreadId,
        top: Frame,
        callers: &[Frame],
        weight: Weight,
    ) -> Result<()> {
        let mut path = NO_PATH;
        for &frame in callers.iter().rev() {
            let known = self.path_table.get(Edge::new(path, frame));
            path = known.map_or_else(|| self.add_path(path, frame), Ok)?;
        }
        self.add_to_callee(Bucket { event, thread, cpu: u32::MAX, path }, top, weight).map(drop)
    }
}
