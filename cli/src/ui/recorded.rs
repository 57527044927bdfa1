//! A recording as the browser's source.

use std::os::fd::BorrowedFd;

use perfcore_core::profile::{Filter, View};
use perfcore_linux::measure::wait_readable;

use super::terminal::LONGEST_WAIT;
use super::{SampleSource, SourceChange};
use crate::describe::header;
use crate::failure::Result;
use perfcore::{Query, Recording};

/// A recording whose session is prepared for the browser's query.
pub struct RecordingSource {
    pub recording: Recording,
    pub warnings: Vec<String>,
    /// A query with no filter, since each screen brings its own.
    pub all: Query,
}

impl SampleSource for RecordingSource {
    fn view<'a>(&'a mut self, filter: &'a Filter) -> Result<View<'a>> {
        Ok(View { filter, ..self.recording.session.view(&self.all)? })
    }

    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<SourceChange> {
        wait_readable(&[keyboard], LONGEST_WAIT);
        Ok(SourceChange::Nothing)
    }

    fn header(&self) -> String {
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ = header::write(&mut text, &self.recording.session.reader, false);
        String::from_utf8_lossy(&text).replace('\t', " ")
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
