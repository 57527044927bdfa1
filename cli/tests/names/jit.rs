//! Generated code, from a JIT compiler with known answers and from Node.

use crate::support::Sandbox;
use crate::{GCC, RECORD, Report, sandbox};

const PERF: &str = "perf record -q -o perf.data -N -e cpu-clock";
const IN_DUMP: [(&str, u64); 3] = [("first", 1), ("second", 2), ("third", 5)];
const IN_FORK: [(&str, u64); 3] = [("inherited", 1), ("of_child", 2), ("of_parent", 3)];

/// A sandbox that removes the perf maps that its compiler wrote to `/tmp`.
struct Compiler(Sandbox);

impl Compiler {
    fn after(script: &str) -> Self {
        let compiler = Compiler(sandbox());
        compiler.0.write("jit.c", include_str!("programs/jit.c"));
        compiler.0.shell(&format!("touch maps; {GCC} jit.c -o jit; {script}")).ok();
        compiler
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        self.0.shell("xargs rm -f <maps");
    }
}

impl Report {
    fn generated(&self, start: &str) -> u64 {
        self.samples(|module, name| module.starts_with("[JIT]") && name.starts_with(start))
    }

    /// Asserts that these functions have all samples in generated code, in these proportions.
    #[track_caller]
    fn assert_shares(&self, expected: &[(&str, u64)]) {
        let (all, parts) = (self.generated(""), expected.iter().map(|it| it.1).sum::<u64>());
        let named: u64 = expected.iter().map(|it| self.generated(it.0)).sum();
        assert!(all >= 100 && named == all, "{:#}", self.0);
        for (name, part) in expected {
            let error = self.generated(name) as f64 / all as f64 - *part as f64 / parts as f64;
            assert!(error.abs() < 0.1, "{name}: {:#}", self.0);
        }
    }

    #[track_caller]
    fn assert_no_generated_names(&self, reason: &str) {
        assert!(self.generated("") >= 100, "{:#}", self.0);
        assert_eq!(self.generated("0x"), self.generated(""), "{:#}", self.0);
        assert!(self.0["warnings"].to_string().contains(reason), "{:#}", self.0["warnings"]);
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_jitdump_names_each_use_of_an_address_and_travels_with_its_lines_and_code() {
    for way in ["dump", "buffered"] {
        let Compiler(sandbox) = &Compiler::after(&format!("{RECORD} ./jit {way}; rm jit-*.dump"));
        Report::of(sandbox, "").assert_shares(&IN_DUMP);
        sandbox.perfcore("repair -o repaired.data").ok();
        Report::of(sandbox, "-i repaired.data").assert_shares(&IN_DUMP);
        let samples = sandbox.perfcore("script -F ip,sym").ok();
        let mut order = Vec::from_iter(samples.lines().filter_map(|line| {
            IN_DUMP.iter().map(|it| it.0).find(|name| line.ends_with(&format!(" {name}")))
        }));
        order.dedup();
        assert_eq!(order, ["first", "second", "third"]);
        let lines = sandbox.perfcore("report --stdio --sort sym,srcline").ok();
        for (name, line) in [("first", 10), ("second", 20), ("third", 30)] {
            let hottest = lines.lines().find(|row| row.contains(&format!(" {name} "))).unwrap();
            assert!(hottest.contains(&format!("toy.src:{line}")), "{lines}");
        }
        let listing = sandbox.perfcore("annotate --stdio second").ok();
        assert!(listing.contains("dec ") && listing.contains("jne "), "{listing}");
    }
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn perfs_recordings_need_no_injection_and_without_the_clock_nothing_is_guessed() {
    let Compiler(sandbox) = &Compiler::after(&format!("{PERF} -k mono ./jit buffered"));
    Report::of(sandbox, "").assert_shares(&IN_DUMP);
    sandbox.shell("mkdir copied; mv jit-*.dump copied").ok();
    Report::of(sandbox, "").assert_no_generated_names("jitdump was not found");
    Report::of(sandbox, "--symfs copied").assert_shares(&IN_DUMP);

    let Compiler(sandbox) = &Compiler::after(&format!("{PERF} ./jit dump"));
    let report = Report::of(sandbox, "");
    report.assert_shares(&[("0x", 6), ("third", 2)]);
    assert!(report.0["warnings"].to_string().contains("-k mono"), "{:#}", report.0);
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn perf_injects_a_jitdump_into_our_recording() {
    let (sandbox, inject) = (sandbox(), "perf inject --jit -i perf.data -o injected.data");
    sandbox.shell(&format!("{GCC} anonymous.c -o main; {RECORD} ./main dump; {inject}")).ok();
    let report = sandbox.shell("perf report -i injected.data --stdio --sort sym").ok();
    assert!(report.contains("dumped!"), "{report}");
}

#[test]
#[ignore = "needs compiler, events"]
fn a_child_that_replaces_its_parents_code_ran_that_until_then() {
    let Compiler(sandbox) = &Compiler::after(&format!("{RECORD} ./jit heir; rm jit-*.dump"));
    Report::of(sandbox, "").assert_shares(&[("first", 3), ("second", 1)]);
}

#[test]
#[ignore = "needs compiler, events"]
fn a_file_does_not_store_what_was_replaced_before_it_ran() {
    let Compiler(sandbox) = &Compiler::after(&format!("{RECORD} ./jit churn; rm jit-*.dump"));
    Report::of(sandbox, "").assert_shares(&[("last", 1)]);
    assert!(!sandbox.read("perf.data").windows(9).any(|bytes| bytes == b"never_ran"));
}

#[test]
#[ignore = "needs compiler, events"]
fn through_a_pipe_a_dump_that_came_late_gives_no_wrong_name() {
    for way in ["dump", "buffered"] {
        let script = format!("{RECORD} -o - ./jit {way} >pipe.data; rm jit-*.dump");
        let Compiler(sandbox) = &Compiler::after(&script);
        let report = Report::of(sandbox, "-i - <pipe.data");
        let all = report.generated("") as f64;
        for (name, part) in IN_DUMP {
            let share = report.generated(name) as f64 / all;
            assert!(share < part as f64 / 8.0 + 0.1, "{way} {name}: {:#}", report.0);
        }
        assert!(report.generated("third") as f64 / all > 0.15, "{way}: {:#}", report.0);
    }
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn perf_maps_cover_a_memfd_and_a_forked_child_and_travel() {
    for (way, expected) in [("memfd", &[("mapped_twice", 1)][..]), ("fork", &IN_FORK)] {
        for script in
            [format!("{PERF} ./jit {way}"), format!("{RECORD} ./jit {way}; xargs rm -f <maps")]
        {
            Report::of(&Compiler::after(&script).0, "").assert_shares(expected);
        }
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn the_map_of_another_user_in_a_container_that_has_ended_travels() {
    let inside = "mount -t tmpfs none /tmp; exec setpriv --reuid 65534 ./jit memfd";
    let script = format!("chmod 777 . maps; {RECORD} -- unshare -mpf sh -c '{inside}'; : >maps");
    Report::of(&Compiler::after(&script).0, "").assert_shares(&[("mapped_twice", 1)]);
}

#[test]
#[ignore = "needs compiler, perf, root"]
fn a_map_that_cannot_be_the_processs_own_is_not_used() {
    let elsewhere = "unshare -u sh -c 'echo elsewhere >/proc/sys/kernel/hostname; exec \"$@\"' -";
    for script in [
        format!("{PERF} ./jit memfd; xargs touch -d '1 minute ago' <maps"),
        format!("{PERF} ./jit memfd; xargs chown 65534 <maps"),
        format!("{elsewhere} {PERF} ./jit memfd"),
    ] {
        let Compiler(sandbox) = &Compiler::after(&script);
        Report::of(sandbox, "").assert_no_generated_names("older than the process");
        Report::of(sandbox, "--symfs /").assert_shares(&[("mapped_twice", 1)]);
    }
}

#[test]
#[ignore = "needs events, node"]
fn node_reads_right_once_its_files_are_gone() {
    let sandbox = sandbox();
    sandbox.write(
        "app.js",
        "function hot() {
            let sum = 0;
            for (let i = 0; i < 1e6; i++) sum = (sum + i * i) % 7919;
            return sum;
        }
        function outer() { while (process.cpuUsage().user < 1e6) hot(); }
        outer();
        console.log(process.pid);",
    );
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let node =
            format!("node --no-turbo-inlining --interpreted-frames-native-stack {flag} app.js");
        let script =
            format!("pid=$({RECORD} -F 999 -g {node}); rm -f /tmp/perf-$pid.map jit-*.dump");
        sandbox.shell(&script).ok();
        let report = Report::of(&sandbox, "");
        let is_hot =
            |module: &str, name: &str| module.starts_with("[JIT]") && name.contains("hot ");
        assert!(report.samples(is_hot) * 10 > report.generated("") * 9, "{flag}: {:#}", report.0);
        let folded = sandbox.perfcore("export --format folded").ok();
        let is_called =
            |stack: &str| stack.split("outer ").nth(1).is_some_and(|it| it.contains("hot "));
        assert!(folded.lines().any(is_called), "{flag}: {folded}");
    }
    let lines = sandbox.perfcore("report --stdio --no-children -g none --sort sym,srcline").ok();
    assert!(
        lines.lines().find(|row| row.contains("hot ")).unwrap().contains("app.js:3"),
        "{lines}"
    );
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn what_we_inject_gives_perf_each_use_of_an_address_and_its_line() {
    for recorder in [RECORD.to_owned(), format!("{PERF} -k mono")] {
        let inject =
            "mkdir out; perfcore inject --jit -i perf.data -o out/perf.data; rm jit-*.dump";
        let Compiler(sandbox) = &Compiler::after(&format!("{recorder} ./jit dump; {inject}"));
        let counts = |line: &str| {
            let wanted = "grep -oE ' (first|second|third)$|toy.src:[0-9]+' | uniq -c";
            sandbox.shell(&format!("{line} -G -F ip,sym,srcline | {wanted}")).ok()
        };
        let ours = counts("perfcore script -i out/perf.data");
        assert!(
            ["first", "second", "third", "toy.src:20"].iter().all(|it| ours.contains(it)),
            "{ours}"
        );
        assert_eq!(counts("perf script -i out/perf.data"), ours);
        if recorder == RECORD {
            assert_eq!(counts("perfcore script"), ours);
        }
        assert_eq!(
            sandbox
                .shell("ls out/jitted-*.so | wc -l; readelf -aw out/jitted-*.so 2>&1 >/dev/null")
                .ok(),
            "3\n"
        );
    }
}
