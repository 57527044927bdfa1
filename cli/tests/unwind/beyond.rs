//! Stacks that go on beyond their copy, or beyond what the kernel follows.

use crate::support::{Guest, Ran, Sandbox};

const RECORD: &str = "record -N -e cpu-clock:u -F 500 --duration 1";

fn deep(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("deep.c", include_str!("deep.c"));
    sandbox.shell(&format!("gcc -O2 {flags} deep.c -o deep")).ok();
    sandbox
}

/// Each distinct stack that has `function`, from its outermost frame on. There is at least one.
#[track_caller]
fn stacks_with(sandbox: &Sandbox, options: &str, function: &str) -> Vec<String> {
    let folded = sandbox.perfcore(&format!("export --format folded --no-inline {options}")).ok();
    let stacks = folded.lines().map(|line| line.split_once(';').unwrap().1);
    let stacks = stacks.map(|stack| format!(";{};", stack.rsplit_once(' ').unwrap().0));
    let stacks: Vec<_> = stacks.filter(|it| it.contains(&format!(";{function};"))).collect();
    assert!(!stacks.is_empty(), "no {function} in {folded}");
    stacks
}

#[track_caller]
fn assert_all(stacks: &[String], part: &str) {
    assert!(stacks.iter().all(|stack| stack.contains(part)), "{part}: {stacks:#?}");
}

#[track_caller]
fn assert_silent_on(ran: &Ran, part: &str) {
    assert!(!ran.stderr.contains(part), "{ran:?}");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_frame_larger_than_any_copy_is_crossed() {
    let sandbox = deep("");
    let recorded = sandbox.perfcore(&format!("{RECORD} --call-graph dwarf ./deep huge"));
    assert!(recorded.stderr.contains("Continued"), "{recorded:?}");
    let stacks = stacks_with(&sandbox, "", "spin");
    assert_all(&stacks, ";_start;");
    assert_all(&stacks, ";main;above_huge;huge;spin;");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_job_that_only_a_pointer_leads_to_is_no_obstacle() {
    let sandbox = deep("-DPOOL");
    // The program outlives the recorder, which must read it anew for each sample.
    let record = format!("perfcore {RECORD} --call-graph dwarf -p $!");
    sandbox.shell(&format!("./deep huge & sleep 0.2; {record}; kill $!")).ok();
    assert_all(&stacks_with(&sandbox, "", "spin"), ";main;above_huge;huge;spin;");
}

#[test]
#[ignore = "needs compiler, events"]
fn a_recursion_is_continued_from_earlier_samples_to_its_true_depth() {
    // Each sample must overlap the one before, so even a fast processor needs several on the way down.
    let sandbox = deep("-DONE_CALLER -DTURNS_PER_LEVEL=400000");
    sandbox.perfcore(&format!("{RECORD} --call-graph dwarf,32768 --no-unwind ./deep both"));
    let mut stacks = stacks_with(&sandbox, "", "under_left");
    stacks.retain(|stack| stack.contains(";main;"));
    assert!(!stacks.is_empty());
    assert_all(&stacks, &format!(";main;left;{}under_left;", "descend;".repeat(101)));
}

#[test]
#[ignore = "needs compiler, events"]
fn equal_frames_under_two_callers_get_neither() {
    for flags in ["", "-DBY_POINTER"] {
        let sandbox = deep(flags);
        for mode in ["dwarf", "dwarf,32768 --no-unwind"] {
            let recorded = sandbox.perfcore(&format!("{RECORD} --call-graph {mode} ./deep both"));
            assert_silent_on(&recorded, "dwarf,65528");
            // The trap is set: a whole stack has the very frames at which the others are cut.
            stacks_with(&sandbox, "", &format!("left{}", ";descend".repeat(20)));
            for leaf in ["under_left", "under_right"] {
                let stacks = stacks_with(&sandbox, "", leaf);
                assert!(stacks.iter().all(|it| it.starts_with(";descend;")), "{flags} {stacks:#?}");
            }
        }
    }
}

/// The callers take turns about every millisecond, and a few times a second.
fn assert_no_caller_is_invented(flags: &str) {
    for turns in [500_000, 100_000_000] {
        let sandbox = Sandbox::new();
        sandbox.write("rivals.c", include_str!("rivals.c"));
        let build =
            "gcc -O2 -fomit-frame-pointer -fno-toplevel-reorder -pthread rivals.c -o rivals";
        sandbox.shell(&format!("{build} -DTURNS={turns} {flags}")).ok();
        sandbox.perfcore(&format!("{RECORD} --call-graph dwarf ./rivals"));
        let stacks = stacks_with(&sandbox, "", "big");
        for (caller, leaf) in [(";from_a;", ";under_b;"), (";from_b;", ";under_a;")] {
            let is_wrong = |stack: &String| stack.contains(caller) && stack.contains(leaf);
            assert!(!stacks.iter().any(is_wrong), "{flags} {turns} {stacks:#?}");
        }
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn a_function_whose_address_is_taken_gets_no_caller() {
    assert_no_caller_is_invented("-DPOINTER_IN_DATA");
    assert_no_caller_is_invented("-DPOINTER_IN_CODE");
    assert_no_caller_is_invented("-DPOINTER_IN_CODE -fno-pie -no-pie");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_tail_call_hides_no_second_caller() {
    assert_no_caller_is_invented("-DTHREAD_TAIL_CALL");
    assert_no_caller_is_invented("-DSHORT_JUMP");
}

#[test]
#[ignore = "needs compiler, root"]
fn unequal_frames_with_equal_sums_get_no_caller() {
    assert_no_caller_is_invented("-DEQUAL_SUMS");
}

#[test]
#[ignore = "needs compiler, events"]
fn frame_pointers_tell_two_callers_apart_beyond_the_copy() {
    let sandbox = deep("-fno-omit-frame-pointer -O0");
    sandbox.perfcore(&format!("{RECORD} --call-graph dwarf,8192 ./deep both"));
    for side in ["left", "right"] {
        let expected = format!(";main;{side};{}under_{side};", "descend;".repeat(101));
        assert_all(&stacks_with(&sandbox, "", &format!("under_{side}")), &expected);
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_larger_copy_is_advised_only_where_it_can_help() {
    let sandbox = deep("");
    let record =
        |what| sandbox.perfcore(&format!("{RECORD} --call-graph dwarf,8192 ./deep {what}"));
    assert!(
        record("both")
            .stderr
            .contains("outrun the stack copy; record with --call-graph dwarf,65528")
    );
    let on_alternate_stack = record("signal");
    assert!(on_alternate_stack.stderr.contains("in another stack"), "{on_alternate_stack:?}");
    assert_silent_on(&on_alternate_stack, "dwarf,65528");
}

#[test]
#[ignore = "needs compiler, events"]
fn callchains_that_are_cut_or_empty_are_told_of() {
    for (flags, mode, said) in [
        ("-O0", "fp,50", "at 50 frames"),
        ("-O0", "fp", ""),
        ("-fomit-frame-pointer", "fp", "frame pointers gave no caller"),
    ] {
        let sandbox = deep(flags);
        let record = RECORD.replace("500", "4000");
        let recorded = sandbox.perfcore(&format!("{record} --call-graph {mode} ./deep both"));
        for ran in [recorded, sandbox.perfcore("report --stdio -g none")] {
            assert!(ran.stderr.contains(said), "{ran:?}");
            assert_eq!(ran.stderr.contains("--call-graph dwarf"), !said.is_empty(), "{ran:?}");
        }
    }
}

#[test]
#[ignore = "needs compiler, events, go"]
fn c_code_has_its_go_callers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.go",
        "package main
        // static volatile int work;
        // __attribute__((noipa)) void spin(void) { for (;;) work++; }
        // __attribute__((noipa)) void in_c(void) { spin(); work++; }
        import \"C\"
        //go:noinline
        func inGo() { C.in_c() }
        func main() { inGo() }",
    );
    sandbox.shell("go build -o app app.go").ok();
    let recorded = sandbox.perfcore(&format!("{RECORD} --call-graph dwarf ./app"));
    assert_silent_on(&recorded, "another stack");
    let stacks = stacks_with(&sandbox, "", "spin");
    assert_all(&stacks, ";runtime.main;main.main;main.inGo;");
    assert_all(&stacks, ";in_c;spin;");
}

#[test]
#[ignore = "needs compiler, events, go"]
fn a_goroutine_is_whole_at_any_depth_and_when_stripped() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.go",
        "package main
        import \"os\"
        var work int
        //go:noinline
        func step() { work++ }
        //go:noinline
        func spin() { for { for i := 0; i < 1e6; i++ { work += i }; step() } }
        //go:noinline
        func descend(depth int) {
            var room [300]int
            room[work % 300] = depth
            if depth == 1 { spin() } else { descend(depth - 1) }
            work += room[depth]
        }
        func main() { descend(len(os.Args[1])) }",
    );
    sandbox.shell("go build -o full app.go && go build -ldflags='-s -w' -o stripped app.go").ok();
    for (program, depth) in [("stripped", 2), ("stripped", 60), ("full", 60)] {
        // Preemption by signal would add stacks of other shapes.
        let record = format!("GODEBUG=asyncpreemptoff=1 perfcore {RECORD} --call-graph dwarf");
        sandbox.shell(&format!("{record} ./{program} {}", "x".repeat(depth))).ok();
        let expected =
            format!(";runtime.main;main.main;{}main.spin;", "main.descend;".repeat(depth));
        let stacks = stacks_with(&sandbox, "", "main.spin");
        let is_whole = |it: &String| it.starts_with(";runtime.goexit") && it.ends_with(&expected);
        assert!(stacks.iter().any(is_whole), "{program} {stacks:#?}");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_coroutine_is_whole_where_it_starts() {
    let sandbox = deep("-fno-omit-frame-pointer");
    sandbox.perfcore(&format!("{RECORD} --call-graph dwarf --no-unwind ./deep coroutine"));
    for stack in stacks_with(&sandbox, "", "spin") {
        let (outermost, rest) = stack[1..].split_once(';').unwrap();
        assert_eq!(rest, "coroutine;spin;", "{outermost}");
    }
    let stats = sandbox.perfcore("report --stdio -g none --unwind-stats");
    assert_silent_on(&stats, "-fasynchronous-unwind-tables");
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn a_pipe_has_the_stacks_of_its_file_whatever_the_registers() {
    // The few levels that a copy holds must last for several samples.
    let sandbox = deep("-DTURNS_PER_LEVEL=3000000");
    let record =
        "perf record -o perf.data -N -e cpu-clock:u -F 500 --call-graph dwarf --user-regs=bp,sp,ip";
    sandbox.shell(&format!("{record} timeout 0.3 ./deep both || true")).ok();
    let piped = sandbox.shell("cat perf.data | perfcore export --format folded -i -").ok();
    assert!(piped.contains(";main;left;descend"), "{piped}");
    assert_eq!(piped, sandbox.perfcore("export --format folded").ok());
}

#[test]
#[ignore = "needs cross, arm64-guest"]
fn an_arm64_leaf_has_its_caller_once() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "leaf.c",
        "static volatile int work;
        __attribute__((noipa)) void leaf(void) { for (int i = 0; i < 300; i++) work++; }
        __attribute__((noipa)) void middle(void) { leaf(); for (int i = 0; i < 300; i++) work++; }
        int main(void) { for (;;) middle(); }",
    );
    sandbox.shell(&format!("{} -O2 -static leaf.c -o leaf", Guest::Arm64.gcc())).ok();
    // With `--no-unwind` the link register is stored, as Linux perf stores it.
    let record = format!("./perfcore {RECORD} -g");
    let line = format!("{record} -o restored ./leaf; {record} --no-unwind -o stored ./leaf; true");
    sandbox.in_guest(Guest::Arm64, &line).ok();
    sandbox.shell("ln -s . job").ok();
    for file in ["restored", "stored"] {
        let options = format!("--symfs . -i {file}");
        assert_all(&stacks_with(&sandbox, &options, "leaf"), "main;main;middle;leaf;");
        let stacks = stacks_with(&sandbox, &options, "middle");
        assert!(stacks.iter().all(|it| it.matches(";middle").count() == 1), "{stacks:#?}");
    }
}
