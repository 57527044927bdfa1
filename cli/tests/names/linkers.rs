//! The ways in which linkers lay out code.

use crate::probe::{Probe, extent};
use crate::support::Guest;
use crate::{GCC, RECORD, Report, sandbox};

#[test]
#[ignore = "needs compiler, linkers, events"]
fn no_linker_or_page_size_hides_the_spinning_function() {
    let sandbox = sandbox();
    for flags in [
        "-fuse-ld=lld",
        "-fuse-ld=mold",
        "-fuse-ld=lld -Wl,-z,max-page-size=16384",
        "-fuse-ld=lld -Wl,-z,max-page-size=65536",
        "-fuse-ld=bfd -Wl,-z,max-page-size=65536",
    ] {
        let build = format!(
            "{GCC} {flags} -shared -fPIC spin.c -o libspin.so
             {GCC} main.c ./libspin.so -o dynamic
             {GCC} {flags} -no-pie main.c spin.c -o fixed"
        );
        sandbox.shell(&format!("{build}\n{RECORD} -- sh -c './dynamic; ./fixed'")).ok();
        let report = Report::of(&sandbox, "");
        report.assert_mostly("libspin.so", "hidden_spin");
        report.assert_mostly("fixed", "hidden_spin");
    }
}

/// The target of each direct call.
fn calls(disassembly: &str) -> impl Iterator<Item = u64> {
    let calls =
        disassembly.lines().filter(|line| !line.contains("get_pc_thunk")).filter_map(|line| {
            let mut words = line.split_whitespace().skip(1);
            matches!(words.next()?, "call" | "bl" | "blx" | "jal" | "jalr")
                .then(|| words.take_while(|word| !word.starts_with('<')).last())?
        });
    calls.filter_map(|target| u64::from_str_radix(target, 16).ok())
}

#[test]
#[ignore = "needs compiler, linkers, cross"]
fn every_kind_of_plt_names_its_callee() {
    let sandbox = sandbox();
    sandbox.write(
        "calls.c",
        "void one(void), two(void), three(void); void (*volatile taken)(void);
         static void chosen(void) {}
         static void *pick(void) { return chosen; }
         __attribute__((ifunc(\"pick\"), visibility(\"hidden\"))) void picked_at_load(void);
         void caller(void) { one(); two(); three(); picked_at_load(); taken = two; }",
    );
    let [amd64, arm64, armhf, riscv64, ..] = Guest::ALL;
    let builds = [
        (amd64, ""),
        (amd64, "-fcf-protection -Wl,-z,ibtplt,-z,now"),
        (amd64, "-fuse-ld=gold"),
        (amd64, "-fuse-ld=lld"),
        (amd64, "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt"),
        (amd64, "-fuse-ld=lld -Wl,-z,retpolineplt"),
        (amd64, "-fuse-ld=mold"),
        (amd64, "-m32"),
        (amd64, "-m32 -fuse-ld=lld"),
        (amd64, "-m32 -fuse-ld=mold"),
        (arm64, ""),
        (arm64, "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"),
        (arm64, "-B. -fuse-ld=lld"),
        (armhf, ""),
        (armhf, "-marm -Wl,--long-plt"),
        (armhf, "-B. -fuse-ld=lld"),
        (riscv64, ""),
    ];
    sandbox.shell("ln -s $(command -v ld.lld) ld.lld").ok();
    for (guest, flags) in builds {
        let (gcc, objdump) = (guest.gcc(), guest.gcc().replace("gcc", "objdump"));
        let build = format!("{gcc} -O1 -shared -fPIC -nostdlib {flags} calls.c -o calls.so");
        let code = sandbox
            .shell(&format!("{build}; {objdump} --disassemble=caller --no-show-raw-insn calls.so"))
            .ok();
        let mut probe = Probe::new(&sandbox, "calls.so");
        let names = calls(&code)
            .map(|stub| [stub, stub + 5].map(|address| probe.name(address).unwrap_or_default()));
        let names: Vec<_> = names.collect();
        let expected = ["one", "two", "three", "picked_at_load"]
            .map(|name| [(); 2].map(|()| format!("{name}@plt")));
        assert_eq!(names, expected, "{build}");
    }
}

#[test]
#[ignore = "needs cross"]
fn both_kinds_of_mips_stub_name_their_callee() {
    let sandbox = sandbox();
    sandbox.write("calls.c", "int rand(void); int main(void) { return rand() + 1; }");
    for triple in ["mips-linux-gnu", "mipsel-linux-gnu"] {
        // A PLT's entry has a symbol from objdump, and a lazy stub has its callee's.
        for (flags, find) in [
            ("-fno-pie -no-pie -mplt", "objdump -d calls | grep '<rand@plt>:'"),
            ("", "objdump -T calls | grep -w rand"),
        ] {
            let found = sandbox
                .shell(&format!("{triple}-gcc -O1 {flags} calls.c -o calls; {triple}-{find}"))
                .ok();
            let stub = u64::from_str_radix(&found[..8], 16).unwrap();
            let mut probe = Probe::new(&sandbox, "calls");
            for address in stub..stub + 16 {
                assert_eq!(probe.name(address).as_deref(), Some("rand@plt"), "{triple} {flags}");
            }
        }
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_tight_loop_of_calls_is_seen_in_the_plt() {
    let sandbox = sandbox();
    // Which instruction a sample lands on is up to the processor, so the stub is made the loop.
    sandbox.write(
        "loop.c",
        "#include <unistd.h>
         void tiny(void);
         int main(void) {
             unsigned char *stub; __asm__(\"lea tiny@plt(%%rip), %0\" : \"=r\"(stub));
             *(void **)(stub + 6 + *(int *)(stub + 2)) = stub;
             alarm(1); tiny();
         }",
    );
    let build = format!(
        "{GCC} -shared -fPIC spin.c -o libspin.so; {GCC} -fcf-protection=none -Wl,-z,lazy loop.c ./libspin.so -o loop"
    );
    sandbox.shell(&format!("{build}; {RECORD} -- ./loop || true")).ok();
    Report::of(&sandbox, "").assert_mostly("loop", "tiny@plt");
}

#[test]
#[ignore = "needs compiler, cross"]
fn arm_and_thumb_functions_are_named_from_their_first_byte_to_their_last() {
    let sandbox = sandbox();
    for (guest, flags) in [(Guest::Armhf, "-mthumb"), (Guest::Armhf, "-marm"), (Guest::Arm64, "")] {
        sandbox.shell(&format!("{} -O1 {flags} -shared -fPIC spin.c -o spin.so", guest.gcc())).ok();
        let mut probe = Probe::new(&sandbox, "spin.so");
        for function in ["before", "hidden_spin", "spin"] {
            for address in extent(&sandbox, "spin.so", function) {
                assert_eq!(probe.name(address).as_deref(), Some(function), "{flags} {address:#x}");
            }
        }
    }
}

/// The strings of such a library stay in its file.
#[test]
#[ignore = "needs compiler, cross"]
fn a_library_with_many_long_names_is_named_too() {
    let sandbox = sandbox();
    let name = |index: usize| format!("f{index}_{}", "x".repeat(index));
    let functions = (0..800).map(|index| format!(".globl {0}\n{0}: nop\n.word 0\n", name(index)));
    sandbox.write("many.s", functions.collect::<String>());
    sandbox.shell(&format!("{} -shared -nostdlib many.s -o many.so", Guest::Arm64.gcc())).ok();
    let (first, mut probe) =
        (extent(&sandbox, "many.so", "f0_").start, Probe::new(&sandbox, "many.so"));
    for index in 0..800 {
        assert_eq!(probe.name(first + 8 * index as u64 + 7), Some(name(index)));
    }
}
