//! The events that a machine has.

use perfcore_core::format::event_name::{CACHE_OPERATIONS, CACHES, HARDWARE, SOFTWARE};

use super::{Pmu, TOOLS, Tracepoint};
use crate::measure::{Result, System};

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// Generic events of the processor.
    Hardware,
    /// Events that the kernel counts.
    Software,
    /// Times that `stat` takes itself.
    Tool,
    /// Generic events of the processor's caches.
    Cache,
    /// Events that a PMU's driver lists.
    Pmu,
    /// Tracepoints.
    Tracepoint,
}

impl Category {
    /// Every category, in the order in which they are listed.
    pub const ALL: [Category; 6] =
        [Self::Hardware, Self::Software, Self::Tool, Self::Cache, Self::Pmu, Self::Tracepoint];
}

/// The names of one event.
pub type Listed = Vec<String>;

/// The events of a category. Generic ones are given whether or not this machine can count them.
pub fn list(system: &System, category: Category) -> Result<Vec<Listed>> {
    let owned = |names: &&[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let mut listed: Vec<Listed> = Vec::new();
    match category {
        Category::Hardware => listed.extend(HARDWARE.iter().map(owned)),
        Category::Software => listed.extend(SOFTWARE.iter().map(owned)),
        Category::Tool => listed.extend(TOOLS.map(|(name, _)| vec![name.to_owned()])),
        Category::Cache => {
            let operations = CACHE_OPERATIONS.as_flattened();
            for cache in CACHES {
                listed.extend(operations.iter().map(|what| vec![format!("{cache}-{what}")]));
            }
        }
        Category::Pmu => {
            for pmu in Pmu::all(system) {
                let names = |alias: String| vec![format!("{}/{alias}/", pmu.name), alias];
                listed.extend(pmu.aliases().into_iter().map(names));
            }
        }
        Category::Tracepoint => {
            let all = Tracepoint::matching(system, "*", "*")?;
            listed.extend(all.iter().map(|found| vec![found.full_name()]));
        }
    }
    Ok(listed)
}
