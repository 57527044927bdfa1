//! `perfcore top`, on a program whose hot function is known.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::support::Sandbox;
use crate::tmux::Tmux;

struct Phases(Child);

impl Phases {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.write("phases.c", include_str!("phases.c"));
        sandbox.shell("gcc -O0 -g phases.c -o phases").ok();
        Phases(sandbox.command(sandbox.path("phases")).spawn().unwrap())
    }
}

impl Drop for Phases {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn wrong_flags_are_named() {
    let wrong = [
        ("-d 0", "--delay takes"),
        ("-F 9 -c 9", "one of -F and -c"),
        ("-p 1 -t 1", "one of -p"),
        ("-p -1", "--pid takes"),
        ("--call-graph dwarf,65535", "--call-graph takes"),
        ("-e cycls", "perfcore list"),
        ("-u no-such-user", "--uid takes"),
    ];
    for (flags, message) in wrong {
        let ran = Sandbox::new().perfcore(&format!("top {flags}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(message), "{flags}: {ran:?}");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_perf_map_is_read_as_it_grows() {
    let sandbox = Sandbox::new();
    sandbox.write("jit.c", include_str!("growing_map.c"));
    sandbox.shell("gcc -O1 -fno-stack-protector jit.c -o jit").ok();
    let program = Phases(sandbox.command(sandbox.path("jit")).spawn().unwrap());
    let pid = program.0.id().to_string();
    let mut top = sandbox.command(env!("CARGO_BIN_EXE_perfcore"));
    top.args(["top", "--stdio", "-e", "cpu-clock:u", "-d", "0.1", "-p", &pid]);
    let mut top = Phases(top.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(top.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("early_code")));
    sandbox.shell(&format!("kill -USR1 {pid}")).ok();
    assert!(lines.any(|line| line.contains("late_code")));
    std::fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
}

#[test]
#[ignore = "needs compiler, events, terminal"]
fn the_browser_follows_a_running_program() {
    let sandbox = Sandbox::new();
    let phases = Phases::start(&sandbox);
    let pid = phases.0.id();
    let tmux =
        Tmux::start(sandbox, &format!("perfcore top -e cpu-clock -p {pid} -d 0.1 -F 500 -g -K"));
    tmux.expect("phases [.] before");
    tmux.press("/ before Enter Enter").expect("called by\n+ 100.00% main");
    tmux.press("a").expect("while (!has_moved_on) {}");
    tmux.press("q Left f").expect("Frozen");
    tmux.0.shell(&format!("kill -USR1 {pid}; sleep 1")).ok();
    assert!(!tmux.expect("[.] before").contains("after"));
    tmux.press("f").expect("phases [.] after");
    tmux.wait("fading", &|screen| screen.contains("after") && !screen.contains("before"));
    drop(phases);
    tmux.expect("The target has ended.");
    tmux.press("q").expect("ready:");
}

#[test]
#[ignore = "needs compiler, root"]
fn plain_tables_show_the_whole_machine() {
    let sandbox = Sandbox::new();
    let _phases = Phases::start(&sandbox);
    let first = |flags: &str, pattern: &str| {
        let line = format!(
            "timeout 90 perfcore top -e cpu-clock -d 0.3 -F 300 {flags} | sed '/{pattern}/q'"
        );
        sandbox.shell(&line).ok()
    };
    let user = first("-K -s comm,sym -E 50", "phases .* before");
    assert!(
        user.contains("PerfTop:") && user.ends_with("[.] before\n") && !user.contains("[k]"),
        "{user}"
    );
    let kernel = first("-U -a --stdio", "kallsyms. *.k. [a-z_]");
    assert!(kernel.contains("[kernel.kallsyms]") && !kernel.contains("[.]"), "{kernel}");
    let unwound = first("--call-graph dwarf --comms phases", " main$");
    assert!(unwound.ends_with("[.] main\n"), "{unwound}");
}
