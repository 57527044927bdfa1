//! The rule of rounds: when a record may be passed on, because no earlier one can still come.
//!
//! A recorder drains the ring buffers in turn, and writes `FINISHED_ROUND` after each turn:
//!
//! ```text
//!   round 1          round 2           round 3
//!   cpu0: 1 2 3      cpu0: 5 6 7       cpu0: 9 10
//!   cpu1:  2 3 [4]   cpu1:  4 5 [8]    cpu1:  ...
//! ```
//!
//! cpu0 was drained first, so round 2 may still hold a record from before 4, the latest of round 1.
//! Round 3 cannot: every ring has been drained since 4 was seen. So the end of a round releases
//! the records up to the latest time of the round before it.

/// Follows the times of records, and says at the end of each round which of them are settled.
#[derive(Debug, Default)]
pub struct Rounds {
    latest: u64,
    latest_of_last_round: u64,
}

impl Rounds {
    /// Takes the time of a record in this round, and returns it. One with none gets the latest so far.
    #[inline(always)]
    pub fn note(&mut self, time: Option<u64>) -> u64 {
        self.latest = self.latest.max(time.unwrap_or(0));
        time.unwrap_or(self.latest)
    }

    /// Ends a round. The records up to and including the returned time can be passed on.
    pub fn end_round(&mut self) -> u64 {
        core::mem::replace(&mut self.latest_of_last_round, self.latest)
    }
}
