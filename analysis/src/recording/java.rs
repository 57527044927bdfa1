//! The choices about Android's Java.

use std::path::{Path, PathBuf};

use perfcore_core::{Session, Text};
use perfcore_linux::file::FileSource;
use perfcore_linux::locate::DiskLocator;

use super::RecordingBuilder;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct JavaChoices {
    shows_art_frames: bool,
    hides_synthesized_frames: bool,
    mapping_files: Vec<PathBuf>,
}

impl RecordingBuilder {
    /// Whether stacks keep the frames of Android's runtime that are next to a Java method. By
    /// default they do not, and their time is the method's.
    pub fn show_art_frames(mut self, shows: bool) -> Self {
        self.java.shows_art_frames = shows;
        self
    }

    /// Names a `mapping.txt` of ProGuard or R8, which gives Java methods their original names. Each
    /// call adds one.
    pub fn proguard_mapping_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.java.mapping_files.push(file.into());
        self
    }

    /// Whether stacks lose the methods that R8 has added, according to those files. By default they
    /// do not.
    pub fn hide_synthesized_frames(mut self, hides: bool) -> Self {
        self.java.hides_synthesized_frames = hides;
        self
    }
}

impl JavaChoices {
    pub fn apply(&self, session: &mut Session<'_, DiskLocator>) -> Result<()> {
        session.show_art_frames(self.shows_art_frames);
        session.hide_synthesized_frames(self.hides_synthesized_frames);
        let mut files = self.mapping_files.iter();
        files.try_for_each(|path| add_mapping(session, path).map_err(|error| error.in_file(path)))
    }
}

fn add_mapping(session: &mut Session<'_, DiskLocator>, path: &Path) -> Result<()> {
    const ADVICE: &str = "give --proguard-mapping-file the mapping.txt of the app's build";
    const MOST_QUOTED: usize = 60;
    let file = FileSource::open(path).map_err(|error| Error::from(error).advising(ADVICE))?;
    let (mut reason, mut advice) = ("it lists no class".to_owned(), ADVICE);
    let added = session.add_proguard_mapping_or(&file, &mut |line| match line {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            (reason, advice) = ("it is in UTF-16".to_owned(), "save it as UTF-8")
        }
        _ => {
            let start = Text(&line[..line.len().min(MOST_QUOTED)]);
            reason = format!("the line '{start}' is no class, nor a member of one");
        }
    });
    added.map_err(|cause| match cause {
        perfcore_core::Error::NotThisFormat(_) => {
            Error::from(cause).because(&reason).advising(advice)
        }
        _ => cause.into(),
    })
}
