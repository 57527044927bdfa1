//! The arithmetic of counters, which needs no context.

use perfcore_core::counter::{Count, Reading, Spread};

use crate::raw;
use crate::status::{Failure, Outcome, PERFCORE_NOT_COUNTED, perfcore_status, status_of};

/// One counter, as `read` gives it with `PERF_FORMAT_TOTAL_TIME_ENABLED` and `_RUNNING`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct perfcore_reading {
    /// The events that were counted.
    pub value: u64,
    /// The nanoseconds for which counting was wanted.
    pub enabled: u64,
    /// The nanoseconds for which it took place.
    pub running: u64,
}

/// A sum over counters, such as one for each CPU.
#[repr(C)]
#[derive(Default)]
pub struct perfcore_count {
    /// The estimate for all of the enabled time. Each counter is scaled by its own times.
    pub scaled: u64,
    /// The plain sum.
    pub raw: perfcore_reading,
}

impl perfcore_count {
    pub(crate) fn set(&mut self, count: Count) -> Outcome {
        let Reading { value, enabled, running } = count.raw;
        self.raw = perfcore_reading { value, enabled, running };
        let never_ran = Failure::Fixed(PERFCORE_NOT_COUNTED, "the event never had a counter");
        self.scaled = count.value(true).ok_or(never_ran)?;
        Ok(())
    }
}

/// Scales and sums `count` readings, exactly. A sum stops at `UINT64_MAX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_count_sum(
    readings: *const perfcore_reading,
    count: usize,
    sum: *mut perfcore_count,
) -> perfcore_status {
    // SAFETY: the header's rules.
    status_of(|| unsafe {
        let mut total = Count::default();
        for &perfcore_reading { value, enabled, running } in
            raw::array(readings, count, "readings")?
        {
            total.add(Reading { value, enabled, running });
        }
        raw::output(sum, perfcore_count::default(), "sum")?.set(total)
    })
}

/// The mean and the error of repeated measurements. Start with all zeros.
#[repr(C)]
pub struct perfcore_spread {
    /// The number of measurements.
    pub count: u64,
    /// Their mean.
    pub mean: f64,
    /// The standard error of the mean.
    pub error: f64,
    /// The library's own.
    pub state: [u64; 5],
}

const _: () = assert!(size_of::<Spread>() <= size_of::<[u64; 5]>());

/// Adds a measurement, which must be finite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_spread_add(
    spread: *mut perfcore_spread,
    value: f64,
) -> perfcore_status {
    // SAFETY: the header's rules. A `Spread` is plain numbers that start at zero, and fits.
    status_of(|| unsafe {
        let spread = raw::outputs(spread, 1, "spread")?[0].assume_init_mut();
        if !value.is_finite() {
            return Err(Failure::invalid("`value` is not finite"));
        }
        let state = &mut *spread.state.as_mut_ptr().cast::<Spread>();
        state.add(value);
        (spread.count, spread.mean, spread.error) =
            (state.count(), state.mean().unwrap_or(value), state.error());
        Ok(())
    })
}
