//! `config`, and what the settings do to other commands.

use crate::support::{assert_has, text};
use crate::{known_profile, report};

#[test]
fn a_setting_is_a_default_that_a_flag_overrides() {
    let sandbox = known_profile();
    let settings = "report.children=false report.sort_order=sym report.percent-limit=20";
    sandbox
        .perfcore(&format!(
            "config {settings} call-graph.print-type=folded call-graph.order=caller"
        ))
        .ok();
    let flags = "--no-children -s sym --percent-limit 20 -g folded,caller";
    let expected = ["85.00% [k] spin", "55.00% main;walk;spin", "30.00% main;spin"];
    assert_eq!(report(&sandbox, ""), expected);
    let unset = sandbox
        .shell(&format!("PERF_CONFIG=/dev/null perfcore report --kallsyms kallsyms {flags}"));
    assert_eq!(crate::rows(&unset.ok()), expected);
    assert_eq!(
        report(&sandbox, "--children -s comm --percent-limit 50 -g none"),
        ["80.00% 80.00% app"]
    );
}

#[test]
fn settings_give_way_to_related_flags() {
    let sandbox = known_profile();
    let file = b"# Ren\xe9's\n[report]\nsort_order = sym\nchildren = no\n[call-graph]\norder = callee\nsort-key = srcline\n";
    sandbox.write(".perfconfig", file);
    assert_eq!(report(&sandbox, "-g none -F overhead,comm"), ["80.00% app", "20.00% worker"]);
    assert_eq!(report(&sandbox, "-g none -s +comm")[0], "80.00% [k] spin app");
    assert_eq!(report(&sandbox, "-g folded")[1], "55.00% spin;walk;main");
    assert_eq!(report(&sandbox, "-g folded -G")[1], "55.00% main;walk;spin");
    sandbox.perfcore("report --html page.html").ok();
    sandbox.perfcore("config report.group=no").assert_says(1, "not UTF-8");
    assert_eq!(sandbox.read(".perfconfig"), file);
}

#[test]
fn changing_a_setting_keeps_the_rest_of_the_file() {
    let sandbox = known_profile();
    sandbox.write(
        "dotfiles/perf",
        "# mine\r\n[colors]\r\n top = red\r\n[Report]\r\n Children = true\r\n",
    );
    sandbox.shell("ln -s dotfiles/perf .perfconfig; perfcore config report.children=false report.group=no").ok();
    let expected =
        "# mine\r\n[colors]\r\n top = red\r\n[Report]\r\n\tchildren = false\r\n\tgroup = no\r\n";
    assert_eq!(text(&sandbox, "dotfiles/perf"), expected);
    assert_eq!(
        sandbox.perfcore("config --user --list").ok(),
        "colors.top=red\nreport.children=false\nreport.group=no\n"
    );
    assert_eq!(sandbox.perfcore("config report.group").ok(), "report.group=no\n");
    sandbox
        .perfcore("config report.group=yes children=false")
        .assert_says(2, "'children=false' is not SECTION.NAME");
    assert_eq!(text(&sandbox, "dotfiles/perf"), expected);
}

#[test]
fn what_cannot_be_obeyed_is_said_with_its_line() {
    let sandbox = known_profile();
    for (file, status, said) in [
        (&b"[report]\nsparkle = 1\n"[..], 0, "line 2: perfcore lacks the setting report.sparkle"),
        (b"[report]\n\nchildren false\n", 0, "line 3: not `name = value`"),
        (b"[report]\nchildren = perhaps\n", 2, "line 2: report.children takes true or false"),
        (b"[report]\npercent-limit = x\n", 2, "line 2: --percent-limit takes a percentage"),
        (b"[report]\nsort_order = comm,smy\n", 2, "line 2: --sort takes"),
        (b"\xff\xfe[\0r\0", 0, "not UTF-8"),
    ] {
        sandbox.write(".perfconfig", file);
        sandbox.perfcore("report --kallsyms kallsyms").assert_says(status, said);
    }
    sandbox.write(".perfconfig", "[colors]\ntop = red\n[report]\nsparkle = 1\n");
    assert_eq!(sandbox.perfcore("evlist").stderr, "");
}

#[test]
#[ignore = "needs root"]
fn the_file_of_another_user_is_not_obeyed() {
    let sandbox = known_profile();
    let ran = sandbox
        .shell("perfcore config report.children=false; chown 1234 .perfconfig; perfcore report");
    ran.assert_says(0, "it belongs to another user");
    assert_has(&ran.stdout, "# Children");
}

#[test]
#[ignore = "needs events, compiler, perf"]
fn perf_reads_what_we_set_and_record_obeys_it() {
    let sandbox = crate::with_program("");
    sandbox.shell("perfcore config call-graph.record-mode=dwarf call-graph.dump-size=4096 \"buildid.dir=$PWD/kept #1\"").ok();
    assert_has(&sandbox.shell("perf config --user --list").ok(), "/kept #1\n");
    let attributes =
        |flags| sandbox.shell(&format!("perfcore record {flags} ./hot; perfcore evlist -v")).ok();
    assert_has(&attributes("-g --no-unwind"), "sample_stack_user: 4096");
    assert!(
        !attributes("").contains("CALLCHAIN")
            && !attributes("--call-graph fp -g").contains("STACK_USER")
    );
    assert!(
        sandbox.path("kept #1/.build-id").exists() && !sandbox.path(".debug/.build-id").exists()
    );
}
