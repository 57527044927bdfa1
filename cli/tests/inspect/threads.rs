//! A second thread reads a long recording ahead, which must change nothing but the time.

use std::os::unix::process::CommandExt;

use crate::{MAIN, known_profile, sandbox_with};

fn keep_to_one_core() -> std::io::Result<()> {
    // SAFETY: a set of zeros is valid, and has the stated size.
    let result = unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &raw const cores)
    };
    if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

#[test]
fn one_core_gives_the_same_output_as_all() {
    let (mut builder, mut random) = (known_profile(), fastrand::Rng::with_seed(1));
    for number in 0..30_000 {
        builder.origin.time = Some(1000 + number + random.u64(..50));
        builder.sample(random.u64(1..9), &[MAIN + random.u64(..0x400), MAIN]);
        if number % 1000 == 0 {
            builder.comm(format!("name{number}").as_bytes(), false);
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    let sandbox = sandbox_with(&mut builder);
    let file = builder.file().unwrap();
    assert!(file.len() > 2 << 20);
    sandbox.write("cut.data", &file[..file.len() * 3 / 4 + 3]);
    for work in ["script", "report --stdio -n", "report --json -i cut.data"] {
        let command = || {
            let mut command = sandbox.command(env!("CARGO_BIN_EXE_perfcore"));
            command.args(work.split(' ')).args(["--kallsyms", "kallsyms"]);
            command
        };
        let (all, mut one) = (command().output().unwrap(), command());
        // SAFETY: the function only makes system calls.
        let one = unsafe { one.pre_exec(keep_to_one_core) }.output().unwrap();
        assert!(all.status.success() && all.stdout.len() > 10_000);
        assert!(all == one, "{work}");
    }
}
