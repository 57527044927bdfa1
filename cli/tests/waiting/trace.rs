//! `trace`.

use std::collections::BTreeMap;

use crate::support::Sandbox;
use crate::{assert_has, text, with_program, words_of};

/// What `trace ./waits calls 7` shows on any machine.
#[track_caller]
pub fn assert_calls_are_shown(trace: &str, is_64_bit: bool) {
    let line = |part: &str| words_of(trace, part)[3..].join(" ");
    assert_eq!(trace.matches(" getppid() ").count(), 7, "{trace}");
    assert_has(&line("[continued]"), "execve() = 0");
    assert_has(&line("write(fd: 77, buf: 0x"), "count: 3) = -1 EBADF (Bad file descriptor)");
    assert_has(&line("flags: RDWR|CLOEXEC"), "openat(dfd: CWD, filename: ");
    assert_has(&line("flags: RDWR|CLOEXEC"), "= -1 ENOENT (No such file or directory)");
    let map = line("len: 12288, prot: READ, flags: PRIVATE|ANONYMOUS, fd: -1");
    assert_has(&map, if is_64_bit { " mmap(" } else { " mmap2(" });
    assert!(map.rsplit_once("= 0x").unwrap().1.len() <= if is_64_bit { 12 } else { 8 }, "{map}");
    assert!(!line("sigreturn(").ends_with('?') && !trace.contains("syscall_"), "{trace}");
    assert!(line("exit_group(error_code: 3)").ends_with("= ?"));
    assert!(!trace.contains('\x1b'));
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn each_call_has_its_name_its_arguments_and_its_result() {
    let ran = with_program("cc").perfcore("trace ./waits calls 7");
    assert_eq!(ran.status, Some(3));
    assert_calls_are_shown(&ran.stderr, true);
    let format =
        std::fs::read_to_string("/sys/kernel/tracing/events/syscalls/sys_enter_openat/format");
    // The kernel puts dots in place of control characters.
    let is_given = format.unwrap().contains("__filename_val");
    assert_eq!(ran.stderr.contains(r#"filename: "no .[1msuch.file""#), is_given, "{}", ran.stderr);
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn flags_choose_the_calls() {
    let sandbox = with_program("cc");
    let names = |flags: &str| {
        sandbox.perfcore(&format!("trace -o out {flags} ./waits calls 2")).assert_says(3, "");
        let out = text(&sandbox, "out");
        let name =
            |line: &str| line.split_once("): ")?.1.split([' ', '(']).nth(1).map(str::to_owned);
        Vec::from_iter(out.lines().filter_map(name))
    };
    assert_eq!(names("-e getpp*,write"), ["getppid", "getppid", "write"]);
    assert_eq!(names("-e write,getppid,rt_sigreturn -e !getppid"), ["write", "rt_sigreturn"]);
    assert_eq!(names("-e write,getppid --failure"), ["write"]);
    assert_eq!(names("-e sched:sched_process_exec"), ["sched:sched_process_exec"]);
    let others = names("-e !getppid");
    assert!(others.contains(&"write".into()) && !others.contains(&"getppid".into()));
    assert!(names("--duration 199").contains(&"clock_nanosleep".into()));
    assert_eq!(names("--duration 100000"), [""; 0]);
}

#[test]
fn a_wrong_call_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.perfcore("trace -e opnat touch ran").assert_says(2, "did you mean openat?");
    sandbox.perfcore("trace --duration -1 touch ran").assert_says(2, "milliseconds");
    sandbox.perfcore("trace -F all touch ran").assert_says(2, "lacks Linux perf's option -F");
    assert!(!sandbox.path("ran").exists());
}

/// The calls and the errors of each row.
fn counts(summary: &str) -> BTreeMap<&str, [&str; 2]> {
    let rows = summary.lines().filter(|line| line.ends_with('%') && !line.contains("events"));
    let rows = rows.map(|line| Vec::from_iter(line.split_whitespace()));
    rows.map(|words| (words[0], [words[1], words[2]])).collect()
}

#[test]
#[ignore = "needs compiler, root, tracefs, perf"]
fn the_summary_counts_as_perfs_does() {
    let sandbox = with_program("cc");
    let [ours, theirs] = ["perfcore", "perf"]
        .map(|it| sandbox.shell(&format!("{it} trace -m 4096 -s ./waits calls 500")).stderr);
    let (mut our_counts, mut their_counts) = (counts(&ours), counts(&theirs));
    assert_eq!([our_counts["getppid"], our_counts["write"]], [["500", "0"], ["1", "1"]]);
    // perf drops the return of this call, whose number is gone by then.
    assert_eq!(our_counts.remove("rt_sigreturn"), Some(["1", "0"]));
    their_counts.retain(|_, counts| counts[0] != "0");
    assert_eq!(our_counts, their_counts);
    let heading = |text: &str| {
        Vec::from_iter(text.lines().skip_while(|it| !it.contains("syscall ")).take(3)).join("\n")
    };
    assert_eq!(heading(&ours), heading(&theirs));
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn running_processes_and_the_whole_machine_are_traced() {
    let sandbox = with_program("cc");
    let looping = "sh -c 'while :; do ./waits calls 1; done' & trap 'kill $!' EXIT";
    let until_seen = "perfcore trace -e getppid,write -o out $target & tracer=$!
        n=0; until grep -qs 'fd: 77' out || [ $((n += 1)) = 600 ]; do sleep 0.1; done
        kill -TERM $tracer; wait $tracer; echo $tracer";
    for target in ["-p $!", "-a"] {
        let line = format!(
            "rm -f out; {looping}; trap \"kill $!\" EXIT; target=\"{target}\"; {until_seen}"
        );
        let tracer = sandbox.shell(&line).ok();
        assert_has(&text(&sandbox, "out"), "write(fd: 77");
        assert!(!text(&sandbox, "out").contains(&format!("perfcore/{} ", tracer.trim())));
    }
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_call_that_hangs_is_shown_before_it_returns() {
    let sandbox = with_program("cc");
    let line = "perfcore trace -e futex -o out ./waits deadlock 1 &
        n=0; until grep -qs 'waits/.*WAIT|PRIVATE.*) \\.\\.\\.$' out; do sleep 0.1; [ $((n += 1)) != 600 ]; done
        kill -TERM $!; wait $!";
    sandbox.shell(line).ok();
    assert_eq!(text(&sandbox, "out").matches(") ...\n").count(), 2);
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn losses_are_counted() {
    let work = crate::unwatched("./waits calls 5000");
    let ran = with_program("cc").shell(&format!("perfcore trace -s -m 8 {work}"));
    assert!(words_of(&ran.stderr, "records were lost")[2].parse::<u64>().unwrap() > 9000);
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn an_exec_from_a_second_thread_is_one_call() {
    let trace = with_program("cc").perfcore("trace -e execve ./waits exec 0").stderr;
    let lines = Vec::from_iter(trace.lines());
    assert!(
        lines.len() == 2 && lines[1].contains(" ms): sleep/") && lines[1].ends_with("= 0"),
        "{trace}"
    );
}
