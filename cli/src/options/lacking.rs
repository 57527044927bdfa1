//! What Linux perf has and perfcore lacks, so that it is refused by name. docs/perf.md has the same
//! rows, and a test holds both to perf's own lists.

/// Stands for the words that come before a command: perf's commands, and its global options.
pub const TOP_LEVEL: &str = "perf";

/// A row is `COMMANDS|NAMES|WHAT TO USE INSTEAD`. A short flag is joined to its long one by a slash.
/// One string takes a third of the room that an array of rows would.
const ROWS: &str = "\
perf|bench test|use Linux perf, or `perfcore stat -r` on a benchmark of your own
perf|mem c2c|use `record -d -W` with the processor's event for loads, and `report --mem-mode`
perf|lock|use `record --off-cpu`, and `report --sort waker`
perf|kmem kwork ftrace|record tracepoints with `record -e`, and sum them with `report --sort FIELD`
perf|timechart|use `record --off-cpu`, and `report --html`
perf|daemon|use `record --keep-last` or `record --switch-output`
perf|kvm|run perfcore in the guest
perf|iostat|use `stat -a -e` with the uncore events of `perfcore list`
perf|--exec-path --html-path|perfcore is one file, with no helpers
perf|--debugfs-dir|mount tracefs anywhere, and it is found
record|-S/--snapshot --aux-sample|hardware traces need Linux perf
record|--clang-opt --clang-path --setup-filter|BPF needs Linux perf
record|--off-cpu-thresh|`--off-cpu` records every wait
record,stat|--all-kernel --all-user|add `:k` or `:u` to each event
record|--kernel-callchains --user-callchains|use `-g`, which records both parts of each stack
record,top|--group|put the events in braces, as in `-e '{cycles,instructions}'`
record,top|--all-cgroups --namespaces|use `-G` to measure one cgroup
record|-n/--no-samples --dry-run|use `perfcore stat`
record|--no-timestamp --no-period|leave it out: records are ordered by time, and weighed by period
record|--strict-freq|leave it out: a lower rate is said in a warning
record|--buildid-all --kcore --vmlinux --debuginfod|the recording holds the names that were hit; `perfcore archive` saves the code
record|--synth|leave it out: without threads and mappings, samples have no names
record|--threads|leave it out: one thread reads the rings and another writes
stat|-M/--metrics -T/--transaction --metric-only --smi-cost --td-level --topdown --iostat --record-tpebs --tpebs-mode|perfcore has no vendor's tables; give the events to `-e`
stat|-g/--group|put the events in braces, as in `-e '{cycles,instructions}'`
stat|--cputype --pmu-filter --hybrid-merge --no-merge|each PMU has a row, and their sum another; choose one as in `-e cpu_core/cycles/`
stat|--for-each-cgroup|use `-G`, with the events once for each cgroup
stat|--percore-show-thread|use `-A` or `--per-core`
stat|--interval-clear|use `watch`
report,script,annotate,inject|--itrace|hardware traces need Linux perf
script|--call-ret-trace --call-trace --insn-trace --xed --max-blocks --graph-function|hardware traces need Linux perf
report,script,top|--switch-on --switch-off --show-on-off-events|use `record --control`, or `report --time`
report,script,top|--stitch-lbr|record with `--call-graph dwarf`
report,top|--branch-history|use `report -b`, or `script -F brstack`
report|--total-cycles|use `report -b --sort symbol_from,cycles`
report,top|--ignore-callees|use `-g caller`, or `report -p`
report,top|--group-sort-idx|use `report --no-group`
report,top|--raw-trace|give the fields to `--sort`
report,top,annotate,inject|--ignore-vmlinux|leave it out: an image is used only if its build ID is right
report,script,top,annotate|--no-demangle-kernel|use `--no-demangle`
report|-T/--threads --pretty|use `stat --per-thread`, or `report --sort tid`
report|-v/--verbose|use `--sort dso,symoff`
report|--mmaps|use `script --show-mmap-events`
report|--samples --ns|use `perfcore script`
report|--disable-order|leave it out: names are right only in the order of time
report|--parallelism|use `--sort parallelism`
report|--percent-type|give it to `annotate`
report|--show-cpu-utilization --showcpuutilization|use `--sort comm,dso`, where the kernel is a module
report|--show-ref-call-graph|record every event with `-g`
report|--socket-filter|use `--cpu`
report|--symbol-filter|use `--symbols`
script|-s/--script -g/--gen-script -l/--list -a/--all-cpus -L/--Latency --dlfilter --dlarg --list-dlfilters|use `export --format sqlite`, or `data convert --to-json`
script|record report|use `perfcore record`, and then `export --format sqlite`
script|--debug-mode|use `perfcore check`
script|--dump-unsorted-raw-trace --show-bpf-events --show-cgroup-events --show-namespace-events --show-round-events --show-text-poke-events|use `script -D`
script|--guest-code --guestkallsyms --guestmodules --guestmount --guestvmlinux|run perfcore in the guest
script|--addr-range --stop-bt|use `--symbols` or `--max-stack`
script|--per-event-dump|run `script -e` for each event
script|--show-kernel-path|use `perfcore buildid-list`
script|--no-merge-callchains|use `script -D`
list|--cputype --unit --details --debug|use a pattern such as `list cpu_core/`, and `record -vv` for an event's encoding
list|-o/--output|send the output to a file with `>`
evlist|--trace-fields|use `script -F trace`
buildid-list|-m/--kernel-maps|read /proc/modules";

/// The same for the commands that only optional features bring.
const OPTIONAL_ROWS: &str = "\
sched|map replay stats|use `sched timehist`
sched|script|use `perfcore script`
sched|-D/--dump-raw-trace -v/--verbose|use `perfcore script`
sched timehist|-I/--idle-hist -P/--pre-migrations -V/--cpu-visual --prio --show-prio|use `perfcore script`, which shows every field of each switch
top|-b/--branch-any -j/--branch-filter -H/--hierarchy -r/--realtime -w/--column-widths --fields --filter --kallsyms --max-stack|use `record` and `report`, which have it
top|-f/--count-filter|use `--percent-limit`
top|-D/--dump-symtab -v/--verbose --overwrite|leave it out
top|--sym-annotate|press `a` on the function
annotate|--data-type --code-with-type --insn-stat --type-stat|DWARF's types need Linux perf; `report --mem-mode` shows the data's addresses
archive|--all --exclude-buildids|pack the recording beside the archive with `tar`
annotate|--stdio2|use `--stdio`
annotate|--skip-empty|use `--no-group`
diff|-D/--dump-raw-trace -v/--verbose|use `report` on each file
diff|-F/--formula -o/--order|use `--json`, which has every figure
diff|--cycles-hist --stream|use `report -b` on each file
buildid-cache|-k/--kcore|run `annotate` on the recorded machine, as root
buildid-cache|--target-ns --debuginfod|give `--add` the file's path, such as one below /proc/PID/root
probe|-L/--line -V/--vars -s/--source --externs --range|DWARF's variables need Linux perf; probe a function, with its arguments as registers
probe|-F/--funcs --filter --demangle --demangle-kernel|use `nm`, or /proc/kallsyms
probe|-D/--definition -n/--dry-run --bootconfig --cache --max-probes|add the probe, and read it in tracefs
probe|-k/--vmlinux --symfs --target-ns|probe the running kernel, or give `-x` a path below /proc/PID/root
trace|-F/--pf -i/--input -D/--delay -G/--cgroup -u/--uid --call-graph --kernel-syscall-graph --max-stack --min-stack --filter --filter-pids --sched --no-syscalls --no-comm --show-cpu --print-sample --libtraceevent_print --switch-on --switch-off --show-on-off-events|use `record -e 'syscalls:*'` or other events, and `script`
trace|--bpf-summary --errno-summary --max-summary --summary-mode|use `-s`
trace|--force-btf --map-dump|BPF needs Linux perf
trace|record|use `record -e 'raw_syscalls:*'`
trace|--max-events|pipe it to `head`
trace|-v/--verbose --tool_stats|leave it out
inject|-s/--sched-stat|use `record --off-cpu`; `report` shows the waits of `sched:sched_switch` with no step between
inject|-B/--mmap2-buildids --mmap2-buildid-all --buildid-all --known-build-ids|use `-b`
inject|--strip --vm-time-correlation|hardware traces need Linux perf
inject|--guest-data --guestmount|run perfcore in the guest
inject|--convert-callchain --aslr|use `export --format pprof` to hand a profile on
data convert|--to-ctf --tod|use `--to-json`, or `perfcore export`
data convert|--all|use `script --show-task-events --show-mmap-events`";

/// The names in the rows of a command, each with what to use instead.
pub fn of(command: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    // `stat record` lacks what `stat` does, and `sched record` what `record` does.
    let first_word = command.split(' ').next().unwrap_or(command);
    let parent = if command == "sched record" { "record" } else { first_word };
    let has_optional = cfg!(any(
        feature = "annotate",
        feature = "export",
        feature = "tracing",
        feature = "upkeep",
        feature = "drop-in"
    ));
    ROWS.lines().chain(if has_optional { OPTIONAL_ROWS } else { "" }.lines()).flat_map(move |row| {
        let mut cells = row.split('|');
        let [commands, names, instead] = [(); 3].map(|()| cells.next().unwrap_or(""));
        let applies = commands.split(',').any(|name| name == command || name == parent);
        names.split(' ').filter(move |_| applies).map(move |names| (names, instead))
    })
}

/// Why a flag or a command is refused, if Linux perf has it.
pub fn refusal(command: &str, given: &str) -> Option<String> {
    let (names, instead) = of(command).find(|row| row.0.split('/').any(|name| name == given))?;
    let kind = if given.starts_with('-') { "option" } else { "command" };
    Some(format!("perfcore lacks Linux perf's {kind} {names}; {instead}"))
}
