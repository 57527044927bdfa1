//! Follows every process with a name or a user, now and later. The kernel has no such target.
//!
//! ```text
//!                        +-> Attachments: events of its own for each, from when it is found
//! /proc -> Scanner ------+
//!                        +-> ProcessFilter: whole CPUs are sampled, and other records dropped
//! ```

mod attachments;
mod filter;
mod names;
mod scanner;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfcore_core::escape::Text;

use super::{Counters, Error, Event, Notes, Result, Sampler, Sampling, System, Target};
use super::{counters, sampler, status_field};
pub(super) use attachments::Attachments;
pub(super) use filter::ProcessFilter;
use scanner::Scanner;

type OpenSampler =
    fn(&Matcher, &System, &[Event], &Target, &Sampling, &mut Notes) -> Result<Sampler>;
type OpenCounters = fn(&Matcher, &System, &[Event], &Target, &mut Notes) -> Result<Counters>;

/// Chooses processes by name and user, and keeps count of them. This process is never chosen.
#[derive(Clone)]
pub struct Matcher {
    shared: Arc<Shared>,
    // These are pointers so that a program which makes no matcher links none of this.
    pub(super) processes: fn(&Matcher) -> Vec<u32>,
    pub(super) open_sampler: OpenSampler,
    pub(super) open_counters: OpenCounters,
}

struct Shared {
    names: Vec<Vec<u8>>,
    user: Option<u32>,
    tally: Mutex<Tally>,
}

/// What became of the processes that matched.
#[derive(Default)]
struct Tally {
    has_followed: bool,
    refused: u64,
    first_refusal: Option<Error>,
    /// Those that kept starting threads while their events were opened.
    unsettled: u64,
}

impl Matcher {
    /// Takes the processes with any of `names`, if there are some, and with the real user ID `user`.
    pub fn new(names: Vec<Vec<u8>>, user: Option<u32>) -> Self {
        Matcher {
            shared: Arc::new(Shared { names, user, tally: Mutex::default() }),
            processes: |matcher| Scanner::new(matcher).scan().matching,
            open_sampler: sampler::open_matching,
            open_counters: counters::open_matching,
        }
    }

    /// Whether any process has matched so far.
    pub fn has_matched(&self) -> bool {
        let tally = self.tally();
        tally.has_followed || tally.refused > 0
    }

    /// What has matched so far, and is not measured.
    pub fn gaps(&self) -> Vec<String> {
        let Tally { refused, first_refusal, unsettled, .. } = &*self.tally();
        let refused = first_refusal.iter().map(|first| {
            format!("{refused} of the processes {self} could not be measured: {first}")
        });
        let unsettled = (*unsettled > 0).then(|| {
            format!(
                "{unsettled} of the processes {self} kept starting threads, so some may be missing"
            )
        });
        refused.chain(unsettled).collect()
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.shared.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the process has ended.
    fn takes_user_of(&self, pid: u32) -> Option<bool> {
        let Some(user) = self.shared.user else { return Some(true) };
        Some(status_field(pid, "Uid")?.split_whitespace().next()?.parse() == Ok(user))
    }

    fn takes_name(&self, comm: &[u8], command_line: &[u8]) -> bool {
        let wanted = &self.shared.names;
        wanted.is_empty() || wanted.iter().any(|name| names::is_named(name, comm, command_line))
    }
}

/// What follows the word "process", such as `named sshd`.
impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { names, user, .. } = &*self.shared;
        for (index, name) in names.iter().enumerate() {
            write!(f, "{} '{}'", if index == 0 { "named" } else { " or" }, Text(name))?;
        }
        let space = if names.is_empty() { "" } else { " " };
        user.iter().try_for_each(|user| write!(f, "{space}of user {user}"))
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Matcher {}
