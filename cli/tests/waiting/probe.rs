//! `probe`. Each test has a group of its own, since probes belong to the whole machine.

use crate::support::{Ran, Sandbox};
use crate::{assert_has, report, with_program, words_of};

/// Deletes its probes when it is dropped.
struct Group<'a>(&'a Sandbox, String);

impl<'a> Group<'a> {
    fn new(sandbox: &'a Sandbox, test: &str) -> Self {
        Group(sandbox, format!("{test}{}", std::process::id()))
    }

    /// Runs a shell line in which `$G` is the group.
    fn shell(&self, line: &str) -> Ran {
        self.0.shell(&format!("G={}; {line}", self.1))
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.shell("perfcore probe -d \"$G:*\"");
    }
}

#[test]
#[ignore = "needs compiler, root, tracefs, perf"]
fn a_probe_is_added_counted_listed_and_deleted() {
    // Without a position-independent program, addresses are not offsets in the file.
    let sandbox = with_program("cc -no-pie");
    let (group, bystander) = (Group::new(&sandbox, "counted"), Group::new(&sandbox, "bystander"));
    bystander.shell("perfcore probe -x ./waits $G:it=compute").ok();
    group
        .shell("perfcore probe -x ./waits -a $G:in=look_up -a \"$G:out=main%return \\$retval:s32\"")
        .ok();
    let counts = group.shell("perfcore stat -x, -e \"$G:*\" ./waits rounds 3").stderr;
    assert_eq!(
        Vec::from_iter(counts.lines().map(|line| line.split(',').next().unwrap())),
        ["3", "1"]
    );
    group.shell("perfcore record -N -e $G:out__return ./waits calls 1").assert_says(3, "");
    let results = report(&sandbox, &format!("{}:out__return", group.1), "arg1", "");
    assert_eq!(Vec::from_iter(results), [("3".into(), 1)]);

    let list = group.shell("perfcore probe -l \"$G:*\"").ok();
    assert_eq!(words_of(&list, ":in ")[1..4], ["(on", "look_up", "in"]);
    assert_has(&list, "(on main%return in ");
    assert_has(&group.shell("perf probe -l \"$G:*\"").ok(), "(on look_up");

    group.shell("perfcore probe -x ./waits $G:in=compute").assert_says(1, "it is there already");
    group.shell("perfcore probe -f -x ./waits $G:in=compute").assert_says(0, ":in_1");
    group.shell("perfcore stat -e $G:in perfcore probe -d $G:in").assert_says(1, "it is in use");
    group.shell("perfcore probe -d \"$G:*\"").assert_says(0, "Removed event");
    assert_eq!(group.shell("perfcore probe -l \"$G:*\"").ok(), "");
    assert_has(&bystander.shell("perfcore probe -l").ok(), &bystander.1);
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn overloads_and_library_functions_are_found_by_the_names_of_reports() {
    let sandbox = Sandbox::new();
    let source = "namespace n { void f(int) {} void f(char) {} } int main() { n::f(1); n::f('a'); n::f(2); }";
    sandbox.write("a.cc", source);
    let group = Group::new(&sandbox, "overloads");
    group.shell("g++ a.cc; perfcore probe -x a.out $G:f=n::f").ok();
    group.shell("perfcore probe -x $(gcc -print-file-name=libc.so.6) $G:g=exit").ok();
    let counts = group.shell("perfcore stat -x, -e \"$G:*\" ./a.out").stderr;
    assert_eq!(
        Vec::from_iter(counts.lines().map(|line| line.split(',').next().unwrap())),
        ["2", "1", "1"]
    );
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_refusal_gives_its_cause_and_adds_nothing() {
    let sandbox = with_program("cc");
    let group = Group::new(&sandbox, "refused");
    for (line, status, cause) in [
        ("-x waits -a $G:a=main -a $G:b=absent", 1, "no such function"),
        ("-x waits.c $G:a=main", 1, "ELF"),
        ("-x absent $G:a=main", 1, "No such file"),
        ("-x $(gcc -print-file-name=libc.so.6) $G:a=strlen", 1, "several versions"),
        ("-x waits \"$G:a=main %nonsense\"", 1, "the kernel refuses it"),
        ("-x waits $G:a=main+3", 2, "no lines or offsets"),
        ("-x waits \"$G:a=main argc\"", 2, "no variables"),
        ("-d $G:a", 1, "no probe fits"),
        ("", 2, "name a function"),
    ] {
        group.shell(&format!("perfcore probe {line}")).assert_says(status, cause);
        assert_eq!(group.shell("perfcore probe -l \"$G:*\"").ok(), "");
    }
}
