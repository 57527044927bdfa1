//! The value of `-g`.

use perfcore_core::profile::{Weight, percent};
use perfcore_core::report::{Direction, NodeKey};

use crate::failure::Result;
use crate::options::Arguments;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GraphStyle {
    /// A tree, with shares of all samples.
    Graph,
    /// A tree, with shares of each branch's parent.
    Fractal,
    /// Each stack by itself, a function to a line.
    Flat,
    /// Each stack on one line.
    Folded,
    None,
}

/// What is shown for a branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BranchMeasure {
    Percent,
    Period,
    Count,
}

pub struct GraphOptions {
    pub style: GraphStyle,
    pub direction: Direction,
    pub key: NodeKey,
    /// Whether recorded branches are to be drawn among the callers.
    pub wants_branches: bool,
    pub measure: BranchMeasure,
    pub least_percent: f64,
    /// The most branches under one node, or stacks under one row.
    pub most_branches: usize,
}

/// As in perf, the start of a word stands for the first that has it.
const WORDS: &str = "graph, flat, fractal, none, folded, caller, callee, function, address, srcline, branch, \
    percent, period, count";

impl GraphOptions {
    /// `flag` is the one that says how graphs are drawn, if the command has one.
    pub fn parse(
        arguments: &Arguments,
        flag: Option<&str>,
        percent_limit: Option<f64>,
    ) -> Result<Self> {
        let starts_at_callers = arguments.switch("children") != Some(false);
        let mut options = GraphOptions {
            style: GraphStyle::Graph,
            direction: if starts_at_callers { Direction::FromCallers } else { Direction::Callers },
            key: NodeKey::Function,
            wants_branches: false,
            measure: BranchMeasure::Percent,
            least_percent: percent_limit.unwrap_or(0.5),
            most_branches: usize::MAX,
        };
        let lists =
            |is_setting| flag.into_iter().flat_map(move |it| arguments.values_from(it, is_setting));
        // -G overrides the settings, and -g overrides that.
        let inverted = arguments.has("inverted").then_some("caller".as_ref());
        for list in lists(true).chain(inverted).chain(lists(false)) {
            let mut numbers = 0;
            for word in list.to_string_lossy().split(',').filter(|word| !word.is_empty()) {
                let expected = &format!("{WORDS} or a percentage");
                let wrong = || arguments.bad_value("call-graph", word.as_bytes(), expected);
                options.apply(word, &mut numbers).ok_or_else(wrong)?;
            }
        }
        Ok(options)
    }

    /// What is shown for a branch. `whole` is the period that a percentage is of.
    pub fn figure(&self, weight: Weight, whole: u64) -> String {
        match self.measure {
            BranchMeasure::Percent => format!("{:.2}%", percent(weight.period, whole)),
            BranchMeasure::Period => weight.period.to_string(),
            BranchMeasure::Count => weight.samples.to_string(),
        }
    }

    fn apply(&mut self, word: &str, numbers: &mut usize) -> Option<()> {
        match WORDS.split(", ").find(|known| known.starts_with(word)).unwrap_or(word) {
            "graph" => self.style = GraphStyle::Graph,
            "fractal" => self.style = GraphStyle::Fractal,
            "flat" => self.style = GraphStyle::Flat,
            "folded" => self.style = GraphStyle::Folded,
            "none" => self.style = GraphStyle::None,
            "caller" => self.direction = Direction::FromCallers,
            "callee" => self.direction = Direction::Callers,
            "percent" => self.measure = BranchMeasure::Percent,
            "period" => self.measure = BranchMeasure::Period,
            "count" => self.measure = BranchMeasure::Count,
            "function" => self.key = NodeKey::Function,
            "srcline" => self.key = NodeKey::SourceLine,
            "address" => self.key = NodeKey::Address,
            "branch" => self.wants_branches = true,
            _ => {
                *numbers += 1;
                match numbers {
                    1 => self.least_percent = super::parse_percent(word)?,
                    2 => {
                        self.most_branches =
                            Some(word.parse().ok()?).filter(|&most| most != 0).unwrap_or(usize::MAX)
                    }
                    _ => return None,
                }
            }
        }
        Some(())
    }
}
