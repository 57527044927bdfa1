//! Programs whose right names are known.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod android;
mod attaching;
mod caches;
mod jit;
mod kernel;
mod lines;
mod linkers;
mod overloads;
mod probe;
mod running;
mod stored;
mod stripped;

use serde_json::Value;
use support::Sandbox;

/// A folder with the sources of the programs.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("spin.c", include_str!("programs/spin.c"));
    sandbox.write("main.c", include_str!("programs/main.c"));
    sandbox.write("anonymous.c", include_str!("programs/anonymous.c"));
    sandbox
}

const GCC: &str = "gcc -O1 -fno-toplevel-reorder -Wl,--build-id";
const RECORD: &str = "perfcore record -N -e cpu-clock";

/// A report by module and symbol.
struct Report(Value);

impl Report {
    fn of(sandbox: &Sandbox, flags: &str) -> Self {
        Report(
            sandbox
                .shell(&format!("perfcore report --json --sort dso,sym --no-children {flags}"))
                .json(),
        )
    }

    /// The module, the symbol and the samples of each row.
    fn rows(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.0["events"][0]["rows"].as_array().unwrap().iter().map(|row| {
            (
                row["dso"].as_str().unwrap(),
                row["sym"].as_str().unwrap(),
                row["samples"].as_u64().unwrap(),
            )
        })
    }

    fn samples(&self, keep: impl Fn(&str, &str) -> bool) -> u64 {
        self.rows().filter(|(module, symbol, _)| keep(module, symbol)).map(|row| row.2).sum()
    }

    /// Asserts that nearly all of a module's samples, which are many, have a name that starts so.
    #[track_caller]
    fn assert_mostly(&self, module: &str, start: &str) {
        let all = self.samples(|found, _| found == module);
        let named = self.samples(|found, symbol| found == module && symbol.starts_with(start));
        assert!(all >= 20 && named * 10 >= all * 9, "{module} {start}: {:#}", self.0);
    }

    #[track_caller]
    fn assert_unnamed(&self, module: &str, reason: &str) {
        let is_range = self.samples(|_, symbol| symbol.starts_with(&format!("{module}+0x"))) != 0;
        self.assert_mostly(module, &if is_range { format!("{module}+0x") } else { "0x".into() });
        assert!(self.0["warnings"].to_string().contains(reason), "{:#}", self.0["warnings"]);
    }
}
