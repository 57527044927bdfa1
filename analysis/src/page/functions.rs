//! The table of functions. It is summed from the flame graph's tree, so the two always agree.

use std::collections::{BTreeMap, HashMap};

use perfcore_core::Result;
use perfcore_core::export::{Kind, NameTree, NodeLabel};
use perfcore_core::profile::Weight;

/// One row of the page's table.
pub struct PageFunction<'a> {
    pub label: NodeLabel<'a>,
    /// With the code that was inlined into it.
    pub own: Weight,
    /// With all that it calls. A recursion counts once.
    pub total: Weight,
    /// How often it is in the stack that is being walked.
    active: usize,
}

/// The stacks in which one function calls another.
#[derive(Default)]
pub struct Call {
    pub period: u64,
    active: usize,
}

#[derive(Default)]
pub struct PageFunctions<'a> {
    pub all: Vec<PageFunction<'a>>,
    /// By the indexes of the caller and the callee.
    pub calls: BTreeMap<(usize, usize), Call>,
    pub total: Weight,
    indexes: HashMap<(&'a [u8], &'a [u8]), usize>,
}

/// A function in the stack that is being walked.
struct Entered {
    depth: usize,
    function: usize,
}

impl<'a> PageFunctions<'a> {
    pub fn of(tree: &'a NameTree) -> Result<Self> {
        let (mut functions, mut stack) = (PageFunctions::default(), Vec::<Entered>::new());
        tree.walk(&mut |visit| {
            while let Some(left) = stack.pop_if(|entered| entered.depth >= visit.depth) {
                functions.leave(stack.last(), left.function);
            }
            let label = tree.label(visit.node);
            if !matches!(label.kind, Kind::Group | Kind::Inlined) {
                let function = functions.enter(stack.last(), label, visit.total);
                stack.push(Entered { depth: visit.depth, function });
            }
            let own = tree.nodes()[visit.node].own;
            stack.last().into_iter().for_each(|entered| functions.all[entered.function].own += own);
            functions.total += own;
            Ok(())
        })?;
        Ok(functions)
    }

    pub fn index_of(&self, name: &[u8], module: &[u8]) -> Option<usize> {
        self.indexes.get(&(name, module)).copied()
    }

    fn enter(&mut self, caller: Option<&Entered>, label: NodeLabel<'a>, weight: Weight) -> usize {
        let index = *self.indexes.entry((label.name, label.module)).or_insert(self.all.len());
        if index == self.all.len() {
            let none = Weight::default();
            self.all.push(PageFunction { label, own: none, total: none, active: 0 });
        }
        let function = &mut self.all[index];
        function.active += 1;
        if function.active == 1 {
            function.total += weight;
        }
        if let Some(caller) = caller {
            let call = self.calls.entry((caller.function, index)).or_default();
            call.active += 1;
            if call.active == 1 {
                call.period = call.period.saturating_add(weight.period);
            }
        }
        index
    }

    fn leave(&mut self, caller: Option<&Entered>, index: usize) {
        self.all[index].active -= 1;
        if let Some(call) = caller.and_then(|caller| self.calls.get_mut(&(caller.function, index)))
        {
            call.active -= 1;
        }
    }
}
