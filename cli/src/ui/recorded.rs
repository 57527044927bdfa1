//! A recording as the browser's source.

use std::os::fd::BorrowedFd;

use perfcore_core::profile::Profile;
use perfcore_linux::measure::wait_readable;

use super::terminal::LONGEST_WAIT;
use super::{Change, Data, Source};
use crate::describe::header;
use crate::failure::Result;
use perfcore::Recording;

pub struct Recorded<'a> {
    pub recording: &'a mut Recording,
    pub profile: &'a Profile,
    pub warnings: Vec<String>,
}

impl Source for Recorded<'_> {
    fn data(&mut self) -> Data<'_> {
        let (metadata, namer) = self.recording.session.metadata_and_namer();
        Data { metadata, profile: self.profile, namer }
    }

    fn wait(&mut self, keyboard: BorrowedFd<'_>) -> Result<Change> {
        wait_readable(&[keyboard], LONGEST_WAIT);
        Ok(Change::Nothing)
    }

    fn header(&self) -> String {
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ = header::write(&mut text, &self.recording.session.reader);
        String::from_utf8_lossy(&text).replace('\t', " ")
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
