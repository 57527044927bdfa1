//! Two recordings, compared by the names of their functions.
//!
//! Each recording is first reduced to its [`EventSums`], so that only one needs to be in memory at
//! a time. Their events are then paired, and each pair becomes a [`Comparison`].

mod change;
mod comparison;
mod matching;
mod names;
mod picture;
mod sums;

use perfcore_core::{Key, Query, Text, Warning, WarningKind};

use crate::events::{base_name, listed};
use crate::{Error, Recording, Result};
pub use change::{Compute, Pair, WeightChange};
pub use comparison::{Comparison, DiffRow};
pub use sums::EventSums;

/// What shapes a comparison, besides the query of each recording.
#[derive(Debug, Default)]
pub struct DiffOptions {
    /// What rows are told apart by, from [`EventSums::KEYS`].
    pub keys: Vec<Key>,
    /// The one event to compare. Its modifiers may be left out.
    pub event: Option<Vec<u8>>,
    /// Whether shares are of the samples that pass the filter, and not of all.
    pub is_relative: bool,
    /// Whether rows that the baseline lacks are left out.
    pub is_baseline_only: bool,
    /// What the rows are ranked by.
    pub compute: Compute,
}

/// Compares two recordings, with a row for each combination of the query's keys.
///
/// The keys may be `Comm`, `Module` and `Function`. Code is matched by name, so the recordings may
/// be of different builds: suffixes such as `.isra.0` are dropped, and a renamed library is
/// recognised by its functions. It fails if the recordings share no event that has samples.
///
/// ```no_run
/// use perfcore::{Key, Query, Recording};
///
/// let mut before = Recording::open("perf.data.old")?;
/// let mut after = Recording::open("perf.data")?;
/// let diff = perfcore::diff(&mut before, &mut after, Query::by([Key::Function]))?;
/// for row in diff.rows().filter(|row| !row.is_noise()) {
///     println!("{:+.2}% {}", row.delta(), row.function());
/// }
/// # Ok::<(), perfcore::Error>(())
/// ```
pub fn diff(before: &mut Recording, after: &mut Recording, query: Query) -> Result<Diff> {
    if let Some(key) = query.keys().iter().find(|key| !EventSums::KEYS.contains(key)) {
        return Err(Error::new(format!("recordings are not compared by {}", key.name())));
    }
    let options = &DiffOptions { keys: query.keys().to_vec(), ..DiffOptions::default() };
    let query = EventSums::query(query, false);
    let sums = [before.event_sums(&query, options)?, after.event_sums(&query, options)?];
    Diff::new(sums, [before, after].map(|it| it.input.name().0.to_vec()), options)
}

/// What [`diff`] has found: rows for each event that both recordings have.
///
/// It holds its own names, so it outlives the recordings.
#[derive(Debug)]
pub struct Diff {
    /// There is at least one.
    #[doc(hidden)]
    pub comparisons: Vec<Comparison>,
    paths: Pair<Vec<u8>>,
    /// For each recording, a list of the events that the other lacks.
    unpaired: Pair<Vec<u8>>,
}

impl Diff {
    /// Pairs events by name, and those that are left by their names without modifiers.
    #[doc(hidden)]
    pub fn new(
        [mut before, mut after]: Pair<Vec<EventSums>>,
        paths: Pair<Vec<u8>>,
        options: &DiffOptions,
    ) -> Result<Diff> {
        let mut comparisons = Vec::new();
        for key in [|name| name, base_name] as [fn(&[u8]) -> &[u8]; 2] {
            for event in std::mem::take(&mut before) {
                match after.iter().position(|other| key(&other.name) == key(&event.name)) {
                    Some(at) => {
                        comparisons.push(Comparison::new([event, after.remove(at)], options))
                    }
                    None => before.push(event),
                }
            }
        }
        let unpaired = [before, after].map(|events| listed(events.iter().map(|it| &it.name[..])));
        if comparisons.is_empty() {
            let [before, after] =
                [0, 1].map(|side| format!("{} has {}", Text(&paths[side]), Text(&unpaired[side])));
            return Err(Error::new(format!("{before}, but {after}; record both with the same -e")));
        }
        Ok(Diff { comparisons, paths, unpaired })
    }

    /// The rows of the first of the [`events`](Self::events), largest change first.
    pub fn rows(&self) -> impl Iterator<Item = &DiffRow> {
        self.comparisons[0].rows.iter()
    }

    /// Each event that was compared, by its name in the baseline, with its rows.
    pub fn events(&self) -> impl Iterator<Item = (Text<'_>, &[DiffRow])> {
        self.comparisons.iter().map(|it| (it.event(), &it.rows[..]))
    }

    /// The events that were left out, or paired though their modifiers differ. What a recording
    /// itself lacks is in [`Recording::warnings`].
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let unpaired = self.paths.iter().zip(&self.unpaired).filter(|(_, names)| !names.is_empty());
        let unpaired = unpaired.map(|(path, names)| {
            Warning::new(WarningKind::EventsUnpaired, path, 0).of_events(b"", names)
        });
        let names = self.comparisons.iter().map(|it| it.sides.each_ref().map(|side| &side.name));
        unpaired.chain(names.filter(|[before, after]| before != after).map(|[before, after]| {
            Warning::new(WarningKind::EventsDiffer, b"", 0).of_events(after, before)
        }))
    }
}
