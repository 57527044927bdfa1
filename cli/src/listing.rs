//! The flags that say how code is annotated, and how a listing of it looks as text or in the browser.

use std::io::{self, IsTerminal};

use perfcore::{AnnotateOptions, Annotation, SourceLine, Text, Weight};
use perfcore_core::bytes::file_name;

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::output;

/// The flags that [`options`] reads in every command that shows code.
pub const CODE_FLAGS: &[Flag] = &[
    Flag::new("source", "Show source lines between the instructions (default; or --no-source)"),
    Flag::new("prefix", "Look for source files under this folder").value("DIR"),
    Flag::new("prefix-strip", "With --prefix, drop the first N folders of their paths").value("N"),
    Flag::new("disassembler-style", "The syntax of x86: att (default) or intel")
        .short('M')
        .value("STYLE"),
    Flag::new("objdump", "Disassemble with this program instead").value("PATH"),
];

pub const STYLE_FLAGS: &[Flag] = &[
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

pub fn options(arguments: &Arguments) -> Result<AnnotateOptions> {
    let mut options = AnnotateOptions::default();
    options.objdump = arguments.path("objdump");
    options.syntax = arguments.converted("disassembler-style", "att or intel", |style| {
        (options.objdump.is_some() || matches!(style, "att" | "intel")).then(|| style.into())
    })?;
    if arguments.has("prefix-strip") && !arguments.has("prefix") {
        return Err(arguments.wrong_call("--prefix-strip needs --prefix"));
    }
    options.prefix = arguments.path("prefix");
    options.prefix_strip = arguments.parsed("prefix-strip", "a number")?.unwrap_or(0);
    options.source = arguments.switch("source") != Some(false);
    Ok(options)
}

/// What is shown beside an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Margin {
    #[default]
    Percent,
    Period,
    Samples,
}

/// How a listing looks. The flags set it, and the browser's keys change it.
#[derive(Default)]
#[cfg_attr(not(feature = "tui"), allow(dead_code))]
pub struct ListingStyle {
    pub figure: Margin,
    /// Whether shares are of the whole recording, and not of the function.
    pub is_global: bool,
    pub counts_hits: bool,
    pub names_lines: bool,
    pub full_paths: bool,
    pub shows_bytes: bool,
    pub is_verbose: bool,
    pub is_coloured: bool,
    pub hides_source: bool,
    pub hides_numbers: bool,
    pub hides_arrows: bool,
    pub shows_addresses: bool,
}

impl ListingStyle {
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
        Ok(ListingStyle {
            figure: match (arguments.has("show-total-period"), arguments.has("show-nr-samples")) {
                (true, _) => Margin::Period,
                (_, true) => Margin::Samples,
                _ => Margin::Percent,
            },
            is_global,
            counts_hits,
            names_lines: arguments.has("print-line"),
            full_paths: arguments.has("full-paths"),
            shows_bytes: arguments.has("asm-raw"),
            is_verbose: arguments.has("verbose"),
            is_coloured: colour.or(arguments.switch("stdio-color")).unwrap_or_else(wants_colour),
            ..ListingStyle::default()
        })
    }

    /// A weight's share in a column of an annotation.
    pub fn percent(&self, annotation: &Annotation, column: usize, weight: Weight) -> f64 {
        let whole = if self.is_global { &annotation.recorded } else { &annotation.totals }[column];
        match self.counts_hits {
            true => output::percent(weight.samples, whole.samples),
            false => output::percent(weight.period, whole.period),
        }
    }

    /// What the margin shows for a weight that has this share.
    pub fn figure(&self, weight: Weight, share: f64) -> String {
        match self.figure {
            Margin::Percent => format!("{share:.2}"),
            Margin::Period => weight.period.to_string(),
            Margin::Samples => weight.samples.to_string(),
        }
    }

    /// What shares are of, such as `local period`.
    pub fn percent_type(&self) -> String {
        let scope = if self.is_global { "global" } else { "local" };
        format!("{scope} {}", if self.counts_hits { "hits" } else { "period" })
    }

    pub fn heading(&self) -> &'static str {
        ["Percent", "Period", "Samples"][self.figure as usize]
    }
}

/// Such as `main.c:12`.
pub fn line_label(SourceLine { file, number, .. }: &SourceLine, full_path: bool) -> String {
    format!("{}:{number}", Text(if full_path { file } else { file_name(file) }))
}
