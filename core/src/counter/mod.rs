//! Scaling and aggregation of counters, with no allocation.

mod metric;
mod reading;
mod spread;

pub use metric::{Metric, Quantity, Unit};
pub use reading::{Count, Reading};
pub use spread::Spread;
