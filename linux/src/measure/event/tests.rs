use std::fs;

use perfcore_core::counter::{Count, Reading};
use perfcore_core::format::{AttrFlags, SampleType};

use super::*;
use crate::measure::{Error, Result, System};

/// A phone: two kinds of core, three memory controllers and two tracepoints.
fn parse(list: &str) -> Result<Vec<Event>> {
    let root = tempfile::tempdir().unwrap();
    let files = "little/type=8 little/cpus=0-3 little/format/event=config:0-15 little/events/cpu_cycles=event=0x11 \
        big/type=9 big/cpus=4-5 big/format/event=config:0-7,32-35 big/format/long=config1:0 \
        big/events/cpu_cycles=event=0x11 ddr/type=10 ddr/cpumask=0 ddr/format/port=config:8-9 \
        ddr/events/reads=config=1,port=? ddr/events/reads.scale=0.5 ddr/events/reads.unit=MiB \
        uncore_imc_0/type=11 uncore_imc_0/cpumask=0 uncore_imc_0/events/cas=config=4 \
        uncore_imc_1/type=12 uncore_imc_1/cpumask=0 uncore_imc_1/events/cas=config=5 \
        uncore_imc_free_0/type=13 cha_1_0/type=16 cha_10_0/type=17 smmu_ff88a/type=14 cpum_cf/type=15";
    let files = files.split(' ').map(|file| format!("bus/event_source/devices/{file}"));
    let tracepoints = ["sched/wake/id=7", "sched/switch/id=8", "sched/enable=0"];
    for file in files.chain(tracepoints.map(|file| format!("kernel/tracing/events/{file}"))) {
        let (path, contents) = file.split_once('=').unwrap();
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), format!("{contents}\n")).unwrap();
    }
    let mut events = Vec::new();
    parse_events(&System::with_sysfs(root.path()), list, &mut events).map(|()| events)
}

fn encodings(list: &str) -> Vec<String> {
    let show = |event: &Event| {
        let joined = if event.is_group_member { "+" } else { "" };
        format!("{joined}{} {}:{:x}", event.name, event.attr.kind, event.attr.config)
    };
    parse(list).unwrap().iter().map(show).collect()
}

#[test]
fn a_generic_event_opens_on_each_kind_of_core() {
    assert_eq!(
        encodings("cycles:u,cs"),
        ["big/cycles/u 0:900000000", "little/cycles/u 0:800000000", "cs 1:3"]
    );
    assert_eq!(encodings("r1b"), ["big/r1b/ 9:1b", "little/r1b/ 8:1b"]);
    assert_eq!(encodings("CPU_CYCLES"), ["big/CPU_CYCLES/ 9:11", "little/CPU_CYCLES/ 8:11"]);
    assert_eq!(encodings("big/LLC-loads/"), ["big/LLC-loads/ 3:900000002"]);
    let events = parse("cycles,cycles").unwrap();
    assert_eq!(
        (events[1].native_encoding, &events[1].cpus),
        (Some((8, 0x11)), &Some(vec![0, 1, 2, 3]))
    );
    assert!(events[0].whole == events[1].whole && events[1].whole != events[2].whole);
}

#[test]
fn a_group_is_repeated_for_each_kind_of_core() {
    let expected = [
        "big/cycles/ 0:900000000",
        "+big/faults/ 1:2",
        "little/cycles/ 0:800000000",
        "+little/faults/ 1:2",
    ];
    assert_eq!(encodings("{cycles,faults}"), expected);
}

#[test]
fn a_pmu_is_found_without_its_prefix_or_number() {
    for name in ["cas", "uncore_imc/cas/", "imc/cas/", "imc_?/cas/", "uncore_imc*/cas/"] {
        assert_eq!(encodings(name), ["uncore_imc_0/cas/ 11:4", "uncore_imc_1/cas/ 12:5"]);
        assert_eq!(parse(name).unwrap()[1].whole.as_ref().unwrap().name, name);
    }
    assert_eq!(encodings("imc/config=1/").len(), 2);
    assert_eq!(encodings("imc_1/cas/,smmu/config=1/"), ["imc_1/cas/ 12:5", "smmu/config=1/ 14:1"]);
    assert_eq!(encodings("cha_1/config=1/"), ["cha_1/config=1/ 16:1"]);
    assert_eq!(parse("cpum/config=1/"), Err(Error::UnknownEvent("cpum".into())));
}

#[test]
fn kinds_of_core_take_turns_and_uncore_pmus_count_side_by_side() {
    for (name, expected) in [("cycles", [1000, 2000]), ("cas", [2000, 4000])] {
        let events = parse(name).unwrap();
        let scaled = [false, true].map(|is_whole| {
            let mut count = Count::default();
            let half = Reading { value: 1000, enabled: 100, running: 50 };
            Sum::of(&events, 0, is_whole).add_to(&mut count, &|_| Some(half));
            count.scaled
        });
        assert_eq!(scaled, expected, "{name}");
    }
}

#[test]
fn terms_go_where_the_format_says() {
    assert_eq!(
        encodings("big/event=0xabc,name=x/,ddr/port=2,reads/"),
        ["x 9:a000000bc", "ddr/port=2,reads/ 10:201"]
    );
    let events = parse("big/long,period=9/,ddr/reads,port=1/,faults/freq=5/u").unwrap();
    assert_eq!((events[0].attr.config1, events[0].attr.period_or_frequency), (1, 9));
    assert_eq!((events[1].scale, &*events[1].unit), (Some(0.5), "MiB"));
    assert!(events[2].attr.flags.names().eq(["EXCLUDE_KERNEL", "EXCLUDE_HV", "FREQ"]));
}

#[test]
fn modifiers_of_an_event_and_its_group_add_up() {
    let events = parse("{cs:kpp,faults}:uS").unwrap();
    assert!(
        events[0].attr.flags.names().eq(["EXCLUDE_HV"]) && events[0].attr.flags.precise_ip() == 2
    );
    assert!(
        events[1].attr.flags.has(AttrFlags::EXCLUDE_KERNEL)
            && events[1].attr.sample_type.has(SampleType::READ)
    );
}

#[test]
fn tracepoints_are_found_by_pattern() {
    assert_eq!(encodings("sched:*"), ["sched:switch 2:8", "sched:wake 2:7"]);
    assert_eq!(encodings("{s?hed:w*e:k,cs}"), ["sched:wake:k 2:7", "+cs 1:3"]);
    assert!(
        matches_glob("*a*b", "aabab") && !matches_glob("*a*b", "aaba") && !matches_glob("?", "")
    );
}

#[test]
fn mistakes_are_named() {
    for (list, unknown) in [("cylces:u", "cylces"), ("sched:wak", "sched:wak"), ("gpu/x=1/", "gpu")]
    {
        assert_eq!(parse(list), Err(Error::UnknownEvent(unknown.into())));
    }
    for (list, problem) in [
        ("cs,", "name is missing"),
        ("{cs", "'}' is missing"),
        ("{cs,{cs}}", "nested"),
        ("big/event=1", "'/' is missing"),
        ("cs:x", "'x' is not one of"),
        ("cs:pppp", "three times"),
        ("big/event=0x1000/", "at most 0xfff"),
        ("big/event=z/", "takes a number"),
        ("big/umask=1/", "terms event, long, config"),
        ("reads", "ddr/reads,port=1/"),
        ("{cycles,big/r1/}", "other PMUs"),
        ("{imc/cas/,cs}", "other PMUs"),
        ("imc/cass/", "'cass' is neither"),
    ] {
        let message = parse(list).unwrap_err().to_string();
        assert!(message.contains(problem), "{list}: {message}");
    }
}

#[test]
fn any_text_gives_events_or_an_error() {
    let pieces = [
        "cycles", "cs", "big", "sched", "*", "/", ",", ":", "{", "}", "=", "u", "r1", "é", " ",
        "event",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let list: String = (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(parse(&list).map_or(true, |events| !events[0].is_group_member), "{list}");
    }
}
