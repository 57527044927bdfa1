//! Recordings that can go on for weeks: in a series of files, or in the memory of a flight recorder.
//!
//! ```text
//!   RecordWriter -+-> Rotation ------------------------> Part, Part, ... -+-> Series names them,
//!                 +-> FlightRecorder -> History -dump--> Part            -+   and removes the oldest
//! ```

mod counts;
mod dump;
mod flight;
mod history;
mod part;
mod rotation;
mod series;
mod sweeper;

use std::path::Path;
use std::time::Duration;

use super::Destination;
use super::output::Output;
use super::state::RecorderState;
use crate::measure::{Error, Result};
use flight::FlightRecorder;
use rotation::Rotation;
use series::Series;

/// How much of the past a flight recorder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The samples of so long.
    Time(Duration),
    /// As many as fit in a dump of so many bytes.
    Size(u64),
}

/// Is told of each file of a series once it is finished, and of each dump that fails or falls short.
pub type Announce = fn(std::result::Result<&Path, &Error>);

type Open = fn(&Bounds, &RecorderState, Destination) -> Result<Box<dyn Output>>;

/// What limits a recording, and how it is spread over files.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// Set for a flight recorder.
    pub window: Option<Window>,
    /// Whether a dump has only what no earlier one had.
    pub dumps_once: bool,
    /// Whether a file is ended when that is asked for. A flight recorder always writes a dump then.
    pub switches: bool,
    /// How often that is asked for by a timer.
    pub switch_interval: Option<Duration>,
    /// The most bytes in one file.
    pub file_size: Option<u64>,
    /// Whether the last file gets a timestamp in its name too.
    pub stamps_last: bool,
    /// The most files with a timestamp that stay.
    pub max_files: Option<usize>,
    /// The most bytes in all files together.
    pub max_size: Option<u64>,
    announce: Announce,
    /// A pointer, so that a program which never asks for bounds has no code for them.
    pub(super) open: Open,
}

impl Bounds {
    /// None at all, so far.
    pub fn new(announce: Announce) -> Self {
        Bounds {
            window: None,
            dumps_once: false,
            switches: false,
            switch_interval: None,
            file_size: None,
            stamps_last: false,
            max_files: None,
            max_size: None,
            announce,
            open,
        }
    }

    /// Whether there may be more than one file.
    pub fn has_series(&self) -> bool {
        self.switches || self.window.is_some()
    }
}

fn open(bounds: &Bounds, state: &RecorderState, first: Destination) -> Result<Box<dyn Output>> {
    if first.new_path().is_none() && (bounds.has_series() || bounds.stamps_last) {
        let problem = "dumps and parts need names of their own, and this output has none";
        return Err(Error::Invalid(format!("{problem}; give -o the path of a file")));
    }
    let series = Series::new(bounds, first.new_path().unwrap_or(Path::new("")));
    Ok(match bounds.window {
        // Opening the file has shown that it can be made. Dropping it leaves nothing behind.
        Some(window) => Box::new(FlightRecorder::new(state, window, series)?),
        None => Box::new(Rotation::new(state, first, series)?),
    })
}
