//! Every format's totals are those of the report.

use perfcore_core::format::SampleType;
use serde_json::Value;

use crate::databases::{Database, Postgres, Route};
use crate::support::corpus;
use crate::*;

/// For each event that has samples, its number, and the samples and period that the rows hold.
fn reported(sandbox: &Sandbox, flags: &str) -> Vec<(u64, u64, u64)> {
    let report = sandbox.perfcore(&format!("report --json --no-children -s comm {flags}")).json();
    let lists = ["events", "derived_events"].map(|list| report[list].as_array());
    let events = lists.into_iter().flatten().flatten().zip(1..);
    let sum = |event: &Value, field: &str| {
        event["rows"].as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum()
    };
    let sampled = events.filter(|(event, _)| event["samples"] != 0);
    sampled.map(|(event, number)| (number, sum(event, "samples"), sum(event, "period"))).collect()
}

fn check(sandbox: &Sandbox, flags: &str, routes: &[Route<'_>]) {
    let expected = reported(sandbox, flags);
    let export = |format: &str| sandbox.perfcore(&format!("export {flags} --format {format}"));
    for &(event, samples, period) in &expected {
        let export = |format: &str| export(&format!("{format} --no-inline -e {event}"));
        assert_eq!(readers::folded_sum(&export("folded").ok()), period, "{flags}");
        if samples == 0 {
            export("flamegraph").assert_says(1, " passes --");
            continue;
        }
        let svg = export("flamegraph").ok();
        let stated = ["data-samples", "data-period"].map(|name| readers::attribute(&svg, name));
        assert_eq!(stated, [samples.to_string(), period.to_string()], "{flags}");
        let stacks = readers::firefox_stacks(&export("firefox").json());
        assert_eq!(stacks.iter().map(|stack| stack.1).sum::<u64>(), period, "{flags}");
        // A long wait is cut into several samples.
        let has_waits = svg.contains("offcpu-time") || svg.contains("wall-time");
        assert!(has_waits || stacks.len() as u64 == samples, "{flags}");
    }
    export("pprof -o out").ok();
    let mut values: Vec<_> =
        expected.iter().flat_map(|&(_, samples, period)| [samples, period]).collect();
    values.resize(values.len().max(2), 0);
    assert_eq!(readers::pprof(&sandbox.read("out")).1, values, "{flags}");

    fleet::check_totals(sandbox, flags);

    let kept = expected.iter().filter(|(_, samples, _)| *samples != 0);
    let rows: Vec<_> =
        kept.map(|(event, samples, period)| format!("{event}|{samples}|{period}")).collect();
    for &route in routes {
        let db = Database::new(sandbox, route);
        db.shell(&db.loader(flags)).ok();
        let sources = [
            "count(*), sum(period) FROM samples s JOIN call_paths p ON p.id = call_path_id WHERE s.id > 0",
            "sum(self_samples), sum(self_period) FROM functions_view",
        ];
        for source in sources {
            assert_eq!(
                db.query(&format!("SELECT evsel_id, {source} GROUP BY 1 ORDER BY 1")),
                rows,
                "{flags}"
            );
        }
    }
}

#[test]
fn of_random_profiles_under_every_filter() {
    let (mut builder, mut random) = (known_profile(), fastrand::Rng::with_seed(6));
    builder.add_event(b"page-faults", Builder::usual_attr(SampleType::CALLCHAIN));
    for _ in 0..400 {
        let address = |_| [MAIN, WALK, SPIN, 0x1234][random.usize(..4)] + random.u64(..3);
        let stack: Vec<_> = (0..6).map(address).collect();
        (builder.event, builder.origin.cpu) = (random.usize(..2), Some(random.u32(..2)));
        builder.thread(1, random.u32(1..4)).sample(random.u64(..1000), &stack[random.usize(..6)..]);
    }
    let sandbox = sandbox_with(&mut builder);
    let filters =
        ["", "-c worker", "--tid 3", "-d [unknown]", "-S walk,spin", "-U", "-C 1", "--time 50%/2"];
    for filter in filters {
        check(&sandbox, &format!("--kallsyms kallsyms {filter}"), &[Route::Sqlite]);
    }
}

#[test]
#[ignore = "needs corpus, database"]
fn of_every_recording_in_the_corpus() {
    let (server, sandbox, mut checked) = (Postgres::start(), Sandbox::new(), 0);
    for path in corpus::recordings() {
        let flags = format!("-i {}", path.display());
        if sandbox.perfcore(&format!("report --stats {flags}")).status == Some(0) {
            check(&sandbox, &flags, &[Route::Sqlite, Route::SqliteText, Route::Postgres(&server)]);
            checked += 1;
        } else {
            assert_eq!(
                sandbox.perfcore(&format!("export --format folded {flags}")).status,
                Some(1)
            );
        }
    }
    assert!(checked >= 72, "only {checked} recordings were read");
}
