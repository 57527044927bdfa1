//! The flags that shape a comparison.

use std::os::unix::ffi::OsStrExt;

use perfcore::diff::{Compute, DiffOptions, EventSums, WeightChange};
use perfcore::{Key, Query};

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::recording;
use perfcore_linux::decimal::parse_decimal;

pub const FLAGS: &[Flag] = &[
    Flag::new("sort", "Columns, from comm, dso and sym (default: dso,sym)")
        .short('s')
        .value("KEYS"),
    Flag::new(
        "compute",
        "delta-abs (the default) or delta for the change in share, ratio for the ratio of periods, \
         growth for the added period as a share of the baseline",
    )
    .short('c')
    .value("HOW"),
    Flag::new("fail-above", "Exit with 1 if a row grew by more than this, beyond noise")
        .value("PERCENT"),
    Flag::new("json", "Write JSON"),
    Flag::new("flamegraph", "Also write a differential flame graph").value("FILE"),
    Flag::new("baseline-only", "Only rows that the baseline has").short('b'),
    Flag::new("period", "Add columns of event counts").short('p'),
    Flag::new("field-separator", "Separate columns with this text").short('t').value("SEP"),
    Flag::new(
        "percentage",
        "Of all samples (absolute, the default), or of those that pass the filters (relative)",
    )
    .value("MODE"),
    Flag::new("quiet", "Leave out headings and advice").short('q'),
    Flag::new("event", "Only this event").short('e').value("NAME"),
    // Not those of other commands, since perf's diff has other letters for them.
    Flag::new("comms", "Only threads with these names").short('C').value("LIST"),
    Flag::new("pid", "Only these processes").value("LIST"),
    Flag::new("tid", "Only these threads").value("LIST"),
    Flag::new("dsos", "Only code in these modules").short('d').value("LIST"),
    Flag::new("symbols", "Only these functions").short('S').value("LIST"),
    Flag::new("cpu", "Only samples from these CPUs, such as 0,2-3").value("LIST"),
    Flag::new("time", "Only this part of each recording, such as 10%/2 or 0%-30%").value("RANGE"),
    Flag::new("inline", "Draw inlined functions as frames (default; or --no-inline)"),
    Flag::ignored("force").short('f'),
    Flag::ignored("modules").short('m'),
];

/// The flags, parsed: what is compared, what fails the gate, and how the table looks.
pub struct DiffFlags {
    pub options: DiffOptions,
    pub limit: Option<f64>,
    pub separator: Option<String>,
    pub is_quiet: bool,
    pub shows_period: bool,
}

impl DiffFlags {
    pub fn parse(arguments: &Arguments) -> Result<Self> {
        let compute =
            arguments.converted("compute", "delta-abs, delta, ratio or growth", |name| {
                let names = ["delta-abs", "delta", "ratio", "growth"];
                let all = [Compute::DeltaAbs, Compute::Delta, Compute::Ratio, Compute::Growth];
                Some(all[names.iter().position(|&known| known == name)?])
            })?;
        let limit = arguments.converted("fail-above", "a percentage such as 2.5", |text| {
            let limit = parse_decimal(text.strip_suffix('%').unwrap_or(text));
            limit.filter(|limit| limit.is_finite() && *limit >= 0.0)
        })?;
        if limit.is_some() && compute == Some(Compute::Ratio) {
            return Err(arguments.wrong_call("--fail-above needs a delta or growth, not a ratio"));
        }
        let separator = arguments.column_separator()?;
        let key =
            |name: &str| Key::from_name(name.trim()).filter(|it| EventSums::KEYS.contains(it));
        let parse_keys = |list: &str| list.split(',').map(key).collect();
        let keys = arguments.converted("sort", "keys from comm, dso and sym", parse_keys)?;
        // A query has each key once.
        let keys = Query::by(keys.unwrap_or(vec![Key::Module, Key::Function])).keys().to_vec();
        let options = DiffOptions {
            keys,
            event: arguments.value("event").map(|name| name.as_bytes().to_vec()),
            is_relative: recording::is_relative(arguments)?,
            is_baseline_only: arguments.has("baseline-only"),
            compute: compute.unwrap_or_default(),
        };
        let (is_quiet, shows_period) = (arguments.has("quiet"), arguments.has("period"));
        Ok(DiffFlags { options, limit, separator, is_quiet, shows_period })
    }

    /// Whether a change fails the gate.
    pub fn fails(&self, change: &WeightChange) -> bool {
        self.limit.is_some_and(|limit| self.options.compute.exceeds(change, limit))
    }
}
