//! A profile in the formats of other viewers.
//!
//! [`pprof`], [`firefox`] and [`perf_data`] are written straight from a [`View`]. [`folded`] and
//! [`flamegraph`] are written from a [`NameTree`] of one of its events.

pub mod firefox;
pub mod flamegraph;
pub mod folded;
pub mod perf_data;
pub mod pprof;
mod tree;

use core::fmt::{self, Write};

use crate::collections::Vec;
use crate::format;
use crate::profile::{Legend, Needs, View, Weight};
use crate::query::{Key, Query};
use crate::{Error, Result};
pub use tree::{Kind, NameNode, NameTree, NodeLabel, NodeVisit, Shape, unknown_name};

/// A format that other programs read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A line for each stack of one event, such as `server;main;parse 1200`.
    Folded,
    /// A flame graph of one event, as SVG.
    FlameGraph,
    /// pprof's protocol buffer, with every event. It is not compressed, and pprof reads it so.
    Pprof,
    /// The Firefox Profiler's JSON, with each sample of every event, and markers for waits and tracepoints.
    Firefox,
}

/// What to write, and in which [`Format`]. Every format has the same stacks and weights.
#[derive(Debug)]
pub struct Export<'a> {
    format: Format,
    query: Query,
    event: Option<usize>,
    measure: Measure,
    title: &'a [u8],
}

impl<'a> Export<'a> {
    /// The samples that `query` wants, with whole stacks. Its keys do not change the output.
    pub fn new(format: Format, query: Query) -> Self {
        let query = query.call_graphs(true).keeping(Needs::FUNCTIONS);
        let query = match format {
            Format::Folded | Format::FlameGraph => query,
            Format::Pprof => {
                query.and_by(Key::Cpu).keeping(Needs::THREAD_IDS | Needs::LINES).full_paths(true)
            }
            Format::Firefox => query.and_by(Key::Trace).keeping(Needs::TIMELINE),
        };
        Self::exactly(format, query)
    }

    /// The same with no more detail than `query` itself asks for.
    #[doc(hidden)]
    pub fn exactly(format: Format, query: Query) -> Self {
        Export { format, query, event: None, measure: Measure::Period, title: b"" }
    }

    /// Picks the event by its index, for a format that holds one. At first that is the first event
    /// that has samples. A Firefox profile has all events, unless one is picked.
    pub fn event(self, index: usize) -> Self {
        Export { event: Some(index), ..self }
    }

    /// Sets what folded stacks and flame graphs count.
    pub fn measure(self, measure: Measure) -> Self {
        Export { measure, ..self }
    }

    /// Sets the heading of a flame graph or a Firefox profile.
    pub fn title(self, title: &'a [u8]) -> Self {
        Export { title, ..self }
    }

    /// The query that the recording must be read with.
    pub fn query(&self) -> &Query {
        &self.query
    }

    #[doc(hidden)]
    pub fn format(&self) -> Format {
        self.format
    }

    #[doc(hidden)]
    pub fn chosen_event(&self) -> Option<usize> {
        self.event
    }

    pub(crate) fn write(
        &self,
        view: &mut View<'_>,
        out: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Export { measure, title, .. } = *self;
        let first = view.profile.buckets().map(|(bucket, _)| bucket.event as usize).min();
        let index = self.event.or(first).unwrap_or(0);
        let event = view.metadata.events().get(index).map(PeriodUnit::from);
        if event.is_none() && index != 0 {
            return Err(Error::OverLimit("the index of the event"));
        }
        let mut filters = Vec::new(view.heap());
        write!(filters, "{}", self.query.filters()).map_err(|_| Error::OutOfMemory)?;
        // An empty picture would look like a program that did nothing.
        let drawn = if self.format == Format::Firefox { self.event } else { Some(index) };
        if matches!(self.format, Format::FlameGraph | Format::Firefox)
            && !filters.is_empty()
            && !view.keeps_any(drawn)?
        {
            return Err(Error::NothingKept);
        }
        let mut text = TextOutput { out, failure: None };
        let written = match self.format {
            Format::Folded => {
                folded::write(&NameTree::of(view, index, folded::SHAPE)?, measure, text.out)
            }
            Format::FlameGraph => {
                let event = event.unwrap_or(PeriodUnit { name: b"", is_time: false });
                let graph = flamegraph::FlameGraph {
                    title,
                    filters: &filters,
                    event,
                    measure,
                    whole: None,
                    changes: None,
                };
                flamegraph::write(&NameTree::of(view, index, flamegraph::SHAPE)?, &graph, &mut text)
            }
            Format::Pprof => pprof::write(view, &Legend::new(view.heap()), text.out),
            Format::Firefox => firefox::write(view, self.event, (title, &filters), &mut text),
        };
        text.failure.map_or(written, Err)
    }
}

/// Passes text on as bytes, and keeps the error that formatting cannot return.
struct TextOutput<'a> {
    out: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    failure: Option<Error>,
}

impl fmt::Write for TextOutput<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.out)(text.as_bytes()).map_err(|error| {
            self.failure = Some(error);
            fmt::Error
        })
    }
}

/// What a profile's periods count.
#[derive(Clone, Copy, Debug)]
pub struct PeriodUnit<'a> {
    /// The name, such as `cycles`.
    pub name: &'a [u8],
    /// Whether its periods are nanoseconds.
    pub is_time: bool,
}

impl PeriodUnit<'_> {
    /// The unit, as pprof calls it.
    pub fn unit(&self) -> &'static [u8] {
        if self.is_time { b"nanoseconds" } else { b"count" }
    }
}

impl<'a> From<&'a format::Event> for PeriodUnit<'a> {
    fn from(event: &'a format::Event) -> Self {
        PeriodUnit { name: event.name(), is_time: event.is_clock() || event.has_waits() }
    }
}

/// The number that stands for a weight, in formats that have room for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    /// The events that the samples stand for, which a report's percentages also come from.
    #[default]
    Period,
    /// The number of samples.
    Samples,
}

#[doc(hidden)]
impl Measure {
    /// The number.
    pub fn of(self, weight: Weight) -> u64 {
        match self {
            Measure::Period => weight.period,
            Measure::Samples => weight.samples,
        }
    }
}
