//! What every command that writes a file has in common, and the cache.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::{Guest, Sandbox};
use crate::{AWAIT, assert_has, samples, text, with_programs};

/// Each takes the name of its output next.
const WRITERS: [&str; 10] = [
    "record -N -e cpu-clock ./work spin 0 --",
    "stat record -e cs ./work spin 0 --",
    "stat -e cs ./work spin 0 --",
    "profile -e cpu-clock ./work spin 50 --",
    "export --format folded -o",
    "export --format sqlite -o",
    "report --html",
    "diff perf.data perf.data --flamegraph",
    "archive -o",
    "repair -o",
];

/// The line that writes `name`.
fn writing(writer: &str, name: &str) -> String {
    let flag = if writer.starts_with("profile") { "--flamegraph" } else { "-o" };
    match writer.strip_suffix(" --") {
        Some(line) => line.replace("./work", &format!("{flag} {name} ./work")),
        None => format!("{writer} {name}"),
    }
}

fn recorded() -> Sandbox {
    let sandbox = with_programs(None);
    sandbox.perfcore("record -N -e cpu-clock ./work spin 50").ok();
    sandbox
}

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
#[ignore = "needs compiler, root"]
fn every_output_is_private_and_goes_where_a_link_leads() {
    let sandbox = recorded();
    let appending = ["export --format sqlite --append -o", "stat --append -e cs ./work spin 0 --"];
    for writer in WRITERS.into_iter().chain(appending) {
        for before in ["rm -f out", "rm -f out; : >out"] {
            sandbox
                .shell(&format!(
                    "umask 0; {before}; ln -sf out link; perfcore {}",
                    writing(writer, "link")
                ))
                .ok();
            assert!(
                sandbox.path("link").is_symlink() && !sandbox.read("out").is_empty(),
                "{writer}"
            );
            assert_eq!(mode(&sandbox, "out"), 0o600, "{writer}");
        }
    }
    sandbox.shell("echo old >out; perfcore report --html out; perfcore archive; mkdir x; tar xf perf.data.tar -C x").ok();
    assert_eq!(mode(&sandbox, "out"), 0o600);
    assert_eq!(sandbox.shell("find x -type f -perm /077").ok(), "");
}

#[test]
#[ignore = "needs compiler, root"]
fn no_output_replaces_a_program_a_database_or_a_recording() {
    let sandbox = recorded();
    sandbox.shell("cp work program; echo '#!/bin/sh' >script; cp perf.data recording").ok();
    sandbox.perfcore("export --format sqlite -o database").ok();
    for writer in WRITERS.into_iter().chain(["stat --append -e cs ./work spin 0 --"]) {
        for (name, kind) in [
            ("program", "program"),
            ("script", "program"),
            ("database", "database"),
            ("recording", "recording"),
        ] {
            // A recorder gives the one before it another name.
            if name == "recording" && writer.contains("record ") {
                continue;
            }
            let before = sandbox.read(name);
            sandbox
                .perfcore(&writing(writer, name))
                .assert_says(1, &format!("{name}: it is a {kind}"));
            assert!(sandbox.read(name) == before, "{writer}");
        }
    }
    let ran = sandbox.shell("cp work recording.old; perfcore record -o recording true");
    ran.assert_says(1, "recording.old is in the way, and it is a program");
}

#[test]
#[ignore = "needs compiler, root"]
fn the_old_file_survives_a_failed_write() {
    let sandbox = recorded();
    for writer in WRITERS {
        let ran = sandbox.shell(&format!(
            "rm -rf full; mkdir full; echo old >full/out; trap '' XFSZ; ulimit -f 0; perfcore {}",
            writing(writer, "full/out")
        ));
        assert_eq!(ran.status, Some(1), "{writer}: {ran:?}");
        assert_eq!(sandbox.shell("ls -A full; cat full/out").ok(), "out\nold\n", "{writer}");
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn a_file_that_the_caller_holds_open_stays_the_same_file() {
    let sandbox = recorded();
    let export = "perfcore export --format folded -o";
    sandbox
        .shell(&format!("ln -s /dev/stdout link; (echo first; {export} link; echo last) >log"))
        .ok();
    let log = text(&sandbox, "log");
    assert!(
        log.starts_with("first\n") && log.contains("work;") && log.ends_with("0\nlast\n"),
        "{log}"
    );
    sandbox
        .shell("perfcore record -N -e cpu-clock -o /dev/stdout echo hello | perfcore check -")
        .ok();
    let counts =
        sandbox.shell(": >counts; exec 3<counts; perfcore stat -e cs -o counts true; cat <&3");
    assert_has(&counts.ok(), "Performance counter stats");
    sandbox
        .shell("perfcore record -N -e cpu-clock -o /dev/stdout true >new; perfcore check new")
        .ok();
}

#[test]
#[ignore = "needs events"]
fn the_shell_still_appends_after_a_recording() {
    let sandbox = Sandbox::new();
    let record = "perfcore record -N -e cpu-clock -o /dev/stdout true";
    sandbox.shell(&format!("({record}; cp log whole; echo 1 >log; echo 2) >>log")).ok();
    assert_eq!(text(&sandbox, "log"), "1\n2\n");
    sandbox.perfcore("check whole").ok();
    // The size of the file form's header.
    assert_eq!(sandbox.shell("od -An -j8 -N8 -tu8 whole").ok().trim(), "104");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_mounted_file_is_written_over_only_if_there_is_room() {
    let sandbox = recorded();
    let script = "mkdir small; mount -t tmpfs -o size=4k none small; seq 1000 >small/file
        touch point; mount --bind small/file point
        perfcore report --html point 2>refused; cp point kept
        perfcore export --format folded --max-stack 1 -o point && cp point replaced";
    sandbox.write("script", script);
    sandbox.shell("unshare -m sh script").ok();
    assert_has(&text(&sandbox, "refused"), "No space left");
    assert_eq!(text(&sandbox, "kept"), sandbox.shell("seq 1000").ok());
    let folded = sandbox.perfcore("export --format folded --max-stack 1 -o -").ok();
    assert_eq!(text(&sandbox, "replaced"), folded);
}

#[test]
#[ignore = "needs compiler, root"]
fn the_cache_is_private_and_outlives_a_program_that_is_written_over() {
    let sandbox = with_programs(None);
    let ran = sandbox.shell("umask 0; perfcore record -e cpu-clock -g ./work spin 50");
    assert_has(&ran.stderr, &format!("to the cache in {}", sandbox.path(".debug").display()));
    assert_eq!(sandbox.shell("find .debug -name kallsyms -o -type d -perm /077").ok(), "");
    let cached = sandbox.shell("find .debug -path '*/work/*' -type f").ok();
    assert_eq!(
        (mode(&sandbox, cached.trim()), sandbox.path("work").metadata().unwrap().nlink()),
        (0o600, 1)
    );
    sandbox.shell("cat /bin/sh >work").ok();
    assert!(samples(&sandbox.perfcore("report --json --sort sym").json(), "sym", "loop") > 20);
    assert!(!sandbox.perfcore("profile -e cpu-clock true").stderr.contains("cache"));
}

#[test]
#[ignore = "needs root, tracefs"]
fn a_killed_recorder_leaves_what_its_records_mean() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{AWAIT}; perfcore record -N -e sched:sched_process_exec sh -c 'echo $$ >pid; exec sleep 100' &
        await 'grep -qas /sleep perf.data'; kill -KILL $! $(cat pid)"
    )).ok();
    let ran = sandbox.perfcore("script -F trace");
    assert_has(&ran.stderr, "perf.data: ");
    assert_has(&ran.ok(), "/sleep pid=");
}

/// A packaged program is older than its file, as `touch` makes this one.
const SHARED_FOLDERS: &str = r#"
mkdir -p /etc; echo 'user:x:1000:1000::/:/bin/sh' >/etc/passwd; chmod 755 /
echo 1 >/proc/sys/fs/protected_symlinks; echo 1 >/proc/sys/fs/protected_fifos
mkdir -m 1777 /shared; mkdir -m 700 /private; echo precious >/private/file
su user -c 'cd /shared; ln -s /private/file link; ln -s /private/new dangling; mkfifo fifo'
record='./perfcore record -e faults/period=1/'
$record -N ./work spin 0; cp perf.data open.data; chmod 644 open.data; chmod 755 .
for name in link dangling fifo; do
    out=/shared/$name
    for line in "record -N -o $out true" "stat -o $out true" "stat --append -o $out true" "stat record -o $out true" \
        "export --format folded -o $out" "report --html $out" "archive -o $out" "repair -o $out"; do
        ./perfcore $line 2>&1 | grep -q 'Permission denied' || echo "$line was let through"
    done
done >let_through
{ ls /private; cat /private/file; } >private
su user -c 'touch /shared/kept; chmod 444 /shared/kept; ./perfcore export -i open.data --format folded -o /shared/kept' 2>refused
echo old >/shared/roots; chmod 666 /shared/roots
su user -c './perfcore export -i open.data --format folded -o /shared/roots' 2>>refused
echo old >mounted; touch point; mount --bind mounted point; ./perfcore stat -o point true; umount point

mkdir small; mount -t tmpfs -o size=8m none small
HOME=small $record ./work spin 0 2>small.log; ls -A small >small.list
mkdir -p /usr/libexec; mount -t tmpfs -o size=100m none /usr/libexec
for name in packaged copied set_id; do
    cp work /usr/libexec/$name
    [ $name = copied ] || touch -t 202001010000 /usr/libexec/$name
    [ $name != set_id ] || chmod u+s /usr/libexec/$name
    HOME=/usr/libexec/$name.home $record /usr/libexec/$name spin 0
    echo $name $(stat -c %h /usr/libexec/$name) $(find /usr/libexec/$name.home -name elf | wc -l)
done >links
umount small
"#;

#[test]
#[ignore = "needs cross, arm64-guest"]
fn root_follows_no_strangers_link_and_the_cache_spares_a_small_home() {
    let sandbox = with_programs(Some(Guest::Arm64));
    println!("{}", sandbox.in_guest(Guest::Arm64, SHARED_FOLDERS).ok());
    assert_eq!(text(&sandbox, "let_through"), "");
    assert_eq!(text(&sandbox, "private"), "file\nprecious\n");
    assert_has(&text(&sandbox, "refused"), "kept: it is read-only");
    assert_has(&text(&sandbox, "refused"), "roots: it belongs to another user");
    assert_has(&text(&sandbox, "mounted"), "Performance counter stats");
    assert_has(&text(&sandbox, "small.log"), "out of the cache in small/.debug");
    assert_has(&text(&sandbox, "small.log"), "space is short");
    assert_eq!(text(&sandbox, "small.list"), "");
    assert_eq!(text(&sandbox, "links"), "packaged 2 1\ncopied 1 1\nset_id 1 1\n");
}
