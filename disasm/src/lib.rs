//! Disassembles x86, ARM and RISC-V from any host.
//!
//! This crate serves the `perfcore` program, which pins its exact version.

#![no_std]
#![deny(unsafe_code)]
// A build with few architectures leaves some of the shared parts unused.
#![cfg_attr(
    not(all(feature = "x86", feature = "arm64", feature = "arm", feature = "riscv")),
    allow(unused)
)]

#[cfg(feature = "x86")]
extern crate alloc;

#[cfg(feature = "arm")]
mod arm;
#[cfg(feature = "arm64")]
mod arm64;
mod code_map;
mod decoder;
mod instruction;
mod listing;
#[cfg(feature = "riscv")]
mod riscv;
#[cfg(feature = "x86")]
mod x86;

pub use code_map::{CodeMap, Referent};
pub use decoder::{Decoder, Mode};
pub use instruction::{Flow, Instruction, Syntax};
pub use listing::Listed;
