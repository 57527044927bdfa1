//! The terminal browser, `top` and the page.

#![cfg(all(feature = "tui", feature = "html", feature = "disasm-x86"))]
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../../core/tests/symbols/builder.rs"]
mod elf;
#[path = "../support/mod.rs"]
mod support;

mod browser;
mod page;
mod page_figures;
mod serial;
mod tmux;
mod top;

use std::time::{Duration, Instant};

use elf::{GLOBAL_FUNCTION, TEXT_OFFSET};
use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};
use support::Sandbox;
use support::chromium::Chromium;

const SCRIPT: &str = "</script><script>document.title='owned'</script><!--]]>";
const WIDE: &str = "计算\x1b[2J";

/// `outer` calls `inner` in a loop. The other two only return.
const CODE: &[u8] = b"\xe8\x04\0\0\0\x90\xeb\xf8\xc3\x48\xff\xc0\xc3\xc3\xc3";
const LOADED_AT: u64 = 0x7000_0000;

/// A thread `app` that has mapped the program, and a library that is gone.
fn empty_profile() -> Builder {
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    for name in ["cpu-clock", "page-faults"] {
        builder.add_event(name.as_bytes(), Builder::usual_attr(SampleType::CALLCHAIN));
    }
    builder.comm(b"app", true).map(LOADED_AT, 0x1000, b"/program");
    builder.map(LOADED_AT + 0x1000, 0x1000, b"/gone.so");
    builder
}

/// The recording, and the program under `root`.
fn sandbox_with(builder: &mut Builder) -> Sandbox {
    let mut program = elf::Builder::new();
    program.sections[1].contents[..CODE.len()].copy_from_slice(CODE);
    let functions = [("outer", 0, 9), ("inner", 9, 4), (SCRIPT, 13, 1), (WIDE, 14, 1)];
    let functions = functions.map(|(name, offset, size)| (name, offset, size, GLOBAL_FUNCTION));
    let sandbox = Sandbox::new();
    sandbox.write("root/program", program.full(&functions).finish());
    sandbox.write("perf.data", builder.file().unwrap());
    sandbox
}

/// The first event has a period of 100, of which `app` has 90 and `工人` 10. The second has one sample.
fn known_profile() -> Sandbox {
    let (mut builder, at) = (empty_profile(), |offset: u64| LOADED_AT + TEXT_OFFSET + offset);
    builder.sample(45, &[at(9), at(5)]).sample(15, &[at(12), at(5)]);
    builder.sample(20, &[at(6)]).sample(7, &[at(13), at(5), at(5)]).sample(3, &[at(0x1000)]);
    builder.fork(1, 2).comm("工人".as_bytes(), false).sample(10, &[at(14)]).event = 1;
    sandbox_with(builder.sample(1, &[at(0)]))
}

/// Writes `page.html` with a command, and opens it.
fn open_page(sandbox: &Sandbox, command: &str) -> Chromium {
    sandbox.perfcore(&format!("{command} --html page.html")).ok();
    let mut page = Chromium::start(sandbox);
    page.open("page.html", "#table .row");
    page
}

/// Asks until the answer is `Ok`, and fails with the last error if that takes very long.
#[track_caller]
fn eventually<T>(mut ask: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(problem) => assert!(Instant::now() < deadline, "{problem}"),
        }
        std::thread::sleep(Duration::from_millis(30));
    }
}
