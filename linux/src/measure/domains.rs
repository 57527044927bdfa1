//! The feature sections that say which CPUs share a cluster, a cache or a memory node.

use perfcore_core::format::{Feature, Metadata};

use super::system::{names_in, parse_cpu_list, read_cpu_list, read_value};
use super::{Result, System, describe_topology};
use crate::file::text_of;

/// Says all that [`describe_topology`] does, and adds those three.
pub fn describe_domains(system: &System, metadata: &mut Metadata) -> Result<()> {
    describe_topology(system, metadata)?;
    metadata.encode_feature(Feature::CLUSTERS, &mut |_, out| {
        let cluster = |cpu| read_value(system.topology_file(cpu, "cluster_id")).unwrap_or(u32::MAX);
        (0..system.cpu_count()).try_for_each(|cpu| out.u32(cluster(cpu)))
    })?;
    describe_nodes(system, metadata)?;
    describe_caches(system, metadata)
}

fn describe_nodes(system: &System, metadata: &mut Metadata) -> Result<()> {
    let folder = system.path("devices/system/node");
    let Some(nodes) = read_cpu_list(folder.join("online")) else { return Ok(()) };
    Ok(metadata.encode_feature(Feature::NUMA_TOPOLOGY, &mut |_, out| {
        out.count(nodes.len())?;
        for &node in &nodes {
            let text = |name| text_of(folder.join(format!("node{node}/{name}")));
            let memory = text("meminfo");
            let kib = |key| memory.split_once(key)?.1.split_whitespace().next()?.parse().ok();
            out.u32(node)?;
            out.words(["MemTotal:", "MemFree:"].map(|key| kib(key).unwrap_or(0)))?;
            out.counted_string(text("cpulist").trim().as_bytes())?;
        }
        Ok(())
    })?)
}

fn describe_caches(system: &System, metadata: &mut Metadata) -> Result<()> {
    const VERSION: u32 = 1;
    let mut caches = Vec::new();
    for cpu in system.online_cpus() {
        let folder = system.path(format!("devices/system/cpu/cpu{cpu}/cache"));
        for index in names_in(&folder).iter().filter(|name| name.starts_with("index")) {
            let text = |name: &str| text_of(folder.join(index).join(name)).trim().to_owned();
            let cpus = text("shared_cpu_list");
            // Each cache is listed once, for the first of its CPUs.
            if parse_cpu_list(&cpus).is_some_and(|cpus| cpus[0] == cpu) {
                let numbers =
                    ["level", "coherency_line_size", "number_of_sets", "ways_of_associativity"];
                let numbers = numbers.map(|name| text(name).parse().unwrap_or(0));
                let at = caches.partition_point(|other: &([u32; 4], _)| other.0[0] <= numbers[0]);
                caches.insert(at, (numbers, [text("type"), text("size"), cpus]));
            }
        }
    }
    if caches.is_empty() {
        return Ok(());
    }
    Ok(metadata.encode_feature(Feature::CACHE, &mut |_, out| {
        out.pair(VERSION, caches.len() as u32)?;
        caches.iter().try_for_each(|(numbers, texts)| {
            numbers.iter().try_for_each(|&number| out.u32(number))?;
            texts.iter().try_for_each(|text| out.counted_string(text.as_bytes()))
        })
    })?)
}
