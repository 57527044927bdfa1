//! The emulated devices, each with its static binary and its C compiler.

use std::path::PathBuf;

use super::workspace;

/// `Armv5` and `I686` run under the kernels of `Armhf` and `Amd64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guest {
    Amd64,
    Arm64,
    Armhf,
    Riscv64,
    Mipsel,
    Armv5,
    I686,
}

/// The name of the kernel, the Rust target, the C compiler and the dynamic loader.
const FACTS: [[&str; 4]; Guest::ALL.len()] = [
    ["amd64", "x86_64-unknown-linux-musl", "x86_64-linux-gnu-gcc", "ld-linux-x86-64.so.2"],
    ["arm64", "aarch64-unknown-linux-musl", "aarch64-linux-gnu-gcc", "ld-linux-aarch64.so.1"],
    ["armhf", "armv7-unknown-linux-musleabihf", "arm-linux-gnueabihf-gcc", "ld-linux-armhf.so.3"],
    [
        "riscv64",
        "riscv64gc-unknown-linux-musl",
        "riscv64-linux-gnu-gcc",
        "ld-linux-riscv64-lp64d.so.1",
    ],
    ["mipsel", "mipsel-unknown-linux-musl", "mipsel-linux-gnu-gcc", "ld.so.1"],
    ["armhf", "armv5te-unknown-linux-musleabi", "arm-linux-gnueabi-gcc", "ld-linux.so.3"],
    ["amd64", "i686-unknown-linux-musl", "i686-linux-gnu-gcc", "ld-linux.so.2"],
];

impl Guest {
    pub const ALL: [Guest; 7] = {
        use Guest::*;
        [Amd64, Arm64, Armhf, Riscv64, Mipsel, Armv5, I686]
    };

    pub fn debian_name(self) -> &'static str {
        FACTS[self as usize][0]
    }

    pub fn rust_target(self) -> &'static str {
        FACTS[self as usize][1]
    }

    /// The C compiler for this guest's programs.
    pub fn gcc(self) -> &'static str {
        FACTS[self as usize][2]
    }

    pub fn loader(self) -> &'static str {
        FACTS[self as usize][3]
    }

    /// What `make static` has built.
    pub fn binary(self) -> PathBuf {
        workspace().join("dist").join(self.rust_target()).join("perfcore")
    }
}
