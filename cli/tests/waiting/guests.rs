//! The static binaries on emulated devices.

use crate::support::Guest;
use crate::trace::assert_calls_are_shown;
use crate::{assert_has, assert_shares_are_true, periods, text, with_program, words_of};

const STEPS: &str = r#"
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
folded() { ./perfcore export --format folded -e wall-time -i $1.data >$1.folded; }
json() { ./perfcore report --json --no-children -g none --sort $2 -i $1.data >$1.json; }
# The first run pays for the emulator's translation.
./waits rounds 1 >/dev/null
./perfcore record -N --off-cpu -F 500 -o root.data ./waits rounds 15 >root.truth
folded root; json root comm,waker
./perfcore sched record -N ./waits rounds 3 >/dev/null; ./perfcore sched latency >latency
./perfcore trace -o calls ./waits calls 7
[ ! -e narrow ] || ./perfcore trace -o narrow.calls ./narrow calls 7
[ ! -e narrow ] || ./perfcore trace -e getppid -o narrow.chosen ./narrow calls 7

./perfcore probe -a vfs_write -a 'vfs_write%return $retval:s32' 2>probes
./perfcore probe -l >>probes
./perfcore record -N -e 'probe:*' -o probed.data dd if=/dev/zero of=/dev/null bs=777 count=9 status=none
json probed arg1
./perfcore probe absent 2>>probes; ./perfcore probe -d '*' 2>>probes
./perfcore probe -x waits look_up 2>uprobe && ./perfcore stat -x, -e probe_waits:look_up ./waits rounds 2 2>uprobe >/dev/null

umount /sys/kernel/tracing
./perfcore record -N --off-cpu -F 500 -o bare.data ./waits rounds 15 >bare.truth 2>bare.said; folded bare
mkdir -p /etc home; echo 'user:x:1000:1000::/none:/bin/sh' >/etc/passwd; chmod 755 / /job; chmod 777 home
echo 2 >/proc/sys/kernel/perf_event_paranoid
su user -c 'cd home; ../perfcore record -N --off-cpu -F 500 ../waits rounds 5' >user.truth 2>user.said
cp home/perf.data user.data; json user comm,state 2>>user.said
"#;

/// `narrow` is the compiler for 32-bit programs, if the guest is wider.
fn boot(guest: Guest, narrow: Option<&str>) {
    let sandbox = with_program(&format!("{} -static", guest.gcc()));
    if let Some(compiler) = narrow {
        sandbox.shell(&format!("{compiler} -static -O2 -pthread waits.c -o narrow")).ok();
    }
    println!("{}", sandbox.in_guest(guest, STEPS).ok());
    let text = |name: &str| text(&sandbox, name);
    let json = |name: &str| serde_json::from_str(&text(name)).unwrap();

    assert_shares_are_true(&text("root.folded"), &text("root.truth"));
    let wakers = periods(&json("root.json"), "offcpu-time", "comm,waker");
    // On a busy host, the waits for a CPU and for timers can be of any length.
    let own = wakers.iter().filter(|row| row.0.starts_with("waits ") && !row.0.contains('['));
    assert_eq!(own.max_by_key(|row| row.1).unwrap().0, "waits rebuilder", "{wakers:?}");
    assert_shares_are_true(&text("bare.folded"), &text("bare.truth"));
    assert_has(&text("bare.said"), "will not name their wakers");
    let states = periods(&json("user.json"), "offcpu-time", "comm,state");
    let slept = words_of(&text("user.truth"), "look_up")[1].parse::<f64>().unwrap() * 1e6;
    assert!(states["waits sleeping"] as f64 > slept, "{states:?}");
    assert_has(&text("user.said"), "perf_event_paranoid=1");

    assert!(words_of(&text("latency"), "waits:")[5].parse::<u32>().unwrap() > 20);
    assert_calls_are_shown(&text("calls"), narrow.is_some());
    if narrow.is_some() {
        assert_calls_are_shown(&text("narrow.calls"), false);
        let chosen = text("narrow.chosen");
        assert_eq!(
            [chosen.lines().count(), chosen.matches("getppid()").count()],
            [7, 7],
            "{chosen}"
        );
    }

    assert_eq!(periods(&json("probed.json"), "probe:vfs_write__return", "arg1")["777"], 9);
    for part in
        ["(on vfs_write%return with", "no such function", "Removed event: probe:vfs_write\n"]
    {
        assert_has(&text("probes"), part);
    }
    assert_has(
        &text("uprobe"),
        if guest == Guest::Armhf { "Thumb" } else { "2,,probe_waits:look_up" },
    );
}

#[test]
#[ignore = "needs cross, arm64-guest"]
fn waits_and_calls_on_arm64() {
    boot(Guest::Arm64, Some(Guest::Armhf.gcc()));
}

#[test]
#[ignore = "needs compiler, cross, amd64-guest"]
fn waits_and_calls_on_amd64() {
    boot(Guest::Amd64, Some("i686-linux-gnu-gcc"));
}

#[test]
#[ignore = "needs cross, armhf-guest"]
fn waits_and_calls_on_armhf() {
    boot(Guest::Armhf, None);
}
