//! C++ overloads are different functions.

use crate::support::Sandbox;
use crate::{RECORD, Report};

/// Has the recordings `i`, `d` and `id`, of the overloads for int, for double and of both.
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("overloads.cc", include_str!("programs/overloads.cc"));
    sandbox.shell("g++ -O1 -g overloads.cc -o app").ok();
    sandbox.shell(&format!("for it in i d id; do {RECORD}:u -g -o $it ./app $it; done")).ok();
    sandbox
}

#[test]
#[ignore = "needs compiler, events"]
fn overloads_have_parameters_in_every_view() {
    let sandbox = recorded();
    for (view, has_inlines) in [
        ("report --stdio --inline", true),
        ("export --format folded --inline", true),
        ("export --format flamegraph --inline -o -", true),
        ("export --format firefox --inline -o -", true),
        ("export --format pprof -o - | gzip -dcf", true),
        ("export --format postgresql -o -", false),
        ("annotate --stdio", false),
    ] {
        let (command, rest) = view.split_once(' ').unwrap();
        let text = sandbox.shell(&format!("perfcore {command} -i id {rest}")).ok();
        let names = ["scale(int)", "scale(double)", "alone", "add(int)", "add(double)"];
        for name in &names[..if has_inlines { 5 } else { 3 }] {
            assert!(text.contains(name), "{view}: {name}");
        }
        assert!(!text.contains("alone(int)"), "{view}");
    }
    let script = sandbox.perfcore("script -i id -F ip,sym").ok();
    let names = ["scale\n", "scale(double)\n", "add (inlined)", "add(double) (inlined)"];
    assert!(names.iter().all(|name| script.contains(name)) && !script.contains("(int)"));

    let rows = |flags| Report::of(&sandbox, flags).rows().count();
    assert_eq!(
        ["-i id -S scale", "-i id -S 'scale(int)'", "-i d -S 'scale(int)'"].map(rows),
        [2, 1, 0]
    );
}

#[test]
#[ignore = "needs compiler, events"]
fn a_diff_matches_overloads_by_their_parameters() {
    let sandbox = recorded();
    let both = ["scale(double)", "scale(int)"];
    let cases = [("i i", &["scale"][..]), ("i d", &both), ("i id", &both), ("id id", &both)];
    for (sides, expected) in cases {
        let text = sandbox.perfcore(&format!("diff {sides} --flamegraph graph.svg")).ok();
        let mut names =
            Vec::from_iter(text.split_whitespace().filter(|it| it.starts_with("scale")));
        names.sort_unstable();
        assert_eq!(names, expected, "{text}");
        let graph = String::from_utf8(sandbox.read("graph.svg")).unwrap();
        assert_eq!(graph.contains("scale(int)"), sides.ends_with("id"));
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn inlined_overloads_with_no_linkage_name_go_by_their_lines() {
    let sandbox = Sandbox::new();
    let source = include_str!("programs/overloads.cc").replace("\ninline ", "\nstatic inline ");
    sandbox.write("overloads.cc", source);
    let folded = |flags| sandbox.perfcore(&format!("export --format folded --inline {flags}")).ok();
    for flags in ["", "-gsplit-dwarf"] {
        let build = format!("g++ -O1 -g {flags} overloads.cc -o app");
        sandbox.shell(&format!("{build}; {RECORD}:u ./app id")).ok();
        let text = folded("");
        assert!(
            text.contains("(int);add [line 11:") && text.contains("(double);add [line 12:"),
            "{text}"
        );
    }
    assert!(!folded("--no-demangle").contains("[line"));
}

#[test]
#[ignore = "needs compiler, events"]
fn a_stream_renames_an_overload_once_a_c_function_has_its_name() {
    let sandbox = Sandbox::new();
    let spin = "for (volatile long i = 0; i < 30000000; i++);";
    let main = "extern \"C\" void other(); int main() { convert(1); other(); convert(1); }";
    sandbox.write("a.cc", format!("void convert(int) {{ {spin} }} {main}"));
    sandbox
        .write("b.c", format!("void convert(void) {{ {spin} }} void other(void) {{ convert(); }}"));
    sandbox.shell(&format!("gcc -fno-exceptions a.cc b.c -o work && {RECORD} ./work")).ok();
    let script = sandbox.perfcore("script -G -F ip,sym").ok();
    let names = script.lines().filter_map(|line| line.split_whitespace().nth(1));
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with("convert")));
    names.dedup();
    assert_eq!(names, ["convert", "convert(int)"]);
}
