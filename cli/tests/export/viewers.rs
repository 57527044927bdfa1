//! The formats of other viewers, for profiles whose answers are known.

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use serde_json::{Value, json};

use crate::support::chromium::Chromium;
use crate::*;

#[test]
fn folded_stacks_are_merged_by_name() {
    let sandbox = sandbox_with(&mut known_profile());
    let folded = |flags| export(&sandbox, &format!("--format folded {flags}")).ok();
    assert_eq!(
        folded(""),
        "app;main;spin 30\napp;main;walk;walk;spin 50\nworker;[unknown] 5\nworker;main;walk 15\n"
    );
    assert_eq!(folded("-S spin --weight samples"), "app;main;spin 1\napp;main;walk;walk;spin 2\n");
    assert_eq!(folded("--tid 2 -U"), "worker;main;walk 15\n");
    assert_eq!(folded("-c app --no-callchains"), "app;spin 80\n");
}

#[test]
fn one_event_is_shown_and_the_others_are_named() {
    let mut builder = known_profile();
    builder.add_event(b"page-faults:u", Builder::usual_attr(SampleType::CALLCHAIN)).event = 1;
    let sandbox = sandbox_with(builder.sample(9, &[MAIN]));
    let first = export(&sandbox, "--format folded");
    assert!(first.stderr.contains("only cpu-clock is shown; --event picks page-faults:u"));
    assert_eq!(readers::folded_sum(&first.ok()), 100);
    assert_eq!(export(&sandbox, "--format folded -e page-faults").ok(), "worker;main 9\n");
    let missing = export(&sandbox, "--format folded -e cycles");
    assert!(missing.status == Some(1) && missing.stderr.contains("choose from cpu-clock, page"));
    export(&sandbox, "--format pprof -o out").ok();
    assert_eq!(readers::pprof(&sandbox.read("out")).1, [5, 100, 1, 9]);
}

#[test]
fn flame_graph_frames_lie_within_their_callers() {
    let svg = export(&sandbox_with(&mut known_profile()), "--format flamegraph").ok();
    let frames = svg.split("\n<svg x=").skip(1).map(|frame| {
        let frame = format!(" x={frame}");
        let number =
            |name| readers::attribute(&frame, name).trim_end_matches('%').parse::<f64>().unwrap();
        let name = frame.split_once("y=\"13\">").unwrap().1.split('<').next().unwrap();
        format!("{} {name} {}+{}", number("y") / 18.0, number("x"), number("width"))
    });
    assert_eq!(
        frames.collect::<Vec<_>>().join(", "),
        "0 all 0+100, 1 app 0+80, 2 main 0+80, 3 spin 0+30, 3 walk 30+50, 4 walk 30+50, \
         5 spin 30+50, 1 worker 80+20, 2 [unknown] 80+5, 2 main 85+15, 3 walk 85+15"
    );
}

#[test]
fn a_huge_flame_graph_says_what_it_leaves_out() {
    let (mut builder, mut random) = (empty_profile(), fastrand::Rng::with_seed(1));
    for _ in 0..1000 {
        builder.sample(1, &[(); 40].map(|()| [MAIN, WALK, SPIN][random.usize(..3)]));
    }
    let svg = export(&sandbox_with(&mut builder), "--format flamegraph").ok();
    assert!(svg.contains("frames are too narrow to draw"));
    assert!((100..=20_000).contains(&svg.matches("\n<svg x=").count()));
}

#[test]
fn a_picture_names_its_filters_and_refuses_to_be_empty() {
    let sandbox = sandbox_with(&mut known_profile());
    assert!(!export(&sandbox, "--format flamegraph").ok().contains("Only "));
    let svg = export(&sandbox, "--format flamegraph -c app,b> -S spin").ok();
    assert!(svg.contains(">Only --comms app,'b&#62;' --symbols spin. Percentages are of these"));
    let firefox = export(&sandbox, "--format firefox --tid 2").json();
    assert_eq!(firefox["meta"]["product"], "perf.data, only --tid 2");
    for format in ["flamegraph", "firefox"] {
        for filter in ["--comms typo", "--symbols typo", "--time 7.000000000,"] {
            let ran = export(&sandbox, &format!("--format {format} {filter} -o out"));
            ran.assert_says(1, &format!("no sample passes {filter}; "));
            assert!(!sandbox.path("out").exists());
        }
    }
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = sandbox_with(&mut hostile_profile());
    let shown = "a'\"\\N\\t\\r\\n\\.\\n\\x3b<b>&$$ \u{e9}\\xff";
    let script = SCRIPT_NAME.replace(';', "\\x3b");
    assert_eq!(export(&sandbox, "--format folded").ok(), format!("{shown};[{shown}];{script} 7\n"));

    export(&sandbox, "--format pprof -o out").ok();
    let strings = readers::pprof(&sandbox.read("out")).0;
    assert!([HOSTILE_TEXT, SCRIPT_NAME].iter().all(|name| strings.iter().any(|text| text == name)));

    let profile = export(&sandbox, "--format firefox").json();
    let module = format!("[{HOSTILE_TEXT}]");
    assert_eq!(readers::firefox_stacks(&profile)[0].0, [HOSTILE_TEXT, &module, SCRIPT_NAME]);

    let svg = export(&sandbox, "--format flamegraph --title <b>").ok();
    assert_eq!(["<script", "]]>", "<b>", "\r"].map(|part| svg.matches(part).count()), [1, 1, 0, 0]);
}

#[test]
#[ignore = "needs browser"]
fn a_flame_graph_zooms_and_tells_its_page() {
    let sandbox = sandbox_with(&mut hostile_profile());
    export(&sandbox, "--format flamegraph -o hostile.svg").ok();
    let page = &mut Chromium::start(&sandbox);
    page.open("hostile.svg", "svg.live");
    assert_eq!(page.eval("document.querySelector('parsererror')"), Value::Null);

    sandbox.write("perf.data", known_profile().sample(100, &[SCRIPT, MAIN]).file().unwrap());
    let svg = export(&sandbox, "--format flamegraph").ok();
    sandbox.write("page.html", format!("<!doctype html><meta charset=utf-8>{svg}"));
    page.open("page.html", "svg.live");
    page.eval("addEventListener('flameselect', event => window.selected = event.detail)");
    page.click(".frames > svg", "alert");
    assert_eq!(
        page.eval("[selected.name, selected.module]"),
        json!([SCRIPT_NAME, "[kernel.kallsyms]"])
    );
    let shown = "document.querySelectorAll('.frames > :not(.hidden)').length";
    assert_eq!(page.eval(shown), 4);
    page.press("Escape");
    assert_eq!(page.eval(shown), 12);
}

#[test]
#[ignore = "needs browser"]
fn a_search_counts_the_frames_that_are_not_drawn() {
    let (mut builder, mut random) = (empty_profile(), fastrand::Rng::with_seed(1));
    for index in 0..1000 {
        let mut stack = [(); 40].map(|()| [MAIN, WALK][random.usize(..2)]);
        // These are far too deep to be drawn. The second is twice in its stacks.
        stack[0] = if index % 10 == 0 { 0x1234 } else { MAIN };
        stack[2..4].fill(if index % 8 == 0 { SPIN } else { WALK });
        builder.sample(1, &stack);
    }
    let sandbox = sandbox_with(builder.sample(1000, &[SPIN]));
    export(&sandbox, "--format flamegraph -o out.svg").ok();
    let page = &mut Chromium::start(&sandbox);
    page.open("out.svg", "svg.live");
    page.press("/");
    let search = |page: &mut Chromium, text| {
        page.press("Escape");
        page.type_text(text);
        page.text(".controls span")
    };
    assert_eq!(search(page, "[unknown]"), "5.00% matched");
    assert_eq!(search(page, "^sp"), "0.00% matched");
    assert_eq!(search(page, "SPIN"), "56.25% matched");
    page.press("Enter");
    assert!(page.text(".status").starts_with("1 of ") && page.text(".status").contains("spin"));
    page.press("Enter");
    assert!(page.text(".status").starts_with("2 of "));
    page.click("button", ".*");
    page.press("/");
    assert_eq!(search(page, "^sp|unknown"), "60.00% matched");
}
