//! The Firefox export and the way into speedscope, also as those viewers read them.

use perfcore_core::format::AttrFlags;
use serde_json::{Value, json};

use crate::support::chromium::Chromium;
use crate::support::scheduler::Scheduler;
use crate::support::{run, workspace};
use crate::*;

/// Ten heavy faults in `spin` have 90% of the period, and ninety light ones in `walk` the rest.
fn two_events() -> Sandbox {
    let mut builder = known_profile();
    let mut attr = Builder::usual_attr(SampleType::CALLCHAIN);
    (attr.config, attr.period_or_frequency) = (2, 4000);
    attr.flags.set(AttrFlags::FREQ, true);
    builder.add_event(b"page-faults", attr).event = 1;
    for index in 0..100 {
        let (period, function) = if index % 10 == 0 { (81, SPIN) } else { (1, WALK) };
        builder.sample(period, &[function, MAIN]);
    }
    sandbox_with(&mut builder)
}

fn fields(profile: &Value, names: &[&str]) -> Value {
    let threads = profile["threads"].as_array().unwrap().iter();
    threads.map(|thread| Value::from_iter(names.iter().map(|&it| thread[it].clone()))).collect()
}

#[test]
fn each_thread_has_a_track_for_each_event() {
    let sandbox = two_events();
    let ran = export(&sandbox, "--format firefox");
    assert!(!ran.stderr.contains("only"), "{}", ran.stderr);
    let profile = ran.json();
    let expected = json!([
        ["app (cpu-clock)", "app", "1", 1, true],
        ["worker (cpu-clock)", "app", "1", 2, false],
        ["worker (page-faults)", "app", "1", 2, false],
    ]);
    assert_eq!(fields(&profile, &["name", "processName", "pid", "tid", "isMainThread"]), expected);
    let samples = &profile["threads"][1]["samples"];
    assert_eq!(
        [&samples["time"], &samples["weight"]],
        [&json!([0.005, 0.006]), &json!([15e-6, 5e-6])]
    );
    assert_eq!(profile["meta"]["interval"], 0.001);

    let faults = export(&sandbox, "--format firefox -e page-faults").json();
    assert_eq!(fields(&faults, &["name"]), json!([["worker"]]));
    assert_eq!(faults["meta"]["interval"], 0.25);
    assert_eq!(
        readers::firefox_stacks(&faults)[0],
        (["worker", "main", "spin"].map(String::from).to_vec(), 81)
    );
}

#[test]
fn waits_and_tracepoints_are_markers() {
    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    let profile = export(&sandbox, "--format firefox -e wall-time --tid 10").json();
    let markers = &profile["threads"][0]["markers"];
    let described = (0..markers["length"].as_u64().unwrap() as usize).map(|at| {
        let (data, name) = (&markers["data"][at], markers["name"][at].as_u64().unwrap());
        format!(
            "{} {}..{} {} in {}",
            profile["shared"]["stringArray"][name as usize].as_str().unwrap(),
            markers["startTime"][at],
            markers["endTime"][at],
            data["waker"].as_str().or(data["text"].as_str()).unwrap(),
            readers::firefox_names(&profile, &data["cause"]["stack"]).join(";")
        )
    });
    let expected = [
        "sched:sched_switch 2.0..null app ==> swapper in main;lock",
        "sched:sched_switch 15.0..null app ==> other in main;work",
        "sched:sched_switch 25.0..null app ==> swapper in main;lock",
        "sleeping 2.0..10.0 holder in main;lock",
        "runnable 10.0..13.0  in main;lock",
        "runnable 15.0..19.0  in main;work",
    ];
    assert_eq!(Vec::from_iter(described), expected);
}

#[test]
fn time_on_a_cpu_counts_once_and_an_unknown_time_is_said() {
    let (mut builder, mut attr) = (known_profile(), Builder::usual_attr(SampleType::CALLCHAIN));
    attr.sample_type.set(SampleType::TIME, false);
    builder.add_event(b"task-clock", attr).event = 1;
    let profile = export(&sandbox_with(builder.sample(20, &[MAIN])), "--format firefox").json();
    let tracks = profile["threads"].as_array().unwrap().iter();
    let deltas = tracks.filter_map(|track| track["samples"]["threadCPUDelta"].as_array()).flatten();
    assert_eq!(deltas.map(|delta| delta.as_u64().unwrap()).sum::<u64>(), 100);
    assert_eq!(profile["meta"]["product"], "perf.data (some times unknown)");
}

/// The folder of the packages of `tools/web-tool`, which are in the real home.
fn packages() -> String {
    let mut tool = std::process::Command::new(workspace().join("tools/web-tool"));
    run(tool.arg("--folder")).ok().trim().to_owned()
}

/// Loads the export into the Firefox Profiler, and gives the answer to each question.
fn ask_profiler<const N: usize>(
    sandbox: &Sandbox,
    flags: &str,
    questions: [&str; N],
) -> [Value; N] {
    export(sandbox, &format!("--format firefox -o out.json {flags}")).ok();
    let asks = questions.iter().enumerate().map(|(at, it)| format!("$cli {it} --json >{at}.json;"));
    sandbox
        .shell(&format!(
            "export PROFILER_CLI_SESSION_DIR=$PWD/s PROFILER_CLI_NO_SYMBOLICATE=1
            cli='timeout 120 {}/.bin/profiler-cli'; trap '$cli stop --all' EXIT
            $cli load out.json; {}",
            packages(),
            String::from_iter(asks)
        ))
        .ok();
    std::array::from_fn(|at| serde_json::from_slice(&sandbox.read(&format!("{at}.json"))).unwrap())
}

#[test]
#[ignore = "needs web"]
fn the_firefox_profiler_shows_the_shares_of_the_report() {
    let shares = |answer: &Value| {
        let functions = answer["functions"].as_array().unwrap().iter();
        let share =
            |it: &Value| format!("{} {:.2}", it["name"], it["selfPercentage"].as_f64().unwrap());
        Vec::from_iter(functions.map(share)).join(", ").replace('"', "")
    };
    let questions = ["thread functions --thread t-2", "thread functions --thread t-1"];
    let [faults, clock] = ask_profiler(&two_events(), "", questions);
    assert_eq!(shares(&faults), "spin 90.00, walk 10.00, main 0.00");
    assert_eq!(shares(&clock), "walk 75.00, [unknown] 25.00, main 0.00");

    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    let questions = ["thread functions --thread t-0", "thread markers --thread t-0"];
    let [waits, markers] = ask_profiler(&sandbox, "-e offcpu-time --tid 10", questions);
    assert_eq!(shares(&waits), "lock 73.33, work 26.67, main 0.00");
    assert_eq!(markers["totalMarkerCount"], 6);
}

#[test]
#[ignore = "needs browser, web"]
fn speedscope_reads_script_into_its_timeline() {
    let sandbox = sandbox_with(&mut known_profile());
    // It takes a local file as a script that hands over the text, as its own command does.
    sandbox
        .shell(&format!(
            "cp -r {}/speedscope/dist/release speedscope
            text=$(perfcore script -F +pid --kallsyms kallsyms | base64 -w0)
            echo \"speedscope.loadFileFromBase64('app.linux-perf.txt', '$text')\" >profile.js",
            packages()
        ))
        .ok();
    let mut page = Chromium::start(&sandbox);
    page.call("Network.disable", json!({}));
    let address =
        format!("speedscope/index.html#localProfilePath={}", sandbox.path("profile.js").display());
    page.open(&address, "canvas");
    let wait_for = |page: &mut Chromium, text: &str| {
        let is_there = format!("document.body.innerText.includes({text:?})");
        let poll = format!("new Promise(done => setInterval(() => {is_there} && done(), 20))");
        page.eval(&poll);
        page.eval("document.body.innerText").as_str().unwrap().to_owned()
    };
    assert!(wait_for(&mut page, " (1/2)").contains("app pid: 1 tid: 1"));
    // Its timeline is a picture, and its third view lists the same samples as text.
    page.press("3");
    let table = wait_for(&mut page, "\tmain");
    assert!(table.contains("\tspin") && table.contains("\twalk"), "{table}");
}
