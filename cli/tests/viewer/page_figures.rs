//! Whatever range and threads a page shows, each of its figures is that of `report`.

use std::collections::{BTreeMap, BTreeSet};

use perfcore_core::write::Builder;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::chromium::{Chromium, SHIFT};
use crate::support::scheduler::Scheduler;
use crate::{LOADED_AT, TEXT_OFFSET, empty_profile, open_page, sandbox_with};

/// Three threads of two processes, whose stacks and periods change as time goes on. `gap` is the
/// most nanoseconds between two samples.
fn busy_profile(samples: u64, gap: u64) -> Sandbox {
    let (mut builder, mut random) = (empty_profile(), fastrand::Rng::with_seed(21));
    builder.fork(1, 2).comm(b"worker", false).fork(3, 3).comm(b"helper", false);
    let at = |offset: u64| LOADED_AT + TEXT_OFFSET + offset;
    let stacks: [&[u64]; 7] = [
        &[at(9), at(5)],
        &[at(6)],
        &[at(12), at(5), at(5)],
        &[at(0), at(12), at(5)],
        &[at(13), at(12)],
        &[at(14), at(5)],
        &[at(9), at(14), at(5)],
    ];
    for index in 0..samples {
        let (pid, tid) = [(1, 1), (1, 2), (3, 3)][random.usize(..3)];
        let phase = (4 * index / samples) as usize;
        let stack = stacks[(phase + random.usize(..3 + tid as usize)) % stacks.len()];
        let Builder { origin, .. } = builder.thread(pid, tid);
        origin.time = origin.time.map(|time| time + random.u64(..gap));
        builder.sample(random.u64(1000..2000) * (1 + phase as u64), stack);
    }
    sandbox_with(&mut builder)
}

fn rows_of(report: &str) -> Vec<Vec<String>> {
    let text = report.replace("[.] ", "").replace("[k] ", "");
    // Code with no name goes by its module on the page.
    let cell = |it: &str| it.trim().replace("0x0000000000000000", "[unknown]");
    text.lines().filter(|it| !it.is_empty()).map(|it| it.split('|').map(cell).collect()).collect()
}

/// A page beside the commands that it must agree with.
struct Checked {
    page: Chromium,
    sandbox: Sandbox,
    /// The flags that the page was made with.
    flags: &'static str,
}

impl Checked {
    fn open(sandbox: Sandbox, flags: &'static str) -> Self {
        Checked { page: open_page(&sandbox, &format!("report {flags}")), sandbox, flags }
    }

    /// The flags for these fields of the address.
    fn flags(&mut self, fields: &[&str]) -> String {
        let address = self.page.address();
        let pairs = address.split('&').filter_map(|pair| pair.split_once('='));
        let pairs = pairs.filter(|pair| fields.contains(&pair.0));
        let event = self.page.text("#events [aria-pressed=true]");
        let flags = String::from_iter(pairs.map(|(key, value)| format!(" --{key} {value}")));
        format!("{} -e {event}{flags}", self.flags)
    }

    fn report(&mut self, fields: &[&str], more: &str) -> Vec<Vec<String>> {
        let flags = self.flags(fields);
        let line = format!("report --stdio -q -g none -t | --percentage relative {flags} {more}");
        rows_of(&self.sandbox.perfcore(&line).ok())
    }

    /// Returns the page's summary.
    #[track_caller]
    fn check(&mut self) -> String {
        let (address, both) = (self.page.address(), &["time", "tid"]);
        let rows = self.report(both, "--children -n -s sym");
        if !address.contains("search=") {
            let zero = |cell: &str| if cell.is_empty() { "0.00%" } else { cell }.to_owned();
            let mut shown = Vec::from_iter(self.page.texts("#table .row").iter().map(|row| {
                let cells = Vec::from_iter(row.split('|'));
                [zero(cells[1]), zero(cells[0]), cells[2].to_owned()]
            }));
            let mut expected =
                Vec::from_iter(rows.iter().map(|it| [0, 1, 3].map(|at| it[at].clone())));
            shown.sort();
            expected.sort();
            assert_eq!(shown, expected, "the table at {address}");
        }
        if let [flags] = &self.page.texts("#flags")[..] {
            let places = self.flags.split(" --").next().unwrap();
            let line =
                format!("perfcore report --stdio -q -g none -t '|' -n -s sym {places} {flags}");
            assert_eq!(rows_of(&self.sandbox.shell(&line).ok()), rows, "{flags}");
        }
        let samples: u64 = rows.iter().map(|row| row[2].parse::<u64>().unwrap()).sum();
        let summary = self.page.text("#summary");
        assert!(
            summary.replace(',', "").contains(&format!(" {samples} sample")),
            "{summary}: {samples}"
        );

        let tracks = self.page.texts(".label");
        for row in self.report(&["time"], "--no-children -s tid") {
            let (tid, name) = row[1].split_once(':').unwrap();
            let track = format!("|{name}|{tid}|{}", row[0]);
            assert!(tracks.contains(&track), "{track} is not in {tracks:?} at {address}");
        }
        self.check_graph();
        self.check_calls();
        self.check_code();
        summary
    }

    fn stacks(&mut self) -> Vec<(Vec<String>, u64)> {
        let flags = self.flags(&["time", "tid"]);
        let folded = self.sandbox.perfcore(&format!("export -q --format folded {flags}")).ok();
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines
            .map(|(it, n)| (it.split(';').map(String::from).collect(), n.parse().unwrap()))
            .collect()
    }

    /// Walks the heaviest frames by the keys, and steps aside in each row.
    fn check_graph(&mut self) {
        let (mut stacks, address) = (self.stacks(), self.page.address());
        let whole: u64 = stacks.iter().map(|stack| stack.1).sum();
        let function = self.page.text("#function");
        for (names, _) in &mut stacks {
            let outermost = names.iter().position(|name| *name == function);
            *names = match self.page.text("#graphs [aria-pressed=true]").as_str() {
                "Top-down" => names.clone(),
                "Bottom-up" => names.iter().rev().cloned().collect(),
                "Callers" => names[..outermost.unwrap_or(0)].iter().rev().cloned().collect(),
                _ => outermost.map_or(Vec::new(), |at| names[at + 1..].to_vec()),
            };
        }
        let focused =
            "window.focused = document.activeElement; document.querySelector('#flame').focus()";
        self.page.eval(focused);
        self.page.press("ArrowUp ArrowUp ArrowUp ArrowUp ArrowUp ArrowUp");
        for depth in 0.. {
            let mut children = BTreeMap::<String, u64>::new();
            for (names, weight) in stacks.iter().filter(|it| it.0.len() > depth) {
                *children.entry(names[depth].clone()).or_default() += weight;
            }
            let mut seen = Vec::new();
            for index in 0..children.len() {
                self.page.press(if index == 0 { "ArrowDown" } else { "ArrowRight" });
                let name = self.page.text("#frame .name");
                let share = format!("{:.2}%,", 100.0 * children[&name] as f64 / whole as f64);
                assert!(
                    self.page.text("#frame b").starts_with(&share),
                    "{name}: {share} at {address}"
                );
                assert!(!seen.contains(&name), "{name} twice at {address}");
                seen.push(name);
            }
            let Some(heaviest) = seen.first() else { break };
            seen[1..].iter().for_each(|_| self.page.press("ArrowLeft"));
            stacks.retain(|stack| stack.0.get(depth) == Some(heaviest));
        }
        self.page.eval("focused.focus()");
    }

    fn check_calls(&mut self) {
        let (stacks, function) = (self.stacks(), self.page.text("#function"));
        let whole: u64 = stacks.iter().map(|stack| stack.1).sum();
        for (list, own) in [("#callers .row", 1), ("#callees .row", 0)] {
            let mut periods = BTreeMap::<&str, u64>::new();
            for (names, period) in &stacks {
                let calls = names[1..].windows(2).filter(|call| call[own] == function);
                for other in BTreeSet::from_iter(calls.map(|call| &call[1 - own])) {
                    *periods.entry(other).or_default() += period;
                }
            }
            let row =
                |(name, period)| format!("{:.2}%|{name}", 100.0 * period as f64 / whole as f64);
            let expected = BTreeSet::from_iter(periods.into_iter().map(row));
            assert_eq!(
                BTreeSet::from_iter(self.page.texts(list)),
                expected,
                "{list} of {function}"
            );
        }
    }

    fn check_code(&mut self) {
        let (function, rows) = (self.page.text("#function"), self.page.texts("#code .row"));
        if rows.is_empty() {
            return;
        }
        let shares = rows.iter().map(|row| row.split('|').next().unwrap().to_owned());
        let mut shown = Vec::from_iter(shares.filter(|share| !share.is_empty()));
        let rows = self.report(&["time", "tid"], &format!("--no-children -s symoff -S {function}"));
        let mut expected = Vec::from_iter(rows.into_iter().map(|row| row[0].clone()));
        shown.sort();
        expected.sort();
        assert_eq!(shown, expected, "the code of {function}");
    }

    /// Drags over the lane of a track, between two shares of its width.
    fn drag(&mut self, track: &str, from: f64, to: f64) {
        let [x, _, width, _] = self.page.rectangle("#axis", "");
        let y = self.page.rectangle(".track", track)[1] + 12.0;
        self.page.drag([x + width * from, y], [x + width * to, y]);
    }

    /// What a person sees of the state in each pane.
    fn seen(&mut self) -> Value {
        let panes =
            "#summary, #matched, #function, #facts, #table .row, .list [aria-selected=true]";
        json!([self.page.address(), self.page.texts(panes), self.page.eval("search.value")])
    }
}

#[test]
#[ignore = "needs browser"]
fn a_range_a_thread_a_search_and_back() {
    let mut it = Checked::open(busy_profile(3000, 100_000), "--symfs root");
    let mut steps = Vec::new();
    let mut step = |it: &mut Checked| {
        steps.push(it.seen());
        it.check()
    };
    assert!(step(&mut it).ends_with(" 3,000 samples"));
    it.drag("helper", 0.7, 0.2);
    let samples: u64 = step(&mut it).split(' ').nth(2).unwrap().replace(',', "").parse().unwrap();
    assert!((1400..1600).contains(&samples), "{samples}");
    it.page.click(".label", "worker");
    assert!(step(&mut it).contains("of worker 2"));
    it.page.click(".process:last-child .box", "");
    assert!(step(&mut it).contains("of 2 threads") && it.page.address().ends_with("&tid=2,3"));

    it.page.press("/");
    it.page.type_text("INNER");
    step(&mut it);
    let inner =
        it.report(&["time", "tid"], "--children -s sym").into_iter().find(|it| it[2] == "inner");
    assert_eq!(it.page.text("#matched"), format!("{} matched", inner.unwrap()[0]));
    it.page.press("Enter");
    step(&mut it);
    assert!(it.page.address().contains("&function=inner&module=program"));
    for graph in ["Bottom-up", "Callers", "Callees"] {
        it.page.click("#graphs button", graph);
        step(&mut it);
    }
    it.page.click("#callers .row", "outer");
    step(&mut it);

    let address = it.page.address();
    for seen in steps.iter().rev().skip(1) {
        it.page.back();
        assert_eq!(&it.seen(), seen);
    }
    it.page.open(&format!("page.html#{address}"), "#table .row");
    assert_eq!(&it.seen(), steps.last().unwrap());
}

#[test]
#[ignore = "needs browser"]
fn the_keys_alone_reach_every_pane() {
    let mut it = Checked::open(busy_profile(1000, 100_000), "--symfs root");
    let tab_to = |it: &mut Checked, selector: &str| {
        let is_there = format!("document.activeElement.matches({selector:?})");
        assert!(
            (0..40).any(|_| (it.page.press("Tab"), it.page.eval(&is_there)).1 == true),
            "{selector}"
        );
    };
    tab_to(&mut it, "#tracks");
    it.page.press("End Enter ArrowUp Space ArrowRight ArrowRight");
    (0..5).for_each(|_| it.page.press_with("ArrowRight", SHIFT));
    it.page.press("+");
    assert!(it.check().contains("of 2 threads") && it.page.address().contains("&window="));
    tab_to(&mut it, "#flame");
    it.page.press("ArrowUp ArrowUp ArrowUp ArrowUp ArrowDown ArrowDown Enter");
    assert!(it.page.address().contains("&function=outer&module=program&zoom="));
    it.page.press("Escape");
    tab_to(&mut it, "#table");
    it.page.press("End Home");
    assert!(it.page.texts("#table .row")[0].contains(&it.page.text("#function")));
    it.check();
    it.page.press("Escape Escape Escape");
    assert!(it.page.address().starts_with("function="));
    tab_to(&mut it, "#from");
    it.page.type_text("0.01");
    it.page.press("Tab");
    it.page.type_text("0.02");
    it.page.press("Enter");
    assert!(it.check().contains(" in 10 ms:"));
    // A start after the old end waits for the new end.
    it.page.press_with("Tab", SHIFT);
    it.page.type_text("0.03");
    it.page.press("Tab");
    it.page.type_text("0.035");
    it.page.press("Tab Enter");
    assert!(it.check().contains(" in 5 ms:") && it.page.address().contains("&window=1.03"));
    assert_eq!(it.page.eval("document.activeElement.id"), "tracks");
}

#[test]
#[ignore = "needs browser"]
fn every_pane_obeys_the_filters_that_the_page_was_made_with() {
    let flags = "--symfs root --comms app,helper --cpu 0";
    let mut it = Checked::open(busy_profile(1000, 100_000), flags);
    assert!(it.page.text("#filters").starts_with("Only --cpu 0 --comms app,helper, which is 6"));
    assert!(it.page.texts(".label").iter().all(|label| !label.contains("worker")));
    it.drag("helper", 0.1, 0.6);
    it.check();

    let Checked { mut page, sandbox, .. } = it;
    sandbox.perfcore("report --symfs root -S inner --html page.html").ok();
    page.open("page.html", "#table .row");
    let own = page.texts("#table .row").into_iter().filter(|row| !row.starts_with('|'));
    assert_eq!(Vec::from_iter(own), ["100.00%|100.00%|inner|program"]);
    page.click("#table .row", "outer");
    assert!(page.text("#code p").starts_with("No sample"));
}

#[test]
#[ignore = "needs browser"]
fn a_range_has_its_part_of_each_wait() {
    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    let mut it = Checked::open(sandbox, "--kallsyms kallsyms");
    assert!(it.check().starts_with("59 ms"));
    assert_eq!(it.page.text("#legend"), "runningrunnableuninterruptiblesleepingwake-up");
    let mut random = fastrand::Rng::with_seed(3);
    for event in ["offcpu-time", "sched:sched_switch", "wall-time"] {
        it.page.click("#events button", event);
        for _ in 0..3 {
            it.drag("holder", random.f64() * 0.45, 0.55 + random.f64() * 0.45);
            it.check();
        }
    }

    // What the lane of `app` has in the middle of some milliseconds, of which it shows 25.
    let [x, _, width, _] = it.page.rectangle("#axis", "");
    let color = |page: &mut Chromium, time: f64| {
        page.eval(&format!(
            "(lane => ['running', 'sleeping', 'runnable', 'match'].find(name => {{
                const pen = lane.getContext('2d'), seen = pen.getImageData({}, 14, 1, 1).data;
                const hex = [...seen.slice(0, 3)].map(it => it.toString(16).padStart(2, 0)).join('');
                return getComputedStyle(lane).getPropertyValue('--' + name) === '#' + hex;
            }}))([...document.querySelectorAll('.thread')].find(it => it.textContent.includes('app')).querySelector('canvas'))",
            (width * time / 25.0) as u32
        ))
    };
    let colors = [1.0, 6.0, 11.5, 14.0, 17.0].map(|time| color(&mut it.page, time));
    assert_eq!(colors, ["running", "sleeping", "runnable", "running", "runnable"]);
    it.page.press("/ l o c k");
    assert_eq!(color(&mut it.page, 6.0), "match");
    it.page.press("Escape");

    let asleep = [x + width * 6.0 / 25.0, it.page.rectangle(".thread", "app")[1] + 12.0];
    it.page.mouse("mouseMoved", asleep);
    let tip = it.page.texts("#tip").concat();
    assert_eq!(tip, "sleeping for 8 ms|woken by holder 11|then runnable for 3 ms|lock|main");
    it.page.drag(asleep, asleep);
    assert_eq!(it.page.address(), "time=2.002000000,2.012999999");
    it.check();
}

#[test]
#[ignore = "needs browser"]
fn a_page_of_some_times_has_its_waits_where_they_were() {
    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    let mut page = open_page(&sandbox, "report --kallsyms kallsyms --time 2.004,2.016999999");
    page.open("page.html#event=offcpu-time&time=2.009,2.015999999&tid=10", "#table .row");
    // Asleep or runnable until 13, and preempted from 15.
    assert!(page.text("#summary").starts_with("5 ms, 2 samples"));
}

#[test]
#[ignore = "needs browser"]
fn past_a_million_entries_time_is_coarser_and_figures_stay_exact() {
    let mut it = Checked::open(busy_profile(1_200_000, 20_000), "--symfs root");
    assert_eq!(it.page.text("#grain"), "Time is in steps of 100 µs");
    it.drag("helper", 0.33, 0.66);
    it.page.click(".label", "worker");
    it.check();
}
