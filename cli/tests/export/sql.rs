//! Each scenario runs on every way into a database.

use perfcore_core::format::{RecordKind, SampleType};
use perfcore_core::write::Builder;

use crate::databases::{Database, Postgres, Route, documented_queries};
use crate::support::scheduler::Scheduler;
use crate::*;

const SCENARIOS: [fn(Route<'_>); 10] = [
    rows_are_those_of_the_recording,
    flags_narrow_the_rows,
    names_stay_text,
    appends_keep_recordings_apart,
    appends_may_run_at_once,
    refusals_change_nothing,
    context_switches_name_both_threads,
    tracepoints_and_waits_have_their_fields,
    an_append_upgrades_the_first_schema,
    documented_queries_give_their_answers,
];

#[test]
fn in_a_sqlite_file() {
    SCENARIOS.iter().for_each(|scenario| scenario(Route::Sqlite));
}

#[test]
#[ignore = "needs database"]
fn through_the_sqlite_program() {
    SCENARIOS.iter().for_each(|scenario| scenario(Route::SqliteText));
    a_cut_script_loads_nothing(Route::SqliteText);
}

#[test]
#[ignore = "needs database"]
fn in_postgresql() {
    let server = Postgres::start();
    SCENARIOS.iter().for_each(|scenario| scenario(Route::Postgres(&server)));
    a_cut_script_loads_nothing(Route::Postgres(&server));
}

const FUNCTIONS: &str = "SELECT symbol, self_period, total_period FROM functions_view ORDER BY 1";

fn rows_are_those_of_the_recording(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    let db = Database::new(&sandbox, route);
    db.load("").ok();
    assert_eq!(
        db.query(
            "SELECT id, command, tid, ip_hex, symbol, sym_offset FROM samples_view ORDER BY id"
        ),
        [
            "0|unknown|-1|0|unknown|0",
            "1|app|1|ffffffff81000310|spin|16",
            "2|app|1|ffffffff81000314|spin|20",
            "3|app|1|ffffffff81000310|spin|16",
            "4|worker|2|ffffffff81000210|walk|16",
            "5|worker|2|1234|unknown|0",
        ]
    );
    assert_eq!(db.query("SELECT ip FROM samples WHERE id = 1"), [SPIN.cast_signed().to_string()]);
    // Two calls from different places in `walk` are one path.
    assert_eq!(
        db.query("SELECT id, symbol, ip, parent_id FROM call_paths_view WHERE id > 0 ORDER BY id"),
        ["1|main|0|0", "2|walk|0|1", "3|walk|0|2", "4|spin|0|3", "5|spin|0|1", "6|unknown|1234|0"]
    );
    assert_eq!(
        db.query("SELECT call_path_id FROM samples ORDER BY id"),
        ["0", "4", "4", "5", "2", "6"]
    );
    assert_eq!(db.query(FUNCTIONS), ["main|0|95", "spin|80|80", "unknown|5|5", "walk|15|65"]);
    assert_eq!(
        db.query("SELECT * FROM comm_threads_view ORDER BY 1"),
        ["1|app|1|1|1", "2|worker|2|1|2"]
    );
    assert_eq!(db.query("SELECT * FROM threads_view WHERE tid = 2"), ["2|1|host|1|1|2"]);
    assert_eq!(db.query("SELECT comm, c_time FROM comms WHERE exec_flag"), ["app|1000001000"]);
    assert_eq!(db.query("SELECT short_name FROM dsos_view WHERE id > 0"), ["[kernel.kallsyms]"]);
    assert_eq!(db.query("SELECT version FROM perfcore_schema"), ["2"]);
    // Databases hold this value, so it may never change.
    assert_eq!(
        db.query("SELECT label, fingerprint FROM recordings"),
        ["perf.data|f7e7d3721cff1e31"]
    );
}

fn flags_narrow_the_rows(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    let db = Database::new(&sandbox, route);
    db.load("--no-callchains --comms app").ok();
    assert_eq!(db.query(FUNCTIONS), ["spin|80|80"]);
    assert_eq!(db.query("SELECT count(*), max(call_path_id) FROM samples"), ["4|0"]);
    assert_eq!(db.query("SELECT id FROM call_paths"), ["0"]);
}

fn names_stay_text(route: Route<'_>) {
    let sandbox = sandbox_with(&mut hostile_profile());
    sandbox.write("label", HOSTILE);
    for mode in ["", "--append"] {
        let db = Database::new(&sandbox, route);
        db.load(&format!("{mode} --label \"$(cat label)\"")).ok();
        let places = ["comm FROM comms", "name FROM selected_events", "label FROM recordings"];
        for place in places {
            assert_eq!(db.query(&format!("SELECT {place} WHERE id = 1")), [HOSTILE_TEXT]);
        }
        assert_eq!(db.query("SELECT long_name FROM dsos WHERE id = 2"), [HOSTILE_TEXT]);
        assert_eq!(db.query("SELECT name FROM symbols WHERE id = 1"), [SCRIPT_NAME]);
    }
}

/// Writes `N.data`, whose `count` samples all have the period N.
fn write_numbered(sandbox: &Sandbox, number: u64, count: usize) {
    let mut builder = empty_profile();
    (0..count).for_each(|_| _ = builder.sample(number, &[SPIN, MAIN]));
    sandbox.write(&format!("{number}.data"), builder.file().unwrap());
}

/// Follows every reference of each sample, within its own recording.
const BY_RECORDING: &str = "SELECT r.label, count(*), sum(s.period) FROM samples s \
    JOIN recordings r ON r.id = s.machine_id JOIN selected_events e ON e.id = s.evsel_id \
    JOIN comms c ON c.id = s.comm_id AND c.c_thread_id = s.thread_id \
    JOIN threads t ON t.id = s.thread_id AND t.machine_id = r.id \
    JOIN dsos d ON d.id = s.dso_id AND d.machine_id = r.id \
    JOIN call_paths_view p ON p.id = s.call_path_id AND p.symbol_id = s.symbol_id \
    WHERE p.parent_dso_id = d.id GROUP BY 1 ORDER BY 1";

fn appends_keep_recordings_apart(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    write_numbered(&sandbox, 7, 3);
    let db = Database::new(&sandbox, route);
    db.load("--label old").ok();
    db.load("--append --label new -i 7.data").ok();
    assert_eq!(db.query(BY_RECORDING), ["new|3|21", "old|4|95"]);
    assert_eq!(db.query("SELECT min(id) FROM samples WHERE machine_id = 2"), ["1000000000001"]);
}

fn appends_may_run_at_once(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    (1..=3).for_each(|number| write_numbered(&sandbox, number, 5000));
    let db = Database::new(&sandbox, route);
    // They also race to make the tables, and two of them have the same recording.
    let statuses = std::thread::scope(|scope| {
        let db = &db;
        let loads =
            [1, 2, 3, 3].map(|n| scope.spawn(move || db.load(&format!("--append -i {n}.data"))));
        loads.map(|load| load.join().unwrap())
    });
    let refused: Vec<_> = statuses.iter().filter(|ran| ran.status != Some(0)).collect();
    assert!(refused.len() == 1 && refused[0].stderr.contains("already has this"), "{refused:?}");
    assert_eq!(
        db.query(BY_RECORDING),
        ["1.data|5000|5000", "2.data|5000|10000", "3.data|5000|15000"]
    );
}

fn refusals_change_nothing(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    sandbox.write("piped.data", known_profile().pipe().unwrap());
    write_numbered(&sandbox, 7, 30);
    let db = Database::new(&sandbox, route);
    let refuses = |flags: &str, why: &str| {
        let state = || (db.tables(), db.query("SELECT count(*) FROM samples"));
        let (before, ran) = (state(), db.load(flags));
        assert!(ran.status != Some(0) && ran.stderr.contains(why), "{flags}: {ran:?}");
        assert_eq!(state(), before, "{flags}");
    };
    db.load("").ok();
    refuses("-i 7.data", "--append");
    refuses("--append --label again -i piped.data", "already has this recording");
    db.query("UPDATE perfcore_schema SET version = 3");
    refuses("--append -i 7.data", "another version");

    Database::new(&sandbox, route).query("CREATE TABLE samples (id integer)");
    refuses("--append", "use a new database");
}

fn add_switches(builder: &mut Builder) {
    const OUT_AND_PREEMPTED: u16 = 3 << 13;
    for (tid, misc, other) in [(1, OUT_AND_PREEMPTED, 2), (2, 0, 1)] {
        builder.thread(1, tid).encode(|out, layout, origin| {
            let kind = (RecordKind::SWITCH_CPU_WIDE, misc);
            out.sideband(kind, layout, origin, &mut |out| out.u32(1).and(out.u32(other)))
        });
    }
}

fn context_switches_name_both_threads(route: Route<'_>) {
    let mut builder = known_profile();
    add_switches(&mut builder);
    let sandbox = sandbox_with(&mut builder);
    let db = Database::new(&sandbox, route);
    db.load("").ok();
    assert_eq!(
        db.query("SELECT tid_out, comm_out, tid_in, comm_in, flags FROM context_switches_view ORDER BY id"),
        ["1|app|2|worker|out preempt", "1|app|2|worker|in"]
    );
}

fn tracepoints_and_waits_have_their_fields(route: Route<'_>) {
    let sandbox = Scheduler::known([b"app", b"a'\\\n$$", b"other"]).sandbox();
    let db = Database::new(&sandbox, route);
    db.load("").ok();
    let fields = |event: &str| {
        let rows = format!("event = '{event}' AND time < 2014000000 ORDER BY name");
        db.query(&format!("SELECT name, number, text FROM sample_fields_view WHERE {rows}"))
    };
    assert_eq!(fields("sched:sched_waking"), ["comm||app", "pid|10|"]);
    assert_eq!(
        fields("offcpu-time"),
        ["runnable|3000000|", "state||sleeping", "waker|11|a'\\\n$$"]
    );
}

fn an_append_upgrades_the_first_schema(route: Route<'_>) {
    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    write_numbered(&sandbox, 7, 3);
    let db = Database::new(&sandbox, route);
    db.load("-i 7.data").ok();
    let to_first = "DROP VIEW sample_fields_view; DROP TABLE sample_fields; UPDATE perfcore_schema SET version = 1";
    to_first.split("; ").for_each(|statement| _ = db.query(statement));
    db.load("--append").ok();
    assert_eq!(db.query("SELECT version FROM perfcore_schema"), ["2"]);
    assert_eq!(db.query("SELECT count(*) FROM recordings"), ["2"]);
    let woken = "SELECT number FROM sample_fields_view WHERE name = 'pid' ORDER BY time";
    assert_eq!(db.query(woken), ["10", "11"]);
}

fn documented_queries_give_their_answers(route: Route<'_>) {
    let mut builder = known_profile();
    add_switches(&mut builder);
    // An event with no samples is in no answer.
    builder.add_event(b"dummy", Builder::usual_attr(SampleType::CALLCHAIN));
    let sandbox = sandbox_with(&mut builder);
    sandbox.write("kallsyms", kallsyms(["main", "walk", "inc_x_loop", "idle"]));
    write_numbered(&sandbox, 7, 1);
    let db = Database::new(&sandbox, route);
    db.load("--label old").ok();
    db.load("--append --label new -i 7.data").ok();
    let answers: [&[&str]; 8] = [
        &[
            "inc_x_loop|walk|50",
            "inc_x_loop|main|30",
            "walk|main|15",
            "inc_x_loop|main|7",
            "unknown|unknown|5",
        ],
        &["inc_x_loop|80|80", "walk|15|65", "unknown|5|5", "main|0|95"],
        &["walk|50", "main|37"],
        &["0|inc_x_loop", "1|walk", "2|walk", "3|main"],
        &["old|app|1|3", "old|worker|2|2", "new|app|1|1"],
        &["0|5"],
        &["inc_x_loop|80|7", "walk|15|0", "unknown|5|0", "main|0|0"],
        &["app|1"],
    ];
    let results: Vec<_> = documented_queries().iter().map(|query| db.query(query)).collect();
    assert_eq!(results, answers);
}

fn a_cut_script_loads_nothing(route: Route<'_>) {
    let sandbox = sandbox_with(&mut known_profile());
    for mode in ["", "--append"] {
        let db = Database::new(&sandbox, route);
        let loader = db.loader(mode);
        let (exporter, client) = loader.split_once(" | ").unwrap();
        let script = db.shell(exporter).ok();
        let last = script.rfind("COMMIT").unwrap();
        for len in (1..=8).map(|eighths| last * eighths / 8) {
            sandbox.write("cut.sql", &script[..len]);
            db.shell(&format!("{client} < cut.sql"));
            assert_eq!(db.tables(), [""; 0], "{mode} {len}");
        }
    }
}
