//! libperfcore, the C interface. `make install` builds it, and `perfcore.h` states its rules.
//!
//! The comments on public items become those of the header, in the order of the modules.

#![no_std]
#![allow(non_camel_case_types, reason = "items have the names that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once, for all")]

#[cfg(feature = "linux")]
extern crate std;

pub mod status;

pub mod context;

pub mod session;

pub mod count;

pub mod binary;

#[cfg(feature = "linux")]
pub mod linux;

#[cfg(feature = "linux")]
pub mod local;

#[cfg(all(feature = "freestanding", not(feature = "linux"), not(test)))]
mod freestanding;
mod memory;
mod raw;
mod shared;
