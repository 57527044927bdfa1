//! Turns ranges of addresses that nest or overlap into ones that follow each other.

use crate::Result;
use crate::collections::Vec;

/// How many ranges may hold one address. More are ignored, which keeps the work linear.
const OVERLAP_LIMIT: usize = 1024;

/// Addresses that belong to a unit or a function, which `owner` is the number of.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u64,
    pub end: u64,
    pub owner: u32,
}

/// Visits each address at which a span starts or ends, in order, with the spans that hold it. These
/// are in order of their owners.
pub(super) fn sweep(
    mut spans: Vec<Span>,
    visit: &mut dyn FnMut(u64, &[Span]) -> Result<()>,
) -> Result<()> {
    spans.sort_unstable_by_key(|span| (span.start, span.owner));
    let mut open = Vec::<Span>::new(spans.heap());
    let mut waiting = spans.iter().peekable();
    loop {
        let ends = open.iter().map(|span| span.end);
        let Some(address) = ends.chain(waiting.peek().map(|span| span.start)).min() else {
            return Ok(());
        };
        open.retain(|span| span.end > address);
        while let Some(&span) = waiting.next_if(|span| span.start == address) {
            if open.len() < OVERLAP_LIMIT {
                open.insert(open.partition_point(|it| it.owner <= span.owner), span)?;
            }
        }
        visit(address, &open)?;
    }
}
