//! Hands a recording that was read to the terminal browser or to a page.

use perfcore::annotate::{Annotator, StartFunction};
use perfcore::{Query, Recording};

use super::Viewer;
use crate::failure::Result;
use crate::options::Arguments;

impl Viewer {
    /// `warnings` begin with the recording's own. With a `start`, it shows that code first.
    pub fn show(
        self,
        arguments: &Arguments,
        (mut recording, query): (Recording, Query),
        mut warnings: Vec<String>,
        mut annotator: Annotator,
        start: Option<StartFunction>,
    ) -> Result<()> {
        // More detail may be dropped to fit the viewer, which changes these warnings.
        let stale = recording.warnings().filter(|warning| !warning.is_about_names()).count();
        let mut renew = |recording: &Recording| {
            let fresh = recording.warnings().filter(|warning| !warning.is_about_names());
            drop(warnings.splice(..stale, fresh.map(|it| it.to_string())))
        };
        annotator.options.lines = !super::wants_page(arguments);
        match self {
            #[cfg(feature = "tui")]
            Viewer::Terminal => {
                use crate::{table::TableSettings, ui};
                // Who starts in the code has asked for no stacks.
                let has_stacks = recording.session.has_stacks() && start.is_none();
                let settings = TableSettings::parse(arguments, Some("call-graph"))?;
                let options =
                    ui::BrowserOptions::new(query, settings, recording.metadata(), has_stacks)?;
                annotator.prepare(&mut recording, &options.query, &mut |view, annotator| {
                    ui::rehearse(view, &options, annotator, start)
                })?;
                renew(&recording);
                let source =
                    &mut ui::RecordingSource { recording, warnings, all: Query::default() };
                ui::browse(source, arguments, options, annotator, start)
            }
            #[cfg(feature = "html")]
            Viewer::Page => {
                use perfcore::page;
                let query = &query.inlines(arguments.switch("inline") != Some(false));
                let event = arguments.value("event").map(|name| name.as_encoded_bytes());
                let event = event.map(|name| recording.event_named(name)).transpose()?;
                let start = page::PageStart { event, function: start };
                annotator.prepare(&mut recording, query, &mut |view, annotator| {
                    page::profile(view, annotator, start).map(drop)
                })?;
                let page =
                    page::profile(&mut recording.session.view(query)?, &mut annotator, start);
                let mut page = page.map_err(|error| match error.cause() {
                    Some(perfcore_core::Error::NothingKept) => recording.nothing_kept(query, event),
                    _ => error,
                })?;
                renew(&recording);
                warnings.extend(annotator.gaps.warnings().map(|warning| warning.to_string()));
                page::finish(&mut page, (&recording, query), &warnings)?;
                super::destination::deliver(&page, arguments)?;
                warnings.iter().filter(|_| !arguments.has("quiet")).for_each(crate::output::warn);
                Ok(())
            }
        }
    }
}
