//! A real program, recorded with `--call-graph dwarf`.

use crate::databases::{Database, Postgres, Route, documented_queries};
use crate::support::Sandbox;

pub fn record(sandbox: &Sandbox, options: &str) {
    sandbox.write("paths.c", include_str!("paths.c"));
    let line = format!(
        "gcc -g -O1 {options} paths.c -o paths; perfcore record -e cpu-clock --call-graph dwarf ./paths"
    );
    sandbox.shell(&line).ok();
}

#[test]
#[ignore = "needs compiler, events, database"]
fn sql_tells_the_two_callers_apart() {
    let (sandbox, server) = (Sandbox::new(), Postgres::start());
    record(&sandbox, "");
    for route in [Route::Sqlite, Route::SqliteText, Route::Postgres(&server)] {
        let db = Database::new(&sandbox, route);
        db.shell(&db.loader("")).ok();
        let rows = db.query(documented_queries()[0]);
        let period = |caller: &str| {
            let start = format!("inc_x_loop|{caller}|");
            let found = rows[..2].iter().find_map(|row| row.strip_prefix(&start));
            found.unwrap_or_else(|| panic!("{rows:?}")).parse::<f64>().unwrap()
        };
        let (a, b) = (period("a"), period("b"));
        let all = db.query("SELECT self_period FROM functions_view WHERE symbol = 'inc_x_loop'");
        assert!((0.7..1.4).contains(&(a / b)), "{rows:?}");
        assert!(a + b > 0.99 * all[0].parse::<f64>().unwrap(), "{rows:?} {all:?}");
    }
}

#[test]
#[ignore = "needs compiler, events, go"]
fn googles_pprof_shows_what_the_report_does() {
    let sandbox = Sandbox::new();
    record(&sandbox, "-DSLOWER");
    sandbox.perfcore("export --format pprof -o out.pb.gz").ok();
    let pprof = |flags: &str| sandbox.shell(&format!("go tool pprof {flags} out.pb.gz")).ok();
    let top = pprof("-top -noinlines -sample_index=samples -nodefraction=0");
    assert!(top.starts_with("File: paths\nBuild ID: "), "{top}");
    let rows = top.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    let rows: Vec<Vec<_>> = rows.map(|line| line.split_whitespace().collect()).collect();
    let report = sandbox.perfcore("report --json --no-children -s sym").json();
    for (at, row) in report["events"][0]["rows"].as_array().unwrap()[..2].iter().enumerate() {
        assert_eq!(
            [rows[at][5], rows[at][0]],
            [row["sym"].as_str().unwrap(), &row["samples"].to_string()]
        );
    }
    let lines = pprof("-top -lines");
    assert!(
        lines.lines().any(|line| line.contains(" inc_x ") && line.contains("paths.c:5 (inline)")),
        "{lines}"
    );
    let tags = pprof("-tags");
    assert!(["comm:", "pid:", "tid:", ": paths"].iter().all(|part| tags.contains(part)), "{tags}");
}

#[test]
#[ignore = "needs compiler, events"]
fn diff_finds_what_a_rebuild_made_slower() {
    let sandbox = Sandbox::new();
    record(&sandbox, "");
    record(&sandbox, "-DSLOWER");
    let ran = sandbox.perfcore("diff --fail-above 20");
    ran.assert_says(1, "paths, b: +");
    // The first program is gone from its path, and still has its names.
    let diff = sandbox.perfcore("diff --json -S inc_x_loop").json();
    assert!(diff["events"][0]["rows"][0]["before"]["percent"].as_f64().unwrap() > 80.0, "{diff}");
}
