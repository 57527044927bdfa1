//! Puts each CPU that has counters in its cluster, cache or node.

use std::collections::BTreeMap;

use perfcore_core::format::Metadata;

use super::{Aggregation, CounterSite};
use crate::domains::{caches, clusters, nodes, ranges};

/// Sets each site's `domain`, if the aggregation needs that. An error says what the header lacks.
pub fn assign_domains(
    sites: &mut [CounterSite],
    aggregation: Aggregation,
    metadata: &Metadata,
) -> Result<(), &'static str> {
    // By the first CPU of a range: its last CPU, and its domain.
    let mut by_start = BTreeMap::new();
    let lack = match aggregation {
        Aggregation::Cluster => {
            let ids = clusters(metadata).unwrap_or_default();
            by_start.extend((0..).zip(ids).map(|(cpu, id)| (cpu, (cpu, (0, id)))));
            "the clusters of the CPUs are not known; use --per-die or --per-core"
        }
        Aggregation::Node => {
            for node in nodes(metadata) {
                by_start
                    .extend(ranges(node.cpus).map(|(first, last)| (first, (last, (0, node.id)))));
            }
            // A kernel without NUMA has no list.
            if by_start.is_empty() {
                by_start.insert(0, (u32::MAX, (0, 0)));
            }
            "the node of some CPU is not known; use --per-socket"
        }
        Aggregation::Cache(wanted) => {
            // Kinds of core may have different last levels, so the levels are tried from the last.
            let levels = if wanted == 0 { 1..=Aggregation::LAST_CACHE } else { wanted..=wanted };
            sites.iter_mut().for_each(|site| site.domain = (0, 0));
            for level in levels.rev().map(u32::from) {
                by_start.clear();
                for cache in caches(metadata).filter(|cache| cache.level == level) {
                    let id = ranges(cache.cpus).next().map_or(0, |range| range.0);
                    by_start.extend(
                        ranges(cache.cpus).map(|(first, last)| (first, (last, (level, id)))),
                    );
                }
                for site in sites.iter_mut().filter(|site| site.domain.0 == 0) {
                    site.domain = find(&by_start, site).unwrap_or_default();
                }
            }
            let is_whole = sites.iter().all(|site| site.domain.0 != 0);
            return is_whole
                .then_some(())
                .ok_or("no such cache is known for some CPU; use --per-die or --per-core");
        }
        _ => return Ok(()),
    };
    sites
        .iter_mut()
        .try_for_each(|site| find(&by_start, site).map(|it| site.domain = it).ok_or(lack))
}

fn find(by_start: &BTreeMap<u32, (u32, (u32, u32))>, site: &CounterSite) -> Option<(u32, u32)> {
    let (_, &(last, domain)) = by_start.range(..=site.cpu?).next_back()?;
    (site.cpu? <= last).then_some(domain)
}
