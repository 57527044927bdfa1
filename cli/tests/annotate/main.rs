//! `perfcore annotate`.

#![cfg(all(feature = "disasm-x86", feature = "disasm-arm", feature = "dwarf"))]
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../../core/tests/symbols/builder.rs"]
mod builder;
#[path = "../support/mod.rs"]
mod support;

mod api;
mod assembled;
mod bad_input;
mod listing;
mod real;

/// The figures, the address and the text of each instruction, with single spaces between words.
fn instructions(listing: &str) -> Vec<String> {
    let is_instruction =
        |line: &&str| line.split_once(" : ").is_some_and(|(figures, _)| !figures.trim().is_empty());
    listing
        .lines()
        .filter(is_instruction)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}
