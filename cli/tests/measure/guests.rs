//! The static binaries on emulated devices, as root and as a user who is not.

use crate::support::{Guest, Sandbox};
use crate::{assert_has, assert_near, counts, samples, share_of_whole_stacks, text, with_programs};

/// Each step leaves its output in a file of its name.
pub const STEP: &str = r#"step() { name=$1; shift; "$@" >$name 2>&1; echo "status $?" >>$name; }"#;

/// One boot runs all of this.
const STEPS: &str = r#"
as_user() { step $1 su user -c "cd /job/home; $2"; }
json() { ./perfcore report --json --no-children --sort sym -i $1.data >$1.json; }
setting() { echo $2 >/proc/sys/kernel/$1; }
# Emulated interrupts are slow, and the kernel would lower the rate for that.
setting perf_cpu_time_max_percent 0
record="./perfcore record -N -F 1000"

step faults ./perfcore stat -x, -e faults ./work fault 2000
step list ./perfcore list hw 'sched_s*'
step plain $record -o plain.data ./work rounds 300; json plain
step dwarf $record -e cpu-clock --call-graph dwarf -o dwarf.data ./work rounds 600
step stacks ./perfcore script -i dwarf.data -F ip,sym
step traced ./perfcore record -N -e 'sched:sched_process_e*' -o traced.data ./work spin 0
step fields ./perfcore script -i traced.data

mkdir small; mount -t tmpfs -o size=64k none small
step full $record -e faults/period=1/ -o small/full.data sh -c './work fault 3000; exec sleep 100'
cp small/full.data .; umount small; json full
step descriptors sh -c 'ulimit -n 16; ./perfcore stat -a -e cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs touch ran'
step raised sh -c 'ulimit -Sn 16; ./perfcore stat -a -e cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs true'

mkdir -p /etc home; echo 'user:x:1000:1000::/none:/bin/sh' >/etc/passwd; chmod 755 / /job; chmod 777 home
setting perf_event_paranoid 3
as_user forbidden '../perfcore stat touch ran'
setting perf_event_paranoid 2
as_user user_stat '../perfcore stat -e faults ../work fault 1000'
as_user user_record ".$record ../work rounds 100 && ../perfcore report --stdio"
as_user user_all '../perfcore record -a touch ran'
as_user user_other '../perfcore record -p 1 touch ran'
as_user user_tracepoint '../perfcore stat -e sched:sched_switch touch ran'
as_user user_ring 'ulimit -l 0; ../perfcore record -m 16M true'
setting perf_event_paranoid 1; setting kptr_restrict 2
as_user user_hidden '../perfcore record true'
tail -n 12 plain dwarf traced full user_record
"#;

/// Cycles are counted as the guest's clock ticks, so they are compared for each unit of CPU time.
const MULTIPLEXING: &str = "
# The first run pays for the emulator's translation of the kernel, outside the PMU's time.
step warm_up ./perfcore stat -e task-clock,cycles ./work spin 100
# Nothing counts while the emulator changes turns, which loses 3% of the usual short ones.
for pmu in /sys/bus/event_source/devices/arm*; do echo 20 >$pmu/perf_event_mux_interval_ms; done
c=cycles,cycles,cycles
for run in 1 2 3; do
    step alone$run ./perfcore stat -x, -e task-clock,cycles ./work spin 1000
    step twelve$run ./perfcore stat -x, -e task-clock,$c,$c,$c,$c ./work spin 2000
done
";

fn boot(guest: Guest, first_steps: &str) -> Sandbox {
    let sandbox = with_programs(Some(guest));
    let ran = sandbox.in_guest(guest, &format!("{STEP}{first_steps}{STEPS}")).ok();
    println!("{ran}");
    for (step, parts) in [
        ("list", &["sched:sched_switch", "status 0"][..]),
        ("dwarf", &["% of them whole", "status 0"]),
        ("fields", &["sched:sched_process_exec: filename=./work pid="]),
        ("full", &["No space left on device", "what was written can be read", "status 1"]),
        ("descriptors", &["run `ulimit -n ", "status 1"]),
        ("raised", &["status 0"]),
        (
            "forbidden",
            &["perf_event_paranoid is 3", "sysctl kernel.perf_event_paranoid=2", "status 1"],
        ),
        (
            "user_stat",
            &["user space only", "perf_event_paranoid=1", " 1,0", "faults:u", "status 0"],
        ),
        ("user_record", &["user space only", "[.] loop", "status 0"]),
        ("user_all", &["sysctl kernel.perf_event_paranoid=0", "status 1"]),
        ("user_other", &["belongs to another user", "status 1"]),
        ("user_tracepoint", &["run as root", "status 1"]),
        ("user_ring", &["has 512 KiB, not 16384 KiB", "ulimit -l", "status 0"]),
        ("user_hidden", &["kptr_restrict is 2", "sysctl kernel.kptr_restrict=0", "status 0"]),
    ] {
        parts.iter().for_each(|part| assert_has(&text(&sandbox, step), part));
    }
    assert!(!sandbox.path("ran").exists() && !sandbox.path("home/ran").exists());
    assert_near(counts(&text(&sandbox, "faults"), "faults")[0], 2000.0);
    let report = |name| serde_json::from_slice(&sandbox.read(name)).unwrap();
    assert!(samples(&report("plain.json"), "sym", "loop") > 50);
    assert!(samples(&report("full.json"), "sym", "main") > 1000);
    assert!(share_of_whole_stacks(&text(&sandbox, "stacks")) >= 0.99);
    let by_perf = sandbox.shell("perf script -i traced.data");
    assert!(!by_perf.stderr.contains("Error"), "{}", by_perf.stderr);
    assert_has(&by_perf.ok(), "filename=./work pid=");
    sandbox
}

#[test]
#[ignore = "needs compiler, perf, amd64-guest"]
fn amd64() {
    assert_has(&text(&boot(Guest::Amd64, ""), "plain"), "cpu-clock is sampled instead");
}

#[test]
#[ignore = "needs cross, perf, armhf-guest"]
fn armhf() {
    boot(Guest::Armhf, "");
}

#[test]
#[ignore = "needs cross, perf, arm64-guest"]
fn arm64_where_twelve_events_share_seven_counters() {
    let sandbox = boot(Guest::Arm64, MULTIPLEXING);
    assert_has(&text(&sandbox, "list"), "cycles OR cpu-cycles");
    assert_has(&text(&sandbox, "plain.json"), r#""name": "cycles""#);
    let [alone, twelve] = ["alone", "twelve"].map(|step| median_rates(&sandbox, step));
    assert_eq!((twelve.len(), text(&sandbox, "twelve1").matches(",100.00,").count()), (12, 1));
    twelve.iter().for_each(|&rate| assert_near(rate, alone[0]));
}

/// Each event's cycles for a unit of CPU time. The emulated counters jump on rare occasions, so
/// this is the median of three runs.
fn median_rates(sandbox: &Sandbox, step: &str) -> Vec<f64> {
    let runs = [1, 2, 3].map(|run| {
        let csv = text(sandbox, &format!("{step}{run}"));
        println!("{csv}");
        (counts(&csv, "cycles"), counts(&csv, "task-clock")[0])
    });
    let median = |event: usize| {
        let mut rates = runs.each_ref().map(|(cycles, time)| cycles[event] / time);
        rates.sort_by(f64::total_cmp);
        rates[1]
    };
    (0..runs[0].0.len()).map(median).collect()
}
