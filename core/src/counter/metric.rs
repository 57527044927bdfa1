//! Figures that are derived from two counts.

use crate::format::Attr;

/// What an event counts, as far as derived figures care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Nanoseconds on a CPU.
    CpuTime,
    /// A generic hardware event, by its number.
    Hardware(u32),
    /// A generic cache event, by its number.
    Cache(u32),
    /// Anything else.
    Other,
}

const CYCLES: Quantity = Quantity::Hardware(0);
const INSTRUCTIONS: Quantity = Quantity::Hardware(1);
const CACHE_REFERENCES: Quantity = Quantity::Hardware(2);
const CACHE_MISSES: Quantity = Quantity::Hardware(3);
const BRANCHES: Quantity = Quantity::Hardware(4);
const BRANCH_MISSES: Quantity = Quantity::Hardware(5);
const FRONTEND_STALLS: Quantity = Quantity::Hardware(7);
const BACKEND_STALLS: Quantity = Quantity::Hardware(8);
const CACHE_MISS_BIT: u32 = 1 << 16;

/// By the number of the cache.
const MISS_RATES: [&str; 5] = [
    "of all L1-dcache accesses",
    "of all L1-icache accesses",
    "of all LL-cache accesses",
    "of all dTLB cache accesses",
    "of all iTLB cache accesses",
];

impl Quantity {
    /// What `attr` counts.
    pub fn of(attr: &Attr) -> Quantity {
        // The high half of a generic event's number names its PMU.
        match (attr.kind, attr.config as u32) {
            (Attr::KIND_SOFTWARE, 0 | 1) => Quantity::CpuTime,
            (Attr::KIND_HARDWARE, number) => Quantity::Hardware(number),
            (Attr::KIND_CACHE, number) => Quantity::Cache(number),
            _ => Quantity::Other,
        }
    }
}

/// The kind of a derived figure, with the words that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A rate, or a share of the CPUs.
    Rate(&'static str),
    /// So many of one event for each of another.
    Ratio(&'static str),
    /// So many in a hundred.
    Percent(&'static str),
}

/// A derived figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    /// The figure.
    pub value: f64,
    /// What it means.
    pub unit: Unit,
}

impl Metric {
    /// The figure that best explains `count`. `beside` gives the counts that were taken with it,
    /// on the same CPUs over the same `elapsed` nanoseconds.
    pub fn derive(
        quantity: Quantity,
        count: f64,
        elapsed: f64,
        beside: &dyn Fn(Quantity) -> Option<f64>,
    ) -> Option<Metric> {
        let over = |divisor: Option<f64>, unit| {
            let factor = if matches!(unit, Unit::Percent(_)) { 100.0 } else { 1.0 };
            Some(Metric { value: factor * count / divisor.filter(|&divisor| divisor > 0.0)?, unit })
        };
        let specific = match quantity {
            Quantity::CpuTime => return over(Some(elapsed), Unit::Rate("CPUs utilized")),
            CYCLES => over(beside(Quantity::CpuTime), Unit::Rate("GHz")),
            INSTRUCTIONS => over(beside(CYCLES), Unit::Ratio("insn per cycle")),
            CACHE_MISSES => over(beside(CACHE_REFERENCES), Unit::Percent("of all cache refs")),
            BRANCH_MISSES => over(beside(BRANCHES), Unit::Percent("of all branches")),
            FRONTEND_STALLS => over(beside(CYCLES), Unit::Percent("frontend cycles idle")),
            BACKEND_STALLS => over(beside(CYCLES), Unit::Percent("backend cycles idle")),
            Quantity::Cache(number) if number & CACHE_MISS_BIT != 0 => {
                let accesses = beside(Quantity::Cache(number & !CACHE_MISS_BIT));
                MISS_RATES
                    .get(number as usize & 0xff)
                    .and_then(|words| over(accesses, Unit::Percent(words)))
            }
            _ => None,
        };
        specific.or_else(|| {
            let rate = over(beside(Quantity::CpuTime), Unit::Rate(""))?.value * 1e9;
            let steps = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
            let (step, words) =
                steps.into_iter().find(|&(step, _)| rate >= step).unwrap_or((1.0, "/sec"));
            Some(Metric { value: rate / step, unit: Unit::Rate(words) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_count_is_set_against_its_own_base() {
        let counts =
            [(Quantity::CpuTime, 2e9), (CYCLES, 6e9), (BRANCHES, 0.0), (Quantity::Cache(3), 400.0)];
        let beside =
            |wanted| counts.iter().find(|(quantity, _)| *quantity == wanted).map(|found| found.1);
        let derive = |quantity, count| {
            Metric::derive(quantity, count, 4e9, &beside).map(|metric| (metric.value, metric.unit))
        };
        assert_eq!(derive(Quantity::CpuTime, 2e9), Some((0.5, Unit::Rate("CPUs utilized"))));
        assert_eq!(derive(CYCLES, 6e9), Some((3.0, Unit::Rate("GHz"))));
        assert_eq!(derive(INSTRUCTIONS, 9e9), Some((1.5, Unit::Ratio("insn per cycle"))));
        assert_eq!(
            derive(Quantity::Cache(0x10003), 100.0),
            Some((25.0, Unit::Percent("of all dTLB cache accesses")))
        );
        assert_eq!(derive(BRANCH_MISSES, 5e6), Some((2.5, Unit::Rate("M/sec"))));
        assert_eq!(Metric::derive(CYCLES, 1.0, 1.0, &|_| None), None);
    }
}
