//! The commands that print a recording. Whatever it holds, their output must be harmless text.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::LazyLock;
use std::{env, io, panic, process};

use crate::recordings::split;

/// Keeps binaries, caches and the kernel's names to the folder of the run.
const NAMES: &str = "--symfs root --kallsyms root/program";

/// `+` stands for [`NAMES`].
const PRINTERS: &[&str] = &[
    "report --stdio --header +",
    "report --stdio -g folded -n -s comm,pid,cpu,sym,symoff,srcline,time +",
    "report --stdio --no-children -g fractal,callee -t ; --unwind-stats +",
    "report --json +",
    "report --html out +",
    "report -D",
    "report --stats",
    "script --header --show-task-events --show-mmap-events --show-switch-events --show-lost-events +",
    // A field that the samples lack is refused, so the rare ones come apart.
    "script -F +misc,+srcline,+symoff +",
    "script -F +addr,+data_src +",
    "script -F +weight,+ins_lat +",
    "script -F +iregs +",
    "script -F +uregs +",
    "script -F +brstack +",
    "script -F +phys_addr +",
    "script -F +data_page_size +",
    "annotate --skip-missing --stdio +",
    "annotate --skip-missing --json +",
    "report --stdio -s state,waker,trace +",
    "script -e wall-time -F +trace +",
    "sched latency",
    "sched timehist -S -wMn --state +",
    "evlist -v",
    "buildid-list",
    "check",
    "check --json",
    "diff + perf.data perf.data",
    "export --format folded -o out +",
    "export --format flamegraph -o out +",
    "export --format firefox -o out +",
    "export --format postgresql -o out +",
    "export --format sqlite-sql -o out +",
];

const STAT_PRINTERS: &[&str] = &[
    "stat report",
    "stat report -A -x ,",
    "stat report --json",
    "stat report --per-core",
    "stat report --per-die --no-scale",
    "stat report --per-thread --json",
];

/// A recording, and the binary that its mappings call `/program`.
pub fn commands(input: &[u8]) {
    print(input, PRINTERS);
}

/// A file from `stat record`.
pub fn stat(input: &[u8]) {
    print(input, STAT_PRINTERS);
}

/// Copies of standard output and standard error, as they were before any was redirected.
static STANDARD: LazyLock<[i32; 2]> = LazyLock::new(|| {
    let libfuzzers = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        redirect(*STANDARD);
        libfuzzers(panic);
    }));
    // SAFETY: libFuzzer's threads read no variables, and `dup` touches no memory.
    unsafe {
        env::remove_var("DEBUGINFOD_URLS");
        env::set_var("HOME", ".");
        [libc::dup(1), libc::dup(2)]
    }
});

fn redirect([output, error]: [i32; 2]) {
    // SAFETY: `dup2` touches no memory, and nothing owns these two descriptors.
    assert_eq!(unsafe { [libc::dup2(output, 1), libc::dup2(error, 2)] }, [1, 2]);
}

fn print(input: &[u8], printers: &[&str]) {
    let (standard, start) = (*STANDARD, env::current_dir().unwrap());
    let folder = format!("{}/target/commands-{}", env!("CARGO_MANIFEST_DIR"), process::id());
    fs::create_dir_all(format!("{folder}/root")).unwrap();
    env::set_current_dir(&folder).unwrap();
    let (recording, binary) = split(input);
    fs::write("perf.data", recording).unwrap();
    fs::write("root/program", binary).unwrap();
    // A change to any byte picks another printer, and one that reaches new code is kept.
    let sum = input.iter().map(|&byte| usize::from(byte)).sum::<usize>();
    let printer = printers[sum % printers.len()];
    let mut line = printer.replace(" + ", &format!(" {NAMES} "));
    line = line.strip_suffix(" +").map_or(line.clone(), |start| format!("{start} {NAMES}"));
    if !line.starts_with("diff") {
        line += " -i perf.data";
    }
    let files = ["stdout", "stderr"].map(|name| File::create(name).unwrap());
    redirect(files.each_ref().map(File::as_raw_fd));
    let has_succeeded = perfcore_fuzz_cli::run(&line);
    io::Write::flush(&mut io::stdout()).unwrap();
    redirect(standard);
    let texts = ["stdout", "stderr", "out"].map(|name| fs::read(name).unwrap_or_default());
    env::set_current_dir(start).unwrap();
    fs::remove_dir_all(folder).unwrap();

    for text in &texts {
        let text = str::from_utf8(text).unwrap_or_else(|error| panic!("{line}: {error}"));
        let is_harmful = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
        assert_eq!(text.split('\n').find(|it| it.contains(is_harmful)), None, "{line}");
    }
    // `stat` prints a JSON object a line to standard error, among its warnings.
    let [stdout, stderr, out] = &texts;
    let mut documents = Vec::new();
    match printer {
        _ if !has_succeeded => {}
        _ if printer.contains("firefox") => documents.push(&out[..]),
        _ if !printer.contains("--json") => {}
        _ if printer.starts_with("stat") => {
            documents.extend(stderr.split(|&byte| byte == b'\n').filter(|it| it.starts_with(b"{")));
        }
        _ => documents.push(stdout),
    }
    for document in documents {
        let parsed = serde_json::from_slice::<serde_json::Value>(document);
        assert!(parsed.is_ok(), "{line}: {parsed:?}");
    }
}
