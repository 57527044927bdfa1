//! The recent samples of a live system, of which older ones fade.

use super::{Needs, Profile, Resolution, Weight};
use crate::collections::Vec;
use crate::format::Metadata;
use crate::module::Level;
use crate::resolve::{Namer, Observer, ResolvedSample};
use crate::{Heap, Result};

/// As in perf, each refresh keeps seven eighths.
const KEPT_EIGHTHS: u64 = 7;
/// What the samples between two refreshes may take, before they lose their callers.
const FRESH_BUDGET: usize = 16 << 20;

/// The samples since the last refresh.
#[derive(Clone, Copy, Default)]
pub struct FreshCounts {
    /// Even those that are hidden.
    pub all: u64,
    /// Those of them that were not in a process.
    pub in_kernel: u64,
}

/// What `top` shows. It joins the samples since the last refresh with what is left of older ones.
pub struct History {
    /// Changes only at a refresh.
    pub shown: Profile,
    /// Whether samples in the kernel are left out.
    pub hides_kernel: bool,
    /// Whether samples in processes are.
    pub hides_user: bool,
    /// Whether all are, and not even counted.
    pub is_frozen: bool,
    heap: Heap,
    fresh: Profile,
    counts: FreshCounts,
    /// The eighths of a sample that rounding has not handed out yet.
    remainder: u64,
}

impl History {
    /// A history with no samples.
    pub fn new(heap: &Heap) -> Result<Self> {
        let mut fresh = empty(heap)?;
        fresh.set_budget(FRESH_BUDGET);
        Ok(History {
            shown: empty(heap)?,
            hides_kernel: false,
            hides_user: false,
            is_frozen: false,
            heap: heap.clone(),
            fresh,
            counts: FreshCounts::default(),
            remainder: 0,
        })
    }

    /// Drops every sample, and returns the counts.
    pub fn clear(&mut self) -> Result<FreshCounts> {
        let History { shown, fresh, .. } = History::new(&self.heap)?;
        (self.shown, self.fresh) = (shown, fresh);
        Ok(core::mem::take(&mut self.counts))
    }

    /// Shows the fresh samples, with what is left of the older ones unless `forgets`.
    ///
    /// Old samples fade by being thinned out, so that a stack that has stopped coming goes for
    /// good, and with it the memory of its frames.
    pub fn refresh(&mut self, forgets: bool) -> Result<FreshCounts> {
        let mut next = empty(&self.heap)?;
        if !forgets {
            copy(&self.shown, &mut next, &mut |Weight { period, samples }| {
                let eighths = samples * KEPT_EIGHTHS + self.remainder;
                let kept = eighths / 8;
                self.remainder = eighths % 8;
                Weight {
                    period: (period as f64 / samples as f64 * kept as f64) as u64,
                    samples: kept,
                }
            })?;
        }
        copy(&self.fresh, &mut next, &mut |weight| weight)?;
        let counts = self.clear()?;
        self.shown = next;
        Ok(counts)
    }
}

/// The browser may zoom in on any thread and any instruction.
fn empty(heap: &Heap) -> Result<Profile> {
    let needs = Needs::THREAD_IDS | Needs::ADDRESSES | Needs::STACKS;
    Profile::new(heap, Resolution { needs, ..Resolution::default() })
}

/// Adds the buckets that still have samples after `change`, and only their paths.
fn copy(
    from: &Profile,
    into: &mut Profile,
    change: &mut dyn FnMut(Weight) -> Weight,
) -> Result<()> {
    let mut stack = Vec::new(from.heap());
    for (bucket, weight) in from.buckets() {
        let weight = change(weight);
        if weight.samples != 0 {
            stack.clear();
            stack.extend(from.stack(bucket.path).map(|frame| from.frames()[frame.index()]))?;
            into.add_given(bucket.event, bucket.thread, stack[0], &stack[1..], weight)?;
        }
    }
    Ok(())
}

impl Observer for History {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        let is_kernel = !matches!(resolved.top.level, Level::User | Level::GuestUser);
        if self.is_frozen {
            return Ok(());
        }
        self.counts.all += 1;
        self.counts.in_kernel += u64::from(is_kernel);
        let is_hidden = if is_kernel { self.hides_kernel } else { self.hides_user };
        if is_hidden { Ok(()) } else { self.fresh.add(metadata, namer, resolved).map(drop) }
    }
}

#[cfg(test)]
mod tests {
    use crate::AddressRole;
    use crate::machine::Machine;
    use crate::module::Frame;

    use super::*;

    /// Adds one sample with a period of 1000 at each offset, under a common caller.
    fn sample(history: &mut History, offsets: impl Iterator<Item = u64>) {
        let mut machine = Machine::new(&history.heap).unwrap();
        let (thread, module) =
            (machine.find_thread(1, 1).unwrap(), machine.modules().ids().next().unwrap());
        let frame = |offset| Frame { module, offset, role: AddressRole::ProgramCounter };
        for offset in offsets {
            let weight = Weight { period: 1000, samples: 1 };
            history.fresh.add_given(0, thread, frame(offset), &[frame(u64::MAX)], weight).unwrap();
        }
    }

    fn period(history: &History) -> u64 {
        history.shown.buckets().map(|(_, weight)| weight.period).sum()
    }

    #[test]
    fn an_eighth_fades_at_each_refresh_until_nothing_is_left() {
        let mut history = History::new(&Heap::global()).unwrap();
        sample(&mut history, (0..640).map(|number| number % 500));
        let periods = [(); 3].map(|()| history.refresh(false).map(|_| period(&history)).unwrap());
        assert_eq!(periods, [640_000, 560_000, 490_000]);
        assert!(
            history
                .shown
                .buckets()
                .all(|(bucket, _)| history.shown.stack(bucket.path).count() == 2)
        );
        (0..100).for_each(|_| _ = history.refresh(false).unwrap());
        assert_eq!(history.shown.frames().len(), 0);
    }

    #[test]
    fn memory_stays_bounded_when_no_address_comes_twice() {
        let mut history = History::new(&Heap::global()).unwrap();
        for round in 0..200 {
            sample(&mut history, round * 100..(round + 1) * 100);
            history.refresh(false).unwrap();
            assert!(history.shown.path_count() <= 8 * 100 + 8, "{round}");
        }
        sample(&mut history, 0..3);
        history.refresh(true).unwrap();
        assert_eq!(period(&history), 3000);
    }
}
