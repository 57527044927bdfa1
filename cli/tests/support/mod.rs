//! What the tests of the program share.
//!
//! A test that needs more than Rust is marked `#[ignore = "needs …"]` with words from `tools/needs`,
//! and `tools/test` runs it.

// Each test program uses its own part of this module.
#![allow(dead_code, clippy::unwrap_used)]

pub mod chromium;
#[path = "../../../core/tests/limits/corpus.rs"]
pub mod corpus;
mod guest;
pub mod scheduler;

#[allow(unused_imports)]
pub use guest::Guest;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const PERFCORE: &str = env!("CARGO_BIN_EXE_perfcore");

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Whether `perf` is 6.1, whose layouts and numbering perfcore keeps. `tools/test` also runs a newer
/// one, and a test says in which details that may differ.
pub fn perf_is_6_1() -> bool {
    run(Command::new("perf").arg("--version")).ok().starts_with("perf version 6.1.")
}

/// What a finished program left.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Standard output, once the program is known to have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Checks the exit status, and that standard error has `part`.
    #[track_caller]
    pub fn assert_says(&self, status: i32, part: &str) {
        assert!(self.status == Some(status) && self.stderr.contains(part), "{part:?}: {self:?}");
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

/// A temporary folder that programs run in. It is also their home, so no cache is shared.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("HOME", self.0.path()).stdin(Stdio::null());
        // No test may reach the user's debuginfod servers, or see what came from them.
        command
            .env_remove("DEBUGINFOD_URLS")
            .env("DEBUGINFOD_CACHE_PATH", self.path(".debuginfod"));
        command
    }

    /// Runs perfcore with arguments that spaces separate.
    pub fn perfcore(&self, arguments: &str) -> Ran {
        run(self.command(PERFCORE).args(arguments.split_whitespace()))
    }

    /// Runs a shell line, in which `perfcore` is the program under test.
    pub fn shell(&self, line: &str) -> Ran {
        let folder = Path::new(PERFCORE).parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        run(self.command("sh").env("PATH", path).args(["-ec", line]))
    }

    /// Runs a shell line on an emulated device, in a copy of this folder that also holds
    /// `./perfcore` from `make static`. The files that it leaves are copied back.
    pub fn in_guest(&self, guest: Guest, line: &str) -> Ran {
        self.in_guest_with(&[], guest, line)
    }

    /// Puts a guest's C library in this folder, and returns the compiler of programs that use it.
    pub fn with_shared_libc(&self, guest: Guest) -> String {
        let (gcc, loader) = (guest.gcc(), guest.loader());
        let libraries = format!("/usr/{}/lib", gcc.trim_end_matches("-gcc"));
        self.shell(&format!("mkdir lib; cp {libraries}/{loader} {libraries}/libc.so.6 lib")).ok();
        format!("{gcc} -Wl,-I/job/lib/{loader},-rpath,/job/lib")
    }

    /// Like `in_guest`, with flags for `tools/run-in-guest`.
    pub fn in_guest_with(&self, flags: &[&str], guest: Guest, line: &str) -> Ran {
        run(&mut self.guest_command(flags, guest, line))
    }

    /// Like `in_guest`, for a line that may take so many seconds.
    pub fn in_guest_for(&self, seconds: u32, guest: Guest, line: &str) -> Ran {
        run(self.guest_command(&[], guest, line).env("GUEST_TIMEOUT", seconds.to_string()))
    }

    fn guest_command(&self, flags: &[&str], guest: Guest, line: &str) -> Command {
        std::fs::copy(guest.binary(), self.path("perfcore")).expect("run `make static` first");
        let mut command = Command::new(workspace().join("tools/run-in-guest"));
        command.args(flags).arg(guest.debian_name()).arg(self.0.path()).arg(line);
        command
    }
}

impl scheduler::Scheduler {
    /// A folder with `perf.data` and `kallsyms`.
    pub fn sandbox(&mut self) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("perf.data", self.builder.file().unwrap());
        sandbox.write("kallsyms", scheduler::KALLSYMS);
        sandbox
    }
}

pub fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8_lossy(&sandbox.read(name)).into_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no '{part}' in:\n{text}");
}

pub fn run(command: &mut Command) -> Ran {
    if command.get_envs().all(|(name, _)| name != "DEBUGINFOD_URLS") {
        command.env_remove("DEBUGINFOD_URLS");
    }
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
