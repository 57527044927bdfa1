//! The tables that all threads share: strings, libraries, functions and stacks.

use core::fmt::Write;

use super::json::{Comma, write_table};
use crate::Result;
use crate::collections::Strings;
use crate::escape::JsonString;
use crate::export::{Kind, NameTree};
use crate::format::Metadata;
use crate::wait::State;

const STATES: usize = State::Uninterruptible as usize + 1;

/// The tree's root and its label have no rows, so a stack or a frame is one lower than its node or
/// its label. Each frame has a function of its own, and each module is a resource and a library.
///
/// The strings are the names of the functions, the modules, the states and the events, in that order.
pub struct Tables<'a> {
    tree: &'a NameTree,
    functions: usize,
    modules: Strings,
    module_count: usize,
}

impl<'a> Tables<'a> {
    pub fn new(tree: &'a NameTree) -> Result<Self> {
        let modules = tree.modules(tree.heap())?;
        let (functions, module_count) = (tree.labels().count() - 1, modules.iter().count());
        Ok(Tables { tree, functions, modules, module_count })
    }

    pub fn string_of_state(&self, state: State) -> usize {
        self.functions + self.module_count + state as usize
    }

    pub fn string_of_event(&self, event: usize) -> usize {
        self.functions + self.module_count + STATES + event
    }

    pub fn write(&self, metadata: &Metadata, out: &mut dyn Write) -> Result<()> {
        out.write_str("\"libs\":[")?;
        let mut comma = Comma::default();
        for name in self.modules.iter().map(JsonString) {
            write!(
                out,
                "{}{{\"name\":{name},\"path\":{name},\"debugName\":{name},\"debugPath\":{name},\
                 \"arch\":\"\",\"breakpadId\":\"\",\"codeId\":null}}",
                comma.next()
            )?;
        }
        out.write_str("],\n\"shared\":{\"stringArray\":[")?;
        let mut comma = Comma::default();
        let mut string = |text: &[u8]| write!(out, "{}{}", comma.next(), JsonString(text));
        self.tree.labels().skip(1).try_for_each(|label| string(label.name))?;
        self.modules.iter().try_for_each(&mut string)?;
        (0..STATES as u64).try_for_each(|it| string(State::from_number(it).name().as_bytes()))?;
        metadata.events().iter().try_for_each(|event| string(event.name()))?;
        out.write_str(
            "],\n\"sources\":{\"uuid\":[],\"filename\":[],\"length\":0},\"nativeSymbols\":\
             {\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],\"length\":0},",
        )?;
        write_table(
            out,
            ("resourceTable", ""),
            &["lib", "name", "host", "type"],
            &mut |column, cell| {
                const LIBRARY: u8 = 1;
                (0..self.module_count).try_for_each(|index| match column {
                    "lib" => cell(&index),
                    "name" => cell(&(self.functions + index)),
                    "type" => cell(&LIBRARY),
                    _ => cell(&"null"),
                })
            },
        )?;
        out.write_char(',')?;
        self.write_functions(out)?;
        out.write_char(',')?;
        write_table(out, ("stackTable", ""), &["frame", "prefix"], &mut |column, cell| {
            self.tree.nodes()[1..].iter().try_for_each(|node| match (column, node.parent) {
                ("frame", _) => cell(&(node.label - 1)),
                (_, NameTree::ROOT) => cell(&"null"),
                (_, parent) => cell(&(parent - 1)),
            })
        })?;
        Ok(out.write_char('}')?)
    }

    fn write_functions(&self, out: &mut dyn Write) -> Result<()> {
        let labels = || self.tree.labels().skip(1).enumerate();
        let columns =
            ["name", "resource", "isJS", "relevantForJS", "source", "lineNumber", "columnNumber"];
        write_table(out, ("funcTable", ""), &columns, &mut |column, cell| {
            labels().try_for_each(|(index, label)| match column {
                "name" => cell(&index),
                "resource" => cell(&self.modules.find(label.module).unwrap_or_default().index()),
                "isJS" | "relevantForJS" => cell(&false),
                _ => cell(&"null"),
            })
        })?;
        out.write_char(',')?;
        #[rustfmt::skip]
        let columns = ["func", "category", "subcategory", "address", "inlineDepth", "innerWindowID",
            "nativeSymbol", "line", "column"];
        write_table(out, ("frameTable", ""), &columns, &mut |column, cell| {
            labels().try_for_each(|(index, label)| match (column, label.kind) {
                ("func", _) => cell(&index),
                // It gets the category of its caller.
                ("category" | "subcategory", Kind::Inlined) => cell(&"null"),
                ("category", Kind::User | Kind::Range) => cell(&1),
                ("category", Kind::Kernel) => cell(&2),
                ("address", _) => cell(&-1),
                ("nativeSymbol" | "line" | "column", _) => cell(&"null"),
                _ => cell(&0),
            })
        })
    }
}
