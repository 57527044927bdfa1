//! The values that each sample has: pprof's sample types.

use super::fields::{profile, value_type};
use super::{ProfileWriter, signed};
use crate::Result;
use crate::collections::Vec;
use crate::export::PeriodUnit;
use crate::profile::{Legend, Profile, View};

#[derive(Clone, Copy)]
enum Source {
    Event(u32),
    /// A type of the legend.
    Value(u32),
}

/// One sample type, or two if the number of samples comes before their period.
pub(super) struct Column<'a> {
    source: Source,
    name: &'a [u8],
    unit: &'a [u8],
    is_period: bool,
    /// The mean period, where that is what passed between two samples.
    mean: Option<u64>,
}

/// The events and then the caller's values. Periods that have no samples are left out.
pub(super) fn columns<'a, 'v: 'a>(view: &View<'v>, legend: &'a Legend) -> Result<Vec<Column<'a>>> {
    let (events, types) = (view.metadata.events(), legend.types());
    let totals = view.profile.totals(events.len())?;
    let mut has_sums = Vec::filled(view.heap(), types.len(), false)?;
    view.profile.sums().for_each(|(_, sum)| has_sums[sum.kind as usize] = true);
    let mut all = Vec::new(view.heap());
    for ((event, total), index) in events.iter().zip(&totals[..]).zip(0..) {
        let (event, mean) = (PeriodUnit::from(event), Some(total.period / total.samples.max(1)));
        let (source, name, unit) = (Source::Event(index), event.name, event.unit());
        all.push((Column { source, name, unit, is_period: true, mean }, total.samples != 0))?;
    }
    for ((kind, &has_sums), index) in types.iter().zip(&has_sums[..]).zip(0..) {
        let (source, is_period) = (Source::Value(index), kind.is_period);
        let column = Column { source, name: &kind.name, unit: &kind.unit, is_period, mean: None };
        all.push((column, has_sums || !is_period))?;
    }
    // pprof refuses a profile with no sample type.
    let is_empty = all.iter().all(|(_, is_wanted)| !is_wanted);
    let wanted = all.into_iter().enumerate().filter(|(at, it)| it.1 || is_empty && *at == 0);
    Vec::collect(view.heap(), wanted.map(|(_, (column, _))| column))
}

impl ProfileWriter<'_> {
    pub(super) fn add_sample_types(
        &mut self,
        columns: &[Column<'_>],
        legend: &Legend,
    ) -> Result<()> {
        let periods = || columns.iter().filter(|column| column.is_period);
        let has_one_period = periods().count() == 1;
        for column in columns {
            match (column.is_period, has_one_period) {
                (false, _) => {}
                (true, true) => self.add_type(profile::SAMPLE_TYPE, &[b"samples"], b"count")?,
                (true, false) => {
                    self.add_type(profile::SAMPLE_TYPE, &[column.name, b"_samples"], b"count")?
                }
            }
            self.add_type(profile::SAMPLE_TYPE, &[column.name], column.unit)?;
        }
        let stated = legend.period.as_ref().map(|(kind, n)| (&kind.name[..], &kind.unit[..], *n));
        let measured = || columns.first().and_then(|it| Some((it.name, it.unit, it.mean?)));
        if let Some((name, unit, period)) = stated.or_else(measured) {
            self.add_type(profile::PERIOD_TYPE, &[name], unit)?;
            self.pending.numbers(&[(profile::PERIOD, signed(period))])?;
        }
        // With no default, pprof shows the last.
        let default = match &legend.default[..] {
            b"" => periods().next().map_or(&b""[..], |column| column.name),
            stated => stated,
        };
        let default = self.string(&[default])?;
        self.pending.numbers(&[(profile::DEFAULT_SAMPLE_TYPE, default)])
    }

    fn add_type(&mut self, field: u64, name: &[&[u8]], unit: &[u8]) -> Result<()> {
        let (name, unit) = (self.string(name)?, self.string(&[unit])?);
        self.pending.nested(field, &[(value_type::TYPE, name), (value_type::UNIT, unit)])
    }

    /// Lists what the bucket at `index` has in each column.
    pub(super) fn list_values(
        &mut self,
        columns: &[Column<'_>],
        profile: &Profile,
        index: usize,
    ) -> Result<()> {
        let (bucket, weight) = profile.bucket(index);
        for column in columns {
            let (count, amount) = match column.source {
                Source::Event(event) if event == bucket.event => {
                    (weight.samples, signed(weight.period))
                }
                Source::Event(_) => (0, 0),
                Source::Value(kind) => (profile.sums_of(index).find(|sum| sum.kind == kind))
                    .map_or((0, 0), |sum| (sum.count, sum.signed().cast_unsigned())),
            };
            if column.is_period {
                self.list.varint(signed(count))?;
            }
            self.list.varint(amount)?;
        }
        Ok(())
    }
}
