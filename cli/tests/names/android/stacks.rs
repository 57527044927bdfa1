//! The frames of Android's runtime, and methods that were compiled as they ran.

use perfcore::{Key, Query, Recording};

use super::{App, DEX, ELF, stacks};
use crate::support::{Sandbox, corpus};

const JIT_PROTECTION: u32 = 0x4000;

/// For each file: its path, its kind, and its functions. A `*` marks compiled code.
const FILES: [(&str, u32, &[&str]); 6] = [
    ("/apex/libart.so", ELF, &["interpret", "gc", "generic_jni_trampoline"]),
    ("/libc.so", ELF, &["start", "read"]),
    ("/boot.oat", ELF, &["art_jni_trampoline", "a.Ahead.run"]),
    ("/base.apk", DEX, &["a.B.run", "a.B.step"]),
    ("/perf.data_jit_app_cache:0-9", ELF, &["*a.B.step", "*a.B.hot"]),
    ("/perf.data_jit_app_cache:9-20", ELF, &["**a.B.hot", "*void a.B.run(int)"]),
];

/// A recording of these stacks, innermost first.
pub fn app(samples: &[&str]) -> Sandbox {
    let (mut app, mut addresses) = (App::new(), Vec::new());
    for ((path, kind, names), start) in FILES.into_iter().zip((1..).map(|it: u64| it << 20)) {
        let is_jit = names[0].starts_with('*');
        let protection = if kind == DEX {
            1
        } else if is_jit {
            JIT_PROTECTION
        } else {
            5
        };
        app.map(path, [start, 0x1000, 0], Some(protection));
        let mut symbols = Vec::new();
        for (name, offset) in names.iter().zip((0x100..).step_by(0x100)) {
            symbols.push((
                offset + if is_jit { start } else { 0 },
                16,
                name.trim_start_matches('*'),
            ));
            // An interpreted caller may be at its very first instruction.
            addresses.push((*name, start + offset + if kind == DEX { 0 } else { 4 }));
        }
        app.list(path, kind, 0, &symbols, &[0]);
    }
    addresses.push(("*a.B.run", addresses.last().unwrap().1));
    for sample in samples {
        let address = |name| addresses.iter().find(|it| it.0 == name).unwrap().1;
        app.builder.sample(1, &Vec::from_iter(sample.split(' ').map(address)));
    }
    app.sandbox()
}

fn rows(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let report = sandbox.perfcore(&format!("report --json --no-children -g none {flags}")).json();
    let text = |row: &serde_json::Value| {
        let [dso, sym] = ["dso", "sym"].map(|key| row[key].as_str().unwrap_or("-"));
        format!("{} {dso} {sym}", row["samples"])
    };
    report["events"][0]["rows"].as_array().unwrap().iter().map(text).collect()
}

#[test]
fn stacks_follow_simpleperfs_rules() {
    let cases = [
        ("interpret a.B.step interpret gc a.B.run interpret start", "a.B.step a.B.run start"),
        ("gc interpret start", "gc interpret start"),
        ("gc read interpret a.B.run start gc", "gc read a.B.run start gc"),
        ("read art_jni_trampoline interpret a.B.run", "read a.B.run"),
        ("interpret gc art_jni_trampoline a.B.run", "gc a.B.run"),
        ("a.B.step interpret gc generic_jni_trampoline a.B.run", "a.B.step gc a.B.run"),
        ("gc a.Ahead.run interpret a.B.run", "gc a.Ahead.run a.B.run"),
        ("gc *a.B.hot interpret start", "a.B.hot start"),
        ("*a.B.step interpret a.B.step a.B.run", "a.B.step a.B.run"),
        ("*a.B.step *a.B.step a.B.step a.B.step", "a.B.step a.B.step a.B.step"),
        ("*a.B.run start", "a.B.run start"),
    ];
    let sandbox = app(&cases.map(|case| case.0));
    assert_eq!(stacks(&sandbox, ""), cases.map(|case| case.1));
    let whole = cases.map(|case| case.0.replace('*', ""));
    assert_eq!(stacks(&sandbox, "--show-art-frames")[..9], whole[..9]);
    assert_eq!(stacks(&sandbox, "--max-stack 2")[0], "a.B.step a.B.run");
}

#[test]
fn a_method_has_one_row_however_it_ran() {
    let samples =
        ["interpret a.B.step", "*a.B.step", "gc *a.B.step", "*a.B.hot", "**a.B.hot", "gc"];
    let sandbox = app(&samples);
    let expected = ["3 base.apk a.B.step", "2 [JIT app cache] a.B.hot", "1 libart.so gc"];
    assert_eq!(rows(&sandbox, "-s dso,sym"), expected);
    assert!(rows(&sandbox, "-s dso,sym --show-art-frames").contains(&"2 libart.so gc".into()));
    assert_eq!(rows(&sandbox, "-s dso")[0], "3 libart.so -");

    // An answer does not depend on the questions before it.
    let mut recording = Recording::open(sandbox.path("perf.data")).unwrap();
    let (fine, coarse) = (Query::by([Key::Module, Key::Function]), Query::by([Key::Module]));
    for (query, module) in [(&fine, "base.apk"), (&coarse, "libart.so"), (&fine, "base.apk")] {
        let report = recording.report(query).unwrap();
        assert_eq!(report.rows().next().unwrap().module().to_string(), module);
    }
}

#[test]
fn hiding_drops_only_the_runtime_and_every_view_agrees() {
    let random = &mut fastrand::Rng::with_seed(1);
    let names = Vec::from_iter(FILES[..4].iter().flat_map(|file| file.2).copied());
    let samples = Vec::from_iter((0..300).map(|_| {
        Vec::from_iter((0..random.usize(1..9)).map(|_| names[random.usize(..names.len())]))
            .join(" ")
    }));
    let sandbox = app(&Vec::from_iter(samples.iter().map(String::as_str)));
    let shown = stacks(&sandbox, "");
    let is_arts = |name: &&str| FILES[0].2.contains(name) || name.ends_with("trampoline");
    for (recorded, shown) in samples.iter().zip(&shown) {
        assert!(
            recorded
                .split(' ')
                .filter(|it| !is_arts(it))
                .eq(shown.split(' ').filter(|it| !is_arts(it)))
        );
        assert!(recorded.contains("a.B.") || recorded == shown);
    }
    for row in rows(&sandbox, "-s sym") {
        let (count, name) = row.split_once(" - ").unwrap();
        let tops = shown.iter().filter(|stack| stack.split(' ').next() == Some(name));
        assert_eq!(tops.count().to_string(), count);
    }
}

#[test]
#[cfg(feature = "export")]
fn exports_lose_the_runtime_too_but_it_still_counts_as_hit() {
    let sandbox = app(&["interpret a.B.step interpret a.B.run"]);
    assert_eq!(sandbox.perfcore("export --format folded").ok(), "app;a.B.run;a.B.step 1\n");
    let sql = sandbox.perfcore("export --format sqlite-sql").ok();
    assert!(sql.contains("a.B.step") && !sql.contains("'interpret'"));
    assert!(sandbox.perfcore("buildid-list --with-hits").ok().contains("libart.so"));
}

#[test]
#[ignore = "needs corpus"]
fn a_real_app_has_as_many_frames_as_in_simpleperf() {
    let path = corpus::path("files/simpleperf/perf_display_bitmaps.data");
    for (flag, frames) in [("", 16_285), ("--show-art-frames", 27_219)] {
        let text = Sandbox::new().perfcore(&format!("script {flag} -i {}", path.display())).ok();
        assert_eq!(text.matches("\n\t").count(), frames);
    }
}
