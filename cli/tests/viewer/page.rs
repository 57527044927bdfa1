//! `--html` and `--gtk`.

use serde_json::{Value, json};

use crate::{SCRIPT, known_profile};

/// The data of each event, and then of the recording.
fn data_in(page: &str) -> Vec<Value> {
    let blocks = page.split("<script type=\"application/json\">").skip(1);
    blocks
        .map(|block| serde_json::from_str(block.split("</script").next().unwrap()).unwrap())
        .collect()
}

#[test]
fn the_page_has_the_figures_of_the_report() {
    let page = known_profile().perfcore("report --symfs root --html -").ok();
    assert!(!page.contains("<script>document") && !page.contains('\x1b'));
    let data = data_in(&page);
    let functions = data[0]["functions"].as_array().unwrap();
    let index =
        |name: &str| functions.iter().position(|function| function["name"] == name).unwrap();
    for (name, own, total) in
        [("outer", 20, 87), ("inner", 60, 60), (SCRIPT, 7, 7), ("[gone.so]", 3, 3)]
    {
        let function = &functions[index(name)];
        assert_eq!([&function["self"], &function["total"]], [own, total], "{name}");
    }
    assert!(data[0]["calls"].as_array().unwrap().contains(&json!([
        index("outer"),
        index("inner"),
        60
    ])));
    let hottest = &data[0]["listings"][0];
    assert_eq!(hottest["function"], index("inner"));
    assert_eq!(
        hottest["instructions"][1],
        json!({"address": "1120c", "text": "ret", "period": 15})
    );
    assert_eq!(data[1]["name"], "page-faults");
    assert!(data[2]["warnings"][0].as_str().unwrap().contains("/gone.so"));
}

#[test]
fn a_page_replaces_a_page_but_no_program_or_other_recording() {
    let sandbox = known_profile();
    sandbox.write("other.data", sandbox.read("perf.data"));
    let write = |path| sandbox.perfcore(&format!("annotate --symfs root --html {path}"));
    for (path, cause) in [("root/program", "a program"), ("other.data", "a recording")] {
        let (before, ran) = (sandbox.read(path), write(path));
        ran.assert_says(1, cause);
        assert_eq!(sandbox.read(path), before);
    }
    sandbox.write("old.html", "<!DOCTYPE html>");
    write("old.html").ok();
    assert!(sandbox.read("old.html").ends_with(b"</script>\n"));
}

#[test]
fn a_page_never_replaces_its_recording() {
    let sandbox = known_profile();
    let before = sandbox.read("perf.data");
    for (path, cause) in [("./perf.data", "it is a recording"), ("no/page.html", "No such file")] {
        let ran = sandbox.perfcore(&format!("report --html {path}"));
        ran.assert_says(1, cause);
    }
    assert_eq!(sandbox.read("perf.data"), before);
}

#[test]
fn gtk_opens_the_page_or_says_where_it_is() {
    let sandbox = known_profile();
    let ran = sandbox.shell("DISPLAY= WAYLAND_DISPLAY= TMPDIR=$PWD perfcore report --gtk");
    assert!(ran.stderr.contains("there is no desktop"), "{ran:?}");
    assert!(std::fs::read_to_string(ran.ok().trim()).unwrap().starts_with("<!DOCTYPE html>"));

    sandbox.write("bin/xdg-open", "#!/bin/sh\necho opened \"$1\" >&2\n");
    let ran = sandbox
        .shell("chmod +x bin/*; DISPLAY=:9 PATH=bin:$PATH perfcore report --gtk --html my.html");
    assert!(
        ran.stderr.contains(&format!("opened {}", ran.stdout)) && ran.ok().ends_with("/my.html\n")
    );
}

/// What `probe.js` saw, as it used the page that `command` writes.
fn probe(command: &str) -> Value {
    let sandbox = known_profile();
    let page = sandbox.perfcore(&format!("{command} --symfs root --html -")).ok();
    let watch = "<script>errors = []; onerror = text => errors.push(text)</script><header>";
    let page = page.replacen("<header>", watch, 1);
    sandbox.write("page.html", format!("{page}<script>{}</script>", include_str!("probe.js")));
    let dom = sandbox.browse("page.html", "--virtual-time-budget=20000");
    let seen = dom.split("<xmp id=\"seen\">").nth(1).unwrap_or_else(|| panic!("{dom}"));
    serde_json::from_str(seen.split("</xmp>").next().unwrap()).unwrap()
}

#[test]
#[ignore = "needs browser"]
fn the_views_are_linked_and_a_name_stays_text() {
    let expected = json!({
        "start": ["inner", "75.00% 11209 inc %rax"],
        "rows": ["inner", "outer", "计算\\x1b[2J", SCRIPT, "[gone.so]"],
        "caller": ["outer", "100.00% 11206 jmp 11200 <outer>"],
        "jump": ["outer", "11200 call 11209 <inner>"],
        "call": ["inner", "75.00% 11209 inc %rax"],
        "marked": ["inner"],
        "frame": [SCRIPT, "100.00% 1120d ret"],
        "zoomed": "100%",
        "filtered": [SCRIPT],
        "event": ["outer", "100.00% 11200 call 11209 <inner>"],
        "title": "perf.data – perfcore",
        "requests": 0,
        "errors": [],
    });
    assert_eq!(probe("report"), expected);
}

#[test]
#[ignore = "needs browser"]
fn annotate_opens_the_page_at_its_function() {
    assert_eq!(probe("annotate outer")["start"][0], "outer");
}
