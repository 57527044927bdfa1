//! The flags of a report, as the terminal browser takes them.

use std::ffi::OsString;

use perfcore_core::format::Metadata;

use super::graph_options::{Measure, Style};
use super::settings::Settings;
use crate::failure::Result;
use crate::options::{self, Arguments};
use crate::recording;
use crate::ui::{BranchFigure, Options};

impl Options {
    pub(super) fn of_report(
        arguments: &Arguments,
        metadata: &Metadata,
        has_stacks: bool,
    ) -> Result<Self> {
        let settings = Settings::parse(arguments)?;
        let query = recording::filter(arguments, settings.query(arguments)?)?;
        let mut tables = query.tables(metadata)?.to_vec();
        // Such an event only follows threads and mappings.
        let is_dummy = |event: usize| metadata.events()[event].name().starts_with(b"dummy");
        if !tables.iter().all(|events| events.clone().all(is_dummy)) {
            tables.retain(|events| !events.clone().all(is_dummy));
        }
        Ok(Options {
            tables,
            detail: query.detail(has_stacks),
            children: settings.children && has_stacks,
            shows_stacks: has_stacks && settings.graph.style != Style::None,
            shows_samples: settings.shows_samples,
            shows_period: settings.shows_period,
            is_relative: settings.is_relative,
            percent_limit: settings.percent_limit,
            least_branch_percent: settings.graph.least_percent,
            branch_figure: match (settings.graph.measure, settings.graph.style) {
                (Measure::Count, _) => BranchFigure::Samples,
                (Measure::Period, _) => BranchFigure::Period,
                (_, Style::Fractal) => BranchFigure::OfParent,
                _ => BranchFigure::OfAll,
            },
            query,
        })
    }

    /// For another command, whose `shared` flags mean what they do in `report`.
    pub fn like_report(
        (arguments, shared): (&Arguments, &str),
        metadata: &Metadata,
        has_stacks: bool,
    ) -> Result<Self> {
        let mut words = Vec::from(["--sort=dso,sym", "--no-inline"].map(OsString::from));
        for flag in shared.split(' ') {
            for value in arguments.values(flag) {
                words.push(format!("--{flag}=").into());
                words.last_mut().into_iter().for_each(|word| word.push(value));
            }
            if let (None, Some(is_on)) = (arguments.value(flag), arguments.switch(flag)) {
                words.push(format!("--{}{flag}", if is_on { "" } else { "no-" }).into());
            }
        }
        let parsed = options::parse(&super::COMMAND, words)?;
        Self::of_report(parsed.as_ref().unwrap_or(arguments), metadata, has_stacks)
    }
}
