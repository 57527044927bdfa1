//! How a session shows the Java of simpleperf's recordings.

use super::Session;
use crate::symbols::Locator;
use crate::{Result, Source};

impl<L: Locator> Session<'_, L> {
    /// Whether stacks keep the frames of Android's runtime that are next to a Java method. At first
    /// they do not, and their time is the method's. It holds for what is read from now on.
    pub fn show_art_frames(&mut self, shows: bool) {
        self.resolver.symbolizer.java.shows_art_frames = shows;
    }

    /// Whether stacks lose the methods that R8 has added, according to a mapping. At first they do not.
    pub fn hide_synthesized_frames(&mut self, hides: bool) {
        self.resolver.symbolizer.java.hides_synthesized = hides;
    }

    /// Reads a `mapping.txt` of ProGuard or R8, which gives Java methods their original names. Each
    /// call adds one. After an error, part of the file may be in use.
    pub fn add_proguard_mapping(&mut self, text: &dyn Source) -> Result<()> {
        self.add_proguard_mapping_or(text, &mut |_| {})
    }

    /// The same. If a line cannot be in a mapping, `refused` is shown it.
    #[doc(hidden)]
    pub fn add_proguard_mapping_or(
        &mut self,
        text: &dyn Source,
        refused: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        self.forget_files();
        self.resolver.symbolizer.java.mapping.add(text, refused)
    }
}
