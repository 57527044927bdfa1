//! `--html` and `--gtk`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::{
    LOADED_AT, SCRIPT, TEXT_OFFSET, empty_profile, known_profile, open_page, sandbox_with,
};

fn data_in(page: &str, id: &str) -> Value {
    let start = page.split_once(&format!(" id=\"{id}\">")).unwrap().1;
    serde_json::from_str(start.split_once("</script").unwrap().0).unwrap()
}

#[test]
fn the_page_has_the_names_the_threads_and_the_code() {
    let page = known_profile().perfcore("report --symfs root --html -").ok();
    assert!(!page.contains("<script>document") && !page.contains('\x1b'));
    let profile = data_in(&page, "profile");
    assert_eq!(profile["events"], json!([["cpu-clock", true, 100], ["page-faults", true, 1]]));
    assert_eq!(profile["threads"], json!([[1, 1, "app", "app"], [1, 2, "工人", "app"]]));
    let names = Vec::from_iter(profile["listings"].as_array().unwrap().iter().map(|listing| {
        profile["functions"][listing["function"].as_u64().unwrap() as usize][0].as_str().unwrap()
    }));
    assert_eq!(names, ["inner", "outer", "计算\\x1b[2J", SCRIPT]);
    assert_eq!(profile["listings"][1]["instructions"][0][1], "call   11209 <inner>");
    assert!(data_in(&page, "about")["warnings"][0].as_str().unwrap().contains("/gone.so"));
}

#[test]
fn a_thread_has_one_track_whatever_its_names_and_its_files() {
    let part = |start: u64| {
        let mut builder = empty_profile();
        builder.origin.time = Some(start);
        builder.fork(1, 2).sample(1, &[LOADED_AT]).comm(b"worker", false).sample(1, &[LOADED_AT]);
        builder
    };
    let sandbox = sandbox_with(&mut part(2_000_000_000));
    sandbox.write("later.data", part(3_000_000_000).file().unwrap());
    let page = sandbox.perfcore("report perf.data later.data --html -").ok();
    assert_eq!(data_in(&page, "profile")["threads"], json!([[1, 2, "worker", "app"]]));
    let firefox = sandbox.perfcore("export perf.data later.data --format firefox").json();
    assert_eq!(firefox["threads"][0]["samples"]["length"], 4);
}

#[test]
fn a_filter_is_named_and_one_that_matches_nothing_is_an_error() {
    let sandbox = known_profile();
    let page = sandbox.perfcore("report --symfs root --tid 2 -d program --html -").ok();
    assert_eq!(data_in(&page, "about")["filters"], "--tid 2 --dsos program");
    assert!(!page.contains("\"inner\""));
    for filter in ["--comms typo", "--tid 9", "--symbols typo", "--dsos typo"] {
        let ran = sandbox.perfcore(&format!("report --symfs root {filter} --html page.html"));
        ran.assert_says(1, &format!("perf.data: no sample passes {filter}; "));
    }
    let ran = sandbox.perfcore("report --symfs root -S inner -e page-faults --html page.html");
    ran.assert_says(1, "no sample of page-faults passes --symbols inner");
    sandbox.perfcore("report --time 9,10 --html page.html").assert_says(1, "no sample matches");
    assert!(!sandbox.path("page.html").exists());
}

#[test]
#[ignore = "needs browser"]
fn a_limit_on_memory_takes_the_timeline_and_leaves_the_figures() {
    let (mut builder, at) = (empty_profile(), |offset: u64| LOADED_AT + TEXT_OFFSET + offset);
    for index in 0..60_000 {
        builder.sample(1, &[at(if index % 4 == 0 { 6 } else { 9 })]);
        if index % 500 == 0 {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    let sandbox = sandbox_with(&mut builder);
    let mut page = open_page(&sandbox, "report --symfs root --max-memory 2M");
    let rows = ["75.00%|75.00%|inner|program", "25.00%|25.00%|outer|program"];
    assert_eq!(page.texts("#table .row"), rows);
    assert!(page.texts(".track").is_empty());
    assert!(page.text("#warnings").contains("dropped the times and thread IDs of 60000 samples"));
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

#[test]
#[ignore = "needs browser"]
fn the_panes_are_linked_and_a_name_stays_text() {
    let sandbox = known_profile();
    let page = &mut open_page(&sandbox, "report --symfs root");
    let rows = [
        "60.00%|60.00%|inner|program".to_owned(),
        "20.00%|87.00%|outer|program".to_owned(),
        "10.00%|10.00%|计算\\x1b[2J|program".to_owned(),
        format!("7.00%|7.00%|{SCRIPT}|program"),
        "3.00%|3.00%|[gone.so]|gone.so".to_owned(),
    ];
    assert_eq!(page.texts("#table .row"), rows);
    for (selector, text, function, code) in [
        ("#table .row", "inner", "inner", "75.00%11209inc %rax"),
        ("#callers .row", "outer", "outer", "100.00%11206jmp 11200 <outer>"),
        ("#code .link", "jmp", "outer", "11200call 11209 <inner>"),
        ("#code .link", "call", "inner", "75.00%11209inc %rax"),
        ("#table .row", "owned", SCRIPT, "100.00%1120dret"),
        ("#table .row", "outer", "outer", "100.00%11206jmp 11200 <outer>"),
        ("#events button", "page-faults", "outer", "100.00%11200call 11209 <inner>"),
    ] {
        page.click(selector, text);
        let marked = page.text("#code [aria-selected=true]");
        let marked = Vec::from_iter(marked.split_whitespace()).join(" ");
        assert_eq!([page.text("#function"), marked], [function, code], "{text}");
    }
    page.back();
    // The third row of the graph starts with `outer`, and the fourth with `inner`.
    let [x, y, ..] = page.rectangle("#flame", "");
    page.drag([x + 20.0, y + 66.0], [x + 20.0, y + 66.0]);
    assert!(page.text("#frame").starts_with("60.00%") && page.text("#function") == "inner");
    assert_eq!(page.eval("document.title"), "perf.data – perfcore");
    page.open("page.html#function=%3Cb%3Egone&tid=x&time=9,1&zoom=..&graph=callers", "#table .row");
    assert_eq!(page.text("#code p"), "This page has no function <b>gone.");
}

#[test]
#[ignore = "needs browser"]
fn a_search_is_literal_unless_asked_and_enter_goes_through_its_matches() {
    let sandbox = known_profile();
    let page = &mut open_page(&sandbox, "report --symfs root");
    for (search, matched) in [
        ("search=[GONE.so]", "3.00% matched"),
        ("search=er", "87.00% matched"),
        ("search=app", "0.00% matched"),
        ("search=^in", "0.00% matched"),
        ("search=^IN|gone&match=regex", "63.00% matched"),
        ("search=(&match=regex", "Not a regular expression"),
        ("search=prog&match=module", "97.00% matched"),
    ] {
        page.open(&format!("page.html#{search}"), ".track");
        assert_eq!(page.text("#matched"), matched, "{search}");
    }
    page.open("page.html#search=er", ".track");
    page.press("/");
    let functions = [(); 3].map(|()| (page.press("Enter"), page.text("#function")).1);
    assert_eq!(functions, ["inner", "outer", "inner"]);
}

#[test]
#[ignore = "needs browser"]
fn a_link_to_a_thread_unfolds_its_track_and_scrolls_to_it() {
    let (mut builder, inner) = (empty_profile(), LOADED_AT + TEXT_OFFSET + 9);
    for pid in 100..160 {
        builder.thread(1, 1).fork(pid, pid).sample(1000 - u64::from(pid), &[inner]);
    }
    let sandbox =
        sandbox_with(builder.fork(159, 160).sample(1, &[inner]).fork(159, 161).sample(1, &[inner]));
    let page = &mut open_page(&sandbox, "report --symfs root");
    page.eval("tracks.focus()");
    page.press("End");
    assert_eq!(page.texts(".rest .name"), ["2 more threads"]);
    page.open("page.html#tid=161", "#table .row");
    assert_eq!(page.texts(".track[aria-selected=true] .id"), ["161"]);
}

#[test]
#[ignore = "needs browser"]
fn annotate_opens_the_page_at_its_function() {
    let sandbox = known_profile();
    assert_eq!(open_page(&sandbox, "annotate outer --symfs root").text("#function"), "outer");
}

#[test]
#[ignore = "needs browser"]
fn on_a_phone_and_in_the_dark_no_figure_is_cut_off() {
    let (sandbox, name) = (known_profile(), "a_long_name_".repeat(9) + ".data");
    sandbox.write(&name, sandbox.read("perf.data"));
    let page = &mut open_page(&sandbox, &format!("report --symfs root -d program -i {name}"));
    let is_dark = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 64";
    assert_eq!(page.eval(is_dark), false);
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    page.call("Emulation.setEmulatedMedia", dark);
    page.resize(320, 640);
    page.open("page.html#tid=1&time=1,2&search=inner", "#table .row");
    assert_eq!(page.eval(is_dark), true);
    let cut = page.eval(
        "[...document.querySelectorAll('h1, b, button, input, .share, .figure, #summary, #flags, #facts')]
            .filter(it => it.checkVisibility() && (it.scrollWidth > it.clientWidth + 1 && it.clientWidth
                || it.getBoundingClientRect().right > document.documentElement.clientWidth))
            .map(it => it.outerHTML)",
    );
    assert_eq!(cut, json!([]));
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);
}

#[test]
#[ignore = "needs browser, compiler, events"]
fn overloads_and_inlined_functions_have_rows_and_open_at_their_hottest_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("app.cc", include_str!("../names/programs/overloads.cc"));
    sandbox.shell("g++ -O1 -g app.cc -o app; perfcore record -e cpu-clock:u -g ./app id").ok();
    let page = &mut open_page(&sandbox, "report");
    let report = sandbox.perfcore("report --stdio -q -g none -s sym -t |").ok();
    for (name, line) in [
        ("scale(int)", "void add(int amount)"),
        ("scale(double)", "void add(double amount)"),
        ("add(int) (inlined)", "void add(int amount)"),
        ("add(double) (inlined)", "void add(double amount)"),
    ] {
        page.click("#table .name", name);
        let total = page.texts("#facts b").pop().unwrap();
        let row = report.lines().find(|row| row.trim_end().ends_with(name)).unwrap();
        assert!(row.trim().starts_with(&total), "{total}: {row}");
        assert!(page.text("[aria-label=Source] [aria-selected=true]").contains(line), "{name}");
    }
}
