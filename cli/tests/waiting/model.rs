//! Random schedules, whose times are summed here a millisecond at a time.

use std::collections::BTreeMap;

use perfcore_core::Endian;

use crate::support::scheduler::*;
use crate::{report, words_of};

const NAMES: [&[u8]; 5] = [b"a", b"b", b"c", b"d", b"e"];
const LENGTH: u64 = 200;

#[derive(Default)]
struct Truth {
    /// For each millisecond of each thread since it first ran: when it began, and `TID STATE`.
    moments: Vec<(u64, String)>,
    /// For each thread, how often it got a CPU and the longest delay.
    delays: BTreeMap<u32, (u64, u64)>,
}

fn simulate(seed: u64) -> (Scheduler, Truth) {
    let mut random = fastrand::Rng::with_seed(seed);
    let endian = if random.bool() { Endian::Big } else { Endian::Little };
    let (mut scheduler, mut truth) =
        (Scheduler::new(&NAMES, endian, random.bool()), Truth::default());
    // Each thread's state, and since when.
    let mut threads = BTreeMap::<u32, (&str, u64)>::new();
    for time in 0..LENGTH {
        let (cpu, tid) = (random.u32(..2), random.u32(10..15));
        let running = scheduler.running[cpu as usize];
        let (state, since) = threads.get(&tid).copied().unwrap_or(("runnable", time));
        if matches!(state, "sleeping" | "uninterruptible") {
            scheduler.at(time, cpu).wake(tid, running == 0 || random.bool());
            threads.insert(tid, ("runnable", time));
        } else {
            let next = if state == "runnable" { tid } else { 0 };
            let ends = [
                (SLEEPING, "sleeping"),
                (UNINTERRUPTIBLE, "uninterruptible"),
                (PREEMPTED, "runnable"),
            ];
            let (bits, name) = ends[random.usize(..3)];
            if running == 0 && next == 0 {
                scheduler.at(time, cpu).wake(tid, true);
            } else {
                scheduler.at(time, cpu).switch(if running == 0 { 0 } else { bits }, LOCK, next);
            }
            threads.extend([(running, (name, time)), (next, ("running", time))]);
            threads.remove(&0);
            let (count, longest) = truth.delays.entry(next).or_default();
            (*count, *longest) = (*count + 1, (time - since).max(*longest));
        }
        let states = threads.iter().filter(|_| time + 1 < LENGTH);
        truth.moments.extend(states.map(|(tid, (state, _))| (time, format!("{tid} {state}"))));
    }
    truth.delays.remove(&0);
    (scheduler, truth)
}

#[test]
fn wall_time_gives_each_thread_its_time_in_each_state() {
    for seed in 0..20 {
        let (mut scheduler, truth) = simulate(seed);
        let sandbox = scheduler.sandbox();
        for range in [0..LENGTH, 3 * seed..60 + 5 * seed] {
            let mut expected = BTreeMap::new();
            for (_, row) in truth.moments.iter().filter(|(time, _)| range.contains(time)) {
                *expected.entry(row.clone()).or_default() += MILLISECOND;
            }
            let flags = format!("--time 2.{:03},2.{:03}999999", range.start, range.end - 1);
            assert_eq!(report(&sandbox, "wall-time", "tid,state", &flags), expected, "seed {seed}");
        }
    }
}

#[test]
fn latency_counts_each_turn_and_finds_the_longest_delay() {
    for seed in 0..20 {
        let (mut scheduler, truth) = simulate(seed);
        let ran = scheduler.sandbox().perfcore("sched latency");
        assert_eq!(ran.stderr, "");
        for (tid, (count, longest)) in truth.delays {
            let row = words_of(&ran.stdout, &format!(":{tid} "));
            assert_eq!(
                [row[5], row[12]],
                [count.to_string(), format!("{longest}.000")],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn damage_is_survived() {
    let (mut scheduler, mut random) = (simulate(1).0, fastrand::Rng::with_seed(1));
    let (sandbox, whole) = (scheduler.sandbox(), scheduler.builder.file().unwrap());
    for _ in 0..30 {
        let mut damaged = whole.to_vec();
        (0..60).for_each(|_| {
            damaged[random.usize(whole.len() / 20..whole.len() * 9 / 10)] = random.u8(..)
        });
        sandbox.write("perf.data", damaged);
        for line in
            ["sched latency", "sched timehist -S -w", "report --stdio -s waker,state,next_pid"]
        {
            let ran = sandbox.perfcore(line);
            assert!(matches!(ran.status, Some(0 | 1)), "{line}: {}", ran.stderr);
        }
    }
}
