//! Events, from the names that users give them to the attributes that the kernel takes.

mod breakpoint;
mod catalog;
mod filter;
mod modifiers;
mod pmu;
mod resolve;
mod sum;
mod syntax;
mod terms;
mod tracefs;

use perfcore_core::format::{Attr, AttrFlags};

use super::CpuThread;
pub use catalog::{Category, Listed, list};
pub(super) use pmu::Pmu;
pub use resolve::parse_events;
pub use sum::Sum;
pub use tracefs::{Tracepoint, field_declarations, matches_glob, mount_point as tracefs};

/// Something to count or sample.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// The name to show, with its modifiers.
    pub name: String,
    /// What the name alone says. Opening the event fills in the rest.
    pub attr: Attr,
    /// Whether it is in one group with the event before it.
    pub is_group_member: bool,
    /// The CPUs that its PMU serves, if not all.
    pub cpus: Option<Vec<u32>>,
    /// Whether its PMU is that of one of several kinds of core, and so counts a thread only while
    /// it runs there. Other PMUs, such as those of memory controllers, count side by side.
    pub is_of_core_kind: bool,
    /// The factor that turns a count into `unit`, if that is not 1.
    pub scale: Option<f64>,
    /// Empty for a plain count.
    pub unit: String,
    /// Set where one name opened on several PMUs, as it does with big and little cores or uncore PMUs.
    pub whole: Option<Whole>,
    /// Set for a tracepoint.
    pub tracepoint: Option<Tracepoint>,
    /// What a tracepoint's fields must be for a hit to count, in the kernel's language.
    pub filter: Option<String>,
    /// Whether the hits in this process are left out.
    pub excludes_self: bool,
    /// Set if it is only there to find waits.
    pub(crate) wait_role: Option<super::WaitRole>,
    /// Whether each hit makes a recorder switch its output.
    pub(crate) is_trigger: bool,
    /// Set for a time that is measured without the kernel's events.
    pub tool: Option<Tool>,
    /// The generic event that this is, whatever its encoding.
    pub generic: Option<(u32, u64)>,
    /// The PMU's own `kind` and `config`, for kernels that cannot aim a generic event at one PMU.
    pub(super) native_encoding: Option<(u32, u64)>,
    /// Whether the user chose among user space, kernel and hypervisor.
    pub(super) has_chosen_levels: bool,
    /// Whether the user chose between host and guest.
    pub(super) has_chosen_host: bool,
    pub(super) wants_most_precise: bool,
    pub(super) binding: CpuBinding,
    /// Set if it measures only the threads in a cgroup.
    pub cgroup: Option<super::Cgroup>,
    /// Whether it stands still until it is told to go on, even when the others start.
    pub starts_paused: bool,
}

/// Which of a thread's places an event is opened at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CpuBinding {
    #[default]
    Any,
    /// The one that follows it from CPU to CPU.
    WithThread,
    /// Those that are each bound to a CPU.
    OnEachCpu,
}

/// The event that the user named, of which an [`Event`] is one PMU's part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whole {
    /// The same for all its parts, and different for each other whole in the list.
    pub id: usize,
    /// The name to show for the sum.
    pub name: String,
}

/// A time in nanoseconds that `stat` takes itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// By the clock.
    Duration,
    /// The command's CPU time in user space.
    UserTime,
    /// The same in the kernel.
    SystemTime,
}

const TOOLS: [(&str, Tool); 3] = [
    ("duration_time", Tool::Duration),
    ("user_time", Tool::UserTime),
    ("system_time", Tool::SystemTime),
];

/// Said of an event that [can never fire](Event::can_never_fire).
pub(super) const NEEDS_KERNEL: &str = "context switches, migrations and tracepoints happen in the kernel, and cannot be measured without it";

impl Event {
    /// Whether it happens only in the kernel, which it leaves out, as `cs:u` does. The kernel opens
    /// such an event, and reports 0.
    pub fn can_never_fire(&self) -> bool {
        // context-switches, cpu-migrations and cgroup-switches.
        let is_of_scheduler =
            matches!((self.attr.kind, self.attr.config), (Attr::KIND_SOFTWARE, 3 | 4 | 11));
        self.attr.flags.has(AttrFlags::EXCLUDE_KERNEL)
            && self.tracepoint.as_ref().map_or(is_of_scheduler, Tracepoint::fires_in_kernel)
    }

    /// Whether it is a generic event that names its PMU in the high half of `config`.
    pub(super) fn has_extended_type(&self) -> bool {
        matches!(self.attr.kind, Attr::KIND_HARDWARE | Attr::KIND_CACHE)
            && self.attr.config >> 32 != 0
    }

    /// Whether it is the processor's cycles, by their generic name.
    pub(super) fn is_cycles(&self) -> bool {
        self.generic == Some((Attr::KIND_HARDWARE, 0))
    }

    /// Makes `cycles` the kernel's own clock, with the same modifiers and terms.
    pub(super) fn become_clock(&mut self) {
        (self.attr.kind, self.attr.config) = (Attr::KIND_SOFTWARE, 0);
        self.attr.flags.set_precise_ip(0);
        self.attr.flags.set(AttrFlags::EXCLUDE_GUEST | AttrFlags::EXCLUDE_HOST, false);
        (self.generic, self.native_encoding) = (Some((Attr::KIND_SOFTWARE, 0)), None);
        (self.scale, self.unit) = (Some(1e-6), "msec".into());
        let rest = self.name.strip_prefix("cpu-cycles").or(self.name.strip_prefix("cycles"));
        self.name = rest.map_or(self.name.clone(), |rest| format!("cpu-clock{rest}"));
    }

    pub(super) fn is_sched_switch(&self) -> bool {
        self.tracepoint.as_ref().is_some_and(|it| it.name == "sched_switch")
    }

    /// Whether `name` is its own or that of its whole, with or without the modifiers.
    pub fn is_named(&self, name: &str) -> bool {
        let mut names = self.whole.iter().map(|whole| &whole.name).chain([&self.name]);
        let is_modified = |rest: &str| rest.starts_with(':') && self.tracepoint.is_none();
        names.any(|own| own.strip_prefix(name).is_some_and(|it| it.is_empty() || is_modified(it)))
    }

    pub(super) fn needs_core_pmu(&self) -> bool {
        let kind = self.generic.map_or(self.attr.kind, |(kind, _)| kind);
        matches!(kind, Attr::KIND_HARDWARE | Attr::KIND_CACHE | Attr::KIND_RAW)
    }

    pub(super) fn is_served_at(&self, place: CpuThread) -> bool {
        let unwanted =
            if place.cpu.is_some() { CpuBinding::WithThread } else { CpuBinding::OnEachCpu };
        self.tool.is_none()
            && self.binding != unwanted
            && self.cpus.as_ref().zip(place.cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }

    /// Shows in the name that modifiers were applied after it was read.
    pub(super) fn add_modifiers(&mut self, letters: &str) {
        let own_colons = usize::from(self.tracepoint.is_some());
        let whole = self.whole.as_mut().map(|whole| &mut whole.name);
        for name in whole.into_iter().chain([&mut self.name]) {
            if !name.contains('/') && name.matches(':').count() == own_colons {
                name.push(':');
            }
            name.push_str(letters);
        }
    }
}

#[cfg(test)]
mod tests;
