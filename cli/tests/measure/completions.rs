//! The completions, typed into the real shells.

use std::time::{Duration, Instant};

use crate::support::Sandbox;

/// What is typed before Tab, and what the line is then. The folder holds `result.data`, which starts
/// as `record` and `report` do.
const CASES: &[(&str, &str)] = &[
    ("perfcore reco", "perfcore record"),
    ("perfcore --vers", "perfcore --version"),
    ("perfcore help evl", "perfcore help evlist"),
    ("perfcore record -g --call-g", "perfcore record -g --call-graph"),
    (
        "perfcore record -e sched:sched_switch --dur",
        "perfcore record -e sched:sched_switch --duration",
    ),
    ("perfcore record --event=cs --off", "perfcore record --event=cs --off-cpu"),
    ("perfcore report --no-chi", "perfcore report --no-children"),
    ("perfcore report -i re", "perfcore report -i result.data"),
    ("perfcore report --input=re", "perfcore report --input=result.data"),
    ("perfcore stat -x , repo", "perfcore stat -x , report"),
    ("perfcore stat -o re", "perfcore stat -o result.data"),
    ("perfcore stat report --inp", "perfcore stat report --input"),
    ("perfcore stat -o report --rep", "perfcore stat -o report --repeat"),
    ("perfcore record ./program re", "perfcore record ./program result.data"),
    ("perfcore record -- ./program --call-g", "perfcore record -- ./program --call-g"),
];

fn completes(start: &str, load: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("result.data", "");
    sandbox.perfcore("help --completions made").ok();
    // The shell's own `perfcore` notes the line that it was given.
    sandbox.write("bin/perfcore", "#!/bin/sh\necho \"perfcore $*\" >>lines\n");
    sandbox.write("lines", "");
    let tmux = |words: &[&str]| {
        let mut command = sandbox.command("tmux");
        crate::support::run(command.args(["-S", "socket", "-f", "/dev/null"]).args(words)).ok()
    };
    let shell = format!(
        "chmod +x bin/*; PATH=$PWD/bin:$PATH exec timeout --foreground -s KILL 120 {start}"
    );
    tmux(&["new-session", "-d", "-x", "200", "sh", "-c", &shell]);
    let enter = |keys: &[&str], count: usize| {
        tmux(&[&["send-keys"], keys, &["Enter"]].concat());
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(line) = crate::text(&sandbox, "lines").lines().nth(count) {
                return line.to_owned();
            }
            assert!(Instant::now() < deadline, "{}", tmux(&["capture-pane", "-p"]));
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    enter(&[&format!("{load}; perfcore")], 0);
    let lines: Vec<_> =
        CASES.iter().zip(1..).map(|(case, at)| enter(&[case.0, "Tab"], at)).collect();
    let screen = tmux(&["capture-pane", "-p"]);
    tmux(&["kill-server"]);
    assert_eq!(lines, CASES.iter().map(|case| case.1).collect::<Vec<_>>(), "{screen}");
}

#[test]
#[ignore = "needs shells, terminal"]
fn bash_completes() {
    completes("bash --norc", ". made/perfcore.bash");
}

#[test]
#[ignore = "needs shells, terminal"]
fn zsh_completes() {
    completes("zsh -f", "fpath+=($PWD/made); autoload compinit; compinit -u -D");
}

#[test]
#[ignore = "needs shells, terminal"]
fn fish_completes() {
    completes("fish --no-config", "source made/perfcore.fish");
}
