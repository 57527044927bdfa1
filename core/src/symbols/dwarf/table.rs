//! What is kept of a unit once it is read: the line and the innermost function of every address.

use super::functions::{Functions, Scope};
use super::lines::{LineRow, Lines};
use super::spans::sweep;
use crate::collections::{StringId, Vec};
use crate::symbols::address_map::AddressMap;
use crate::symbols::location::{Depth, Site};
use crate::{Error, Result};

/// The default is an address of which nothing is known.
#[derive(Clone, Copy, Default, PartialEq)]
struct Row {
    file: StringId,
    line: u32,
    /// The number of the innermost scope, or 0.
    scope: u32,
}

/// Marks the number of a scope that was not inlined. Mostly that is all that has to be known of it,
/// which saves a read of memory.
const OUTERMOST: u32 = 1 << 31;

/// One search finds an address's row, and its callers follow from there. Nothing in it refers to
/// the sections.
pub(super) struct UnitTable {
    rows: AddressMap<Row>,
    scopes: Vec<Scope>,
}

impl UnitTable {
    pub fn new(lines: &Lines, Functions { scopes, spans, too_deep }: Functions) -> Result<Self> {
        let mut rows = AddressMap::with_capacity(scopes.heap(), lines.len() + lines.len() / 8)?;
        let marked = |number: u32| match scopes.get((number as usize).wrapping_sub(1)) {
            Some(Scope { caller: 0, .. }) => number | OUTERMOST,
            _ => number,
        };
        if scopes.len() >= OUTERMOST as usize {
            return Err(Error::OverLimit("the number of functions in a unit"));
        }
        let mut waiting = lines.iter().peekable();
        // The scope is `None` where it is too deep.
        let (mut line, mut scope) = (LineRow::default(), Some(0));
        let row = |LineRow { file, line, .. }, scope: Option<u32>| {
            scope.map(|scope| Row { file, line, scope }).unwrap_or_default()
        };
        sweep(spans, &mut |address, open| {
            while let Some(&next) = waiting.next_if(|next| next.start <= address) {
                line = next;
                rows.push(line.start, row(line, scope))?;
            }
            // A call counts only where its caller does. Of folded functions the first counts.
            let innermost = open.iter().fold(0, |outer, span| {
                if scopes[span.owner as usize - 1].caller == outer { span.owner } else { outer }
            });
            scope = too_deep.binary_search(&innermost).is_err().then(|| marked(innermost));
            rows.push(address, row(line, scope))
        })?;
        waiting.try_for_each(|&line| rows.push(line.start, row(line, scope)))?;
        let scopes = Vec::collect(
            scopes.heap(),
            scopes.iter().map(|&scope| Scope { caller: marked(scope.caller), ..scope }),
        )?;
        Ok(UnitTable { rows: rows.finish()?, scopes })
    }

    /// Visits the functions at an address, innermost first.
    #[inline(always)]
    pub fn visit(
        &self,
        address: u64,
        depth: Depth,
        mut visit: impl FnMut(Site<StringId>) -> Result<()>,
    ) -> Result<()> {
        let row = self.rows.get(address);
        if row == Row::default() {
            return Ok(());
        }
        let Row { mut file, mut line, mut scope } = row;
        let numbered = |number: u32| self.scopes.get((number as usize).wrapping_sub(1));
        // A marked number is past the end.
        while let Some(call) = numbered(scope).filter(|_| depth != Depth::Line) {
            if depth == Depth::All || call.name != StringId::EMPTY {
                visit(Site { function: call.name, file, line, is_inlined: true })?;
            }
            (file, line, scope) = (call.call_file, call.call_line, call.caller);
        }
        let outermost = numbered(scope & !OUTERMOST).filter(|_| depth == Depth::All);
        let function = outermost.map(|scope| scope.name).unwrap_or_default();
        visit(Site { function, file, line, is_inlined: false })
    }

    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        self.rows.prefetch(address);
    }

    /// The name of each inlined call.
    pub fn inlined_names(&self) -> impl Iterator<Item = StringId> {
        self.scopes.iter().filter(|scope| scope.caller != 0).map(|scope| scope.name)
    }
}
