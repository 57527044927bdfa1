//! The flags that say how a listing looks.

use std::io::{self, IsTerminal};

use perfcore_core::profile::Weight;

use super::model::Annotation;
use super::samples::Samples;
use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::output;

pub const FLAGS: &[Flag] = &[
    Flag::new("print-line", "Name the hot source lines, and start with a summary of them")
        .short('l'),
    Flag::new("full-paths", "Show files with their folders").short('P'),
    Flag::new("asm-raw", "Show the bytes of each instruction"),
    Flag::new("show-nr-samples", "Show numbers of samples instead of shares").short('n'),
    Flag::new("show-total-period", "Show periods instead of shares"),
    Flag::new("percent-type", "local-period (default), local-hits, global-period or global-hits")
        .value("TYPE"),
    Flag::new("stdio-color", "auto (default), always or never").optional_value("WHEN"),
    Flag::new("verbose", "Also list the samples at each address").short('v'),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Percent,
    Samples,
    Period,
}

pub struct Style {
    pub figure: Figure,
    /// Whether shares are of the whole recording, and not of the function.
    pub is_global: bool,
    pub counts_hits: bool,
    pub names_lines: bool,
    pub full_paths: bool,
    pub shows_bytes: bool,
    pub is_verbose: bool,
    pub is_coloured: bool,
}

impl Style {
    pub fn parse(arguments: &Arguments) -> Result<Self> {
        let expected = "local-period, local-hits, global-period or global-hits";
        let percent_type = arguments.converted("percent-type", expected, |text| {
            match text.split_once('-')? {
                (scope @ ("local" | "global"), unit @ ("period" | "hits")) => {
                    Some((scope == "global", unit == "hits"))
                }
                _ => None,
            }
        })?;
        let wants_colour = || {
            io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        };
        let colour =
            arguments.converted("stdio-color", "auto, always or never", |when| match when {
                "auto" => Some(wants_colour()),
                "always" | "never" => Some(when == "always"),
                _ => None,
            })?;
        let (is_global, counts_hits) = percent_type.unwrap_or_default();
        Ok(Style {
            figure: match (arguments.has("show-total-period"), arguments.has("show-nr-samples")) {
                (true, _) => Figure::Period,
                (_, true) => Figure::Samples,
                _ => Figure::Percent,
            },
            is_global,
            counts_hits,
            names_lines: arguments.has("print-line"),
            full_paths: arguments.has("full-paths"),
            shows_bytes: arguments.has("asm-raw"),
            is_verbose: arguments.has("verbose"),
            is_coloured: colour.or(arguments.switch("stdio-color")).unwrap_or_else(wants_colour),
        })
    }

    /// A weight's share in a column of an annotation.
    pub fn percent(
        &self,
        annotation: &Annotation,
        samples: &Samples,
        column: usize,
        weight: Weight,
    ) -> f64 {
        let whole = if self.is_global {
            samples.total(annotation.events.start + column)
        } else {
            annotation.totals[column]
        };
        match self.counts_hits {
            true => output::percent(weight.samples, whole.samples),
            false => output::percent(weight.period, whole.period),
        }
    }
}
