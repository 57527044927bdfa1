//! Follows CPUs that go offline and come back, as they do on a phone and over a suspend.
//!
//! A thread's events can be opened for a CPU that is offline, and they last. A CPU's own events
//! cannot, and they end for good when it goes. So those are opened again each time that it returns.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use super::open::Opened;
use super::{Notes, Scope, System, sys};

/// Watches the CPUs of a target.
#[derive(Debug)]
pub(super) struct Hotplug {
    system: System,
    cpus: Vec<WatchedCpu>,
    /// Where the kernel announces devices. It does not in a container or after a suspend.
    uevents: Option<File>,
    /// What the measurement lacks, of CPUs that came and of threads that started.
    pub notes: Notes,
}

#[derive(Debug)]
struct WatchedCpu {
    number: u32,
    /// Whether it has been online since its events were opened.
    is_settled: bool,
    /// A file in sysfs that can no longer be read once the CPU has been offline, however briefly.
    witness: Option<File>,
}

impl Hotplug {
    /// Call it before the events are opened, so that no change goes unseen.
    pub fn new(system: &System, scope: &Scope, cpus: &[Option<u32>], online: &[u32]) -> Self {
        let is_by_cpu = *scope == Scope::Everything;
        let watch = |&number: &u32| WatchedCpu {
            number,
            is_settled: online.contains(&number),
            witness: is_by_cpu.then(|| witness(system, number)).flatten(),
        };
        Hotplug {
            system: system.clone(),
            cpus: cpus.iter().flatten().map(watch).collect(),
            uevents: is_by_cpu.then(sys::uevent_socket).and_then(Result::ok),
            notes: Notes::default(),
        }
    }

    /// Takes note of CPUs that went offline while `opened` was being opened.
    pub fn check(&mut self, opened: &Opened) {
        let is_by_cpu = opened.target.scope == Scope::Everything;
        for cpu in self.cpus.iter_mut().filter(|_| is_by_cpu) {
            let index = opened.places.iter().position(|place| place.cpu == Some(cpu.number));
            cpu.is_settled &= index.is_none_or(|index| is_whole(opened, index));
        }
    }

    /// Becomes readable when [`Hotplug::follow`] may have work.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.uevents.as_ref().map(File::as_fd)
    }

    /// Opens the events of the CPUs that have come, and returns their places. They are stopped.
    pub fn follow(&mut self, opened: &mut Opened) -> Vec<usize> {
        while self.uevents.as_ref().is_some_and(|mut it| it.read(&mut [0]).is_ok_and(|n| n > 0)) {}
        let (mut online, mut reopened) = (None, Vec::new());
        for cpu in &mut self.cpus {
            let number = cpu.number;
            cpu.is_settled &= cpu.witness.as_ref().is_none_or(|it| it.read_at(&mut [0], 0).is_ok());
            if cpu.is_settled
                || !online.get_or_insert_with(|| self.system.online_cpus()).contains(&number)
            {
                continue;
            }
            let Some(index) = opened.places.iter().position(|it| it.cpu == Some(number)) else {
                continue;
            };
            let mut failure = None;
            if opened.target.scope == Scope::Everything {
                cpu.witness = witness(&self.system, number);
                match opened.open_place(index, &mut self.notes) {
                    Ok(true) => reopened.push(index),
                    // It is still on its way, up or down.
                    Ok(false) => continue,
                    Err(error) => failure = Some(error.to_string()),
                }
            }
            cpu.is_settled = true;
            let lacks_pmu = || "its PMU was not known at the start".to_owned();
            match failure.or_else(|| (!has_core_pmu(opened, number)).then(lacks_pmu)) {
                _ if !opened.target.measures(opened.places[index]) => {}
                Some(cause) => self.notes.add(format!(
                    "CPU {number} came online, and is not measured: {cause}; bring it online first"
                )),
                None if reopened.is_empty() => {}
                None => self.notes.add(format!(
                    "CPU {number} came online, and is measured from a moment later, 0.2 s at most"
                )),
            }
        }
        // At the end, look for any that were not even fitted at the start.
        if !opened.is_enabled.get() && !self.cpus.is_empty() && opened.target.cpus.is_none() {
            let is_new = |&number: &u32| self.cpus.iter().all(|cpu| cpu.number != number);
            for number in self.system.online_cpus().into_iter().filter(is_new) {
                self.notes.add(format!("CPU {number} was added meanwhile, and is not measured"));
            }
        }
        reopened
    }
}

/// The kernel removes a CPU's topology when it goes offline, and makes it anew when it returns.
fn witness(system: &System, cpu: u32) -> Option<File> {
    File::open(system.topology_file(cpu, "core_id")).ok()
}

/// Whether every event that belongs at a place is open there.
fn is_whole(opened: &Opened, index: usize) -> bool {
    let place = opened.places[index];
    let mut belonging = opened.events.iter().filter(|open| {
        open.unsupported.is_none() && !open.event.is_group_member && open.event.is_served_at(place)
    });
    !opened.target.measures(place) || belonging.all(|open| open.slots[index].file.is_some())
}

/// Whether a CPU has its part of the hardware events, if there are any. Not every driver tells which
/// PMU serves a CPU that is offline.
fn has_core_pmu(opened: &Opened, cpu: u32) -> bool {
    let supported = opened.events.iter().filter(|open| open.unsupported.is_none());
    let mut hardware = supported.filter(|open| open.event.needs_core_pmu()).peekable();
    hardware.peek().is_none()
        || hardware.any(|open| {
            let mut slots = open.slots.iter().zip(&opened.places);
            slots.any(|(slot, place)| place.cpu == Some(cpu) && slot.file.is_some())
        })
}
