//! Hands a session to the terminal browser or to a page.

use super::session::{NONE_REACHES_LIMIT, Session};
use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::viewers::{Start, Viewer};

impl Session {
    pub fn show(mut self, viewer: Viewer, arguments: &Arguments) -> Result<()> {
        let mut warnings = self.warnings();
        let start = Some(self.start(&mut warnings)?);
        let Session { mut recording, query, annotator, .. } = self;
        let recording = &mut recording;
        drop(annotator);
        match viewer {
            #[cfg(feature = "tui")]
            Viewer::Terminal => {
                use crate::ui::{Options, Recorded, browse};
                let shared = "dsos group percent-limit show-nr-samples show-total-period";
                let options =
                    Options::like_report((arguments, shared), recording.metadata(), false)?;
                let profile =
                    &recording.session.take_profile().ok_or(perfcore_core::Error::FinerQuery)?;
                browse(&mut Recorded { recording, profile, warnings }, arguments, options, start)
            }
            #[cfg(feature = "html")]
            Viewer::Page => crate::html::write(recording, query, arguments, warnings, start),
        }
    }

    /// The hottest function that has code to show. Those that are gone past add to `warnings`.
    fn start(&mut self, warnings: &mut Vec<String>) -> Result<Start> {
        let mut first_reason = None;
        for event in 0..self.recording.metadata().events().len() {
            for function in self.samples.ranked(&(event..event + 1)) {
                if !self.samples.reaches(function, &(event..event + 1), self.least_percent) {
                    continue;
                }
                let namer = &mut self.recording.session.namer();
                match (self.annotator.annotate(namer, function, event..event + 1)?, function.symbol)
                {
                    (Ok(_), Ok(symbol)) => return Ok(Start { symbol, event }),
                    (Err(missing), _) if !warnings.contains(&missing.message) => {
                        first_reason.get_or_insert_with(|| missing.message.clone());
                        warnings.push(missing.message);
                    }
                    _ => {}
                }
            }
        }
        let reason =
            first_reason.unwrap_or_else(|| self.recording.error(NONE_REACHES_LIMIT).to_string());
        Err(Failure::NoResult(reason))
    }
}
