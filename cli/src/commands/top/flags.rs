//! The flags of `top`.

use std::time::Duration;

use perfcore_linux::decimal::parse_decimal;
use perfcore_linux::measure::{Scope, Target};

use crate::failure::Result;
use crate::measure::workload::chosen_scope;
use crate::measure::{cgroups, matching};
use crate::options::{Arguments, Flag};

pub const FLAGS: &[Flag] = &[
    Flag::new("pid", "Watch these processes").short('p').ids("PID,..."),
    Flag::new("tid", "Watch these threads").short('t').ids("TID,..."),
    matching::NAME_FLAG,
    matching::USER_FLAG,
    cgroups::FLAG,
    Flag::new("all-cpus", "Watch everything that runs (default)").short('a'),
    Flag::new("cpu", "Watch these CPUs, such as 0-2,5").short('C').value("CPUS"),
    Flag::new("no-inherit", "Do not follow new threads and processes").short('i'),
    Flag::new("delay", "Refresh this often (default 2)").short('d').value("SECONDS"),
    Flag::new("zero", "Forget old samples at each refresh").short('z'),
    Flag::new("hide_kernel_symbols", "Leave out samples in the kernel").short('K'),
    Flag::new("hide_user_symbols", "Leave out samples in processes").short('U'),
    Flag::new("sort", "Columns, as in `report` (default: dso,sym)").short('s').value("KEYS"),
    Flag::new("children", "Credit callers with their callees' samples (default; or --no-children)"),
    Flag::new("show-nr-samples", "Add a column of sample counts").short('n'),
    Flag::new("show-total-period", "Add a column of event counts"),
    Flag::new("percent-limit", "Leave out rows under this percentage").value("N"),
    Flag::new("percentage", "absolute (default) or relative, as in `report`").value("MODE"),
    Flag::new("comms", "Only threads with these names").value("LIST"),
    Flag::new("dsos", "Only code in these modules").value("LIST"),
    Flag::new("symbols", "Only these functions").value("LIST"),
    Flag::new("vmlinux", "The kernel's image, for its code").short('k').value("FILE"),
    Flag::new("asm-raw", "Show the bytes of each instruction"),
    Flag::new("tui", "Browse the result (the default on a terminal)"),
    Flag::new("stdio", "Write a plain table at each refresh"),
    Flag::new("entries", "The rows of that table (default: what fits)").short('E').value("N"),
    Flag::ignored("no-bpf-event"),
    Flag::ignored("demangle-kernel"),
    Flag::ignored("force"),
    Flag::ignored("addr2line").value("PATH"),
    Flag::ignored("proc-map-timeout").value("MS"),
    Flag::ignored("num-thread-synthesize").value("COUNT"),
];

pub fn positive(arguments: &Arguments, flag: &str) -> Result<Option<usize>> {
    arguments.converted(flag, "a number above 0", |text| text.parse().ok().filter(|&n| n != 0))
}

pub fn delay(arguments: &Arguments) -> Result<Duration> {
    let seconds = |text: &str| parse_decimal(text).filter(|time| (0.1..=86_400.0).contains(time));
    let delay = arguments.converted("delay", "a number of seconds from 0.1 to 86400", seconds)?;
    Ok(Duration::from_secs_f64(delay.unwrap_or(2.0)))
}

pub fn target(arguments: &Arguments) -> Result<Target> {
    let (scope, cpus) = chosen_scope(arguments)?;
    let scope = scope.unwrap_or(Scope::Everything);
    let inherit = !arguments.switch("no-inherit").unwrap_or(matches!(scope, Scope::Threads(_)));
    Ok(Target { scope, cpus, inherit })
}
