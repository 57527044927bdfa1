//! Real programs that run `perf` and read what it prints.

use perfcore_core::format::{BranchSampleType, RecordKind, SampleType};
use perfcore_core::write::Builder;

use crate::support::{PERFCORE, Sandbox, assert_has, text};
use crate::{address, builder_of, with_program};

/// Under any other name, it rewrites the program instead.
const LINK: &str = "ln -s $(command -v perf2bolt-16) perf2bolt";

/// Runs a shell line in which `perf` is perfcore.
fn driven(sandbox: &Sandbox, line: &str) -> String {
    sandbox
        .shell(&format!("mkdir -p bin; ln -sf {PERFCORE} bin/perf; PATH=$PWD/bin:$PATH; {line}"))
        .ok()
}

#[test]
#[ignore = "needs events, compiler, bolt"]
fn bolt_turns_our_samples_into_its_profile() {
    for flags in ["-no-pie", "-pie"] {
        let sandbox = with_program(&format!("{flags} -Wl,-q"));
        let line = format!(
            "{LINK}; perf record -e cycles:u ./hot; ./perf2bolt -nl -p perf.data -o hot.fdata hot
            perf script -F ip,sym | grep -c ' hot$'"
        );
        let printed = driven(&sandbox, &line);
        let profile = text(&sandbox, "hot.fdata");
        let in_hot = profile.lines().filter(|line| line.starts_with("1 hot "));
        let samples: u64 =
            in_hot.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert!(samples > 20 && printed.ends_with(&format!("\n{samples}\n")), "{printed}{profile}");
    }
}

#[test]
#[ignore = "needs compiler, bolt"]
fn bolt_reads_our_branches() {
    let sandbox = with_program("-no-pie -Wl,-q");
    let number = |line: &str| u64::from_str_radix(sandbox.shell(line).ok().trim(), 16).unwrap();
    let call = number("objdump -d hot | grep -E 'call.*<hot>' | cut -d: -f1");
    let target = address(&sandbox, "hot");
    let mut attr = Builder::usual_attr(SampleType::BRANCH_STACK);
    attr.branch_sample_type = BranchSampleType::ANY;
    let mut builder = builder_of(attr);
    builder.map(0x40_0000, 0x2000, sandbox.path("hot").as_os_str().as_encoded_bytes());
    // Seven calls, of which the last two were mispredicted.
    for prediction in [2, 2, 2, 2, 2, 1, 1] {
        builder.encode(|out, _, origin| {
            out.record(RecordKind::SAMPLE, 2, &mut |out| {
                out.words([origin.id.unwrap(), target, 1 << 32 | 1, origin.time.unwrap(), 0, 1])?;
                out.words([1, call, target, prediction])
            })
        });
    }
    sandbox.write("perf.data", builder.file().unwrap());
    driven(
        &sandbox,
        &format!("{LINK}; ./perf2bolt --ignore-build-id -p perf.data -o hot.fdata hot"),
    );
    assert_has(&text(&sandbox, "hot.fdata"), " 1 hot 0 2 7\n");
}

#[test]
#[ignore = "needs events, flamegraph"]
fn cargo_flamegraph_draws_whole_stacks() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", "[package]\nname = 'busy'\nedition = '2021'\n[profile.release]\ndebug = true\n[workspace]\n");
    let program =
        "#[inline(never)] fn spin() { for it in 0..1_000_000_000u64 { std::hint::black_box(it); } }
        fn main() { spin(); println!(); }";
    sandbox.write("src/main.rs", program);
    // The sandbox is the home folder, so Rust's own folders have to be named.
    let home = std::env::var("HOME").unwrap();
    let rust = format!(
        "export CARGO_HOME=${{CARGO_HOME:-{home}/.cargo}} RUSTUP_HOME=${{RUSTUP_HOME:-{home}/.rustup}}"
    );
    driven(&sandbox, &format!("{rust}; unset CARGO_TARGET_DIR; cargo flamegraph"));
    let picture = text(&sandbox, "flamegraph.svg");
    for function in ["_start", "busy::main", "busy::spin"] {
        assert_has(&picture, &format!("<title>{function} ("));
    }
    assert_has(&sandbox.perfcore("report --header-only").ok(), "perf version : perfcore");
}
