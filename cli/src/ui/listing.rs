//! Draws an annotated function.

use perfcore_core::bytes::file_name;
use perfcore_core::escape::Text;
use perfcore_core::profile::Weight;
use perfcore_disasm::Flow;

use super::terminal::{Ink, Line};
use crate::commands::annotate::model::{Annotation, Instruction, Row};
use crate::options::Arguments;
use crate::output::{format_width, percent};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Percent,
    Period,
    Samples,
}

/// What the user has switched on.
#[derive(Clone, Copy)]
pub struct Style {
    pub figure: Figure,
    /// Whether shares are of the whole recording, and not of the function.
    pub is_global: bool,
    pub counts_hits: bool,
    pub shows_source: bool,
    pub shows_numbers: bool,
    pub shows_addresses: bool,
    pub shows_bytes: bool,
    pub shows_arrows: bool,
    pub names_lines: bool,
}

impl Style {
    pub fn new(arguments: &Arguments) -> Self {
        let percent_type = arguments.value("percent-type").unwrap_or_default().as_encoded_bytes();
        let asked = [("show-total-period", Figure::Period), ("show-nr-samples", Figure::Samples)];
        let asked = asked.into_iter().find(|(flag, _)| arguments.has(flag));
        Style {
            figure: asked.map_or(Figure::Percent, |(_, figure)| figure),
            is_global: percent_type.starts_with(b"global"),
            counts_hits: percent_type.ends_with(b"hits"),
            shows_source: true,
            shows_numbers: true,
            shows_addresses: false,
            shows_bytes: arguments.has("asm-raw"),
            shows_arrows: true,
            names_lines: arguments.has("print-line"),
        }
    }
}

pub struct Listing {
    pub annotation: Annotation,
    /// For each column, the samples of the whole recording.
    pub recorded: Vec<Weight>,
    /// The indexes of the rows that are shown. A line's number is its place here.
    pub shown: Vec<usize>,
}

impl Listing {
    pub fn lay_out(&mut self, style: &Style) {
        let rows = &self.annotation.rows;
        // The first row is the function's name, which the title has.
        let is_shown = |&row: &usize| {
            matches!(rows[row], Row::Instruction(_)) || style.shows_source && row != 0
        };
        self.shown = (0..rows.len()).filter(is_shown).collect();
    }

    pub fn instruction(&self, line: usize) -> Option<&Instruction> {
        match self.annotation.rows[*self.shown.get(line)?] {
            Row::Instruction(index) => Some(&self.annotation.instructions[index]),
            _ => None,
        }
    }

    /// The line of the instruction that holds an address.
    pub fn line_of(&self, address: u64) -> usize {
        let holds =
            |line: &usize| self.instruction(*line).is_some_and(|one| one.address <= address);
        (0..self.shown.len()).rfind(holds).unwrap_or(0)
    }

    /// Where an instruction jumps to, if that is in this function.
    pub fn local_target(&self, instruction: &Instruction) -> Option<u64> {
        let (first, last) = (self.annotation.address, self.annotation.instructions.last()?.address);
        let target = instruction.target.filter(|_| instruction.flow == Flow::Jump)?;
        (first..=last).contains(&target.address).then_some(target.address)
    }

    /// The line of the next instruction with samples, by falling weight and round to the hottest.
    /// With `backwards`, by rising weight.
    pub fn next_hottest(&self, from: Option<usize>, backwards: bool) -> Option<usize> {
        let rank = |line: usize| {
            let weights = &self.instruction(line)?.weights;
            let weight = weights.iter().enumerate().find(|(_, weight)| weight.samples != 0)?;
            Some((weight.0, u64::MAX - weight.1.period, line))
        };
        let (ranks, from) = ((0..self.shown.len()).filter_map(rank), from.and_then(rank));
        let found = match backwards {
            false => ranks.clone().filter(|&other| Some(other) > from).min().or(ranks.min()),
            true => ranks.clone().filter(|&other| Some(other) < from).max().or(ranks.max()),
        };
        found.map(|(.., line)| line)
    }

    fn figure_width(style: &Style) -> usize {
        if style.figure == Figure::Period { 13 } else { 8 }
    }

    pub fn headings(&self, style: &Style, events: &str) -> Line {
        let width = format_width(Self::figure_width(style) * self.recorded.len());
        let heading = ["Percent", "Period", "Samples"][style.figure as usize];
        let (scope, unit) = (
            if style.is_global { "global" } else { "local" },
            if style.counts_hits { "hits" } else { "period" },
        );
        let samples = self.annotation.totals[0].samples;
        let share = percent(self.annotation.totals[0].period, self.recorded[0].period);
        let mut line = Line::default();
        line.add(Ink::Strong, &format_args!("{heading:>width$}")).add(
            Ink::Faint,
            &format_args!(
                " │ {samples} samples, {share:.2}% of {events} [percent: {scope} {unit}]"
            ),
        );
        line
    }

    /// `jump` is the lines that the selected instruction jumps from and to.
    pub fn line(&self, at: usize, style: &Style, jump: Option<(usize, usize)>) -> Line {
        let (mut line, annotation) = (Line::default(), &self.annotation);
        let (instruction, width) = (self.instruction(at), Self::figure_width(style));
        let (wholes, mut highest) =
            (if style.is_global { &self.recorded } else { &annotation.totals }, 0.0);
        for (column, whole) in wholes.iter().enumerate() {
            let weight = instruction.map(|one| one.weights[column]).unwrap_or_default();
            let share = match style.counts_hits {
                true => percent(weight.samples, whole.samples),
                false => percent(weight.period, whole.period),
            };
            let text = match style.figure {
                _ if weight.samples == 0 => String::new(),
                Figure::Percent => format!("{share:.2}"),
                Figure::Period => weight.period.to_string(),
                Figure::Samples => weight.samples.to_string(),
            };
            line.add(Ink::of_share(share), &format_args!("{text:>width$}"));
            highest = share.max(highest);
        }
        let arrow = match jump.map(|(from, to)| (from.min(to), from.max(to), to)) {
            Some((first, _, to)) if at == first => ["┌─", "┌→"][usize::from(at == to)],
            Some((_, last, to)) if at == last => ["└─", "└→"][usize::from(at == to)],
            Some((first, last, _)) if (first..last).contains(&at) => "│ ",
            _ => "  ",
        };
        line.add(Ink::Faint, &" │").add(Ink::Link, &arrow);
        match &annotation.rows[self.shown[at]] {
            Row::Function(name) => _ = line.add(Ink::Source, &format_args!("{}():", Text(name))),
            Row::Source(number, text) => {
                if style.shows_numbers {
                    line.add(Ink::Source, &format_args!("{number:<4} "));
                }
                line.add(Ink::Source, &Text(text));
            }
            Row::Instruction(index) => {
                self.write_instruction(&mut line, &annotation.instructions[*index], style, highest);
            }
        }
        line
    }

    fn write_instruction(&self, line: &mut Line, one: &Instruction, style: &Style, share: f64) {
        let base = if style.shows_addresses { 0 } else { self.annotation.address };
        let last = self.annotation.instructions.last().map_or(0, |last| last.address - base);
        let digits = 5 + last.max(1).ilog(16) as usize;
        line.add(Ink::Faint, &format_args!("{:digits$x}: ", one.address - base));
        if style.shows_bytes {
            line.add(Ink::Faint, &format_args!("{:24}", one.hex(" ")));
        }
        let local = self.local_target(one);
        let mark = match (one.flow, local) {
            (_, Some(target)) if target > one.address => "↓ ",
            (_, Some(_)) => "↑ ",
            (Flow::Call | Flow::Jump, None) => "→ ",
            (Flow::Return, _) => "← ",
            _ => "  ",
        };
        line.add(Ink::Link, &mark);
        // A target is written as `1f4 <name+0x10>`, of which one part is enough.
        let target = one.target.filter(|_| !style.shows_addresses);
        let parts =
            target.and_then(|target| one.text.split_once(&format!("{:x} <", target.address)));
        let ink = Ink::of_share(share);
        match (parts, local) {
            (Some((start, _)), Some(target)) => {
                line.add(ink, &start).add(Ink::Link, &format_args!("{:x}", target - base))
            }
            (Some((start, name)), None) => {
                line.add(ink, &start).add(Ink::Link, &name.strip_suffix('>').unwrap_or(name))
            }
            (None, _) => line.add(ink, &one.text),
        };
        if let Some(source) = one.line.as_ref().filter(|_| style.names_lines) {
            let file = Text(file_name(&source.file));
            line.add(Ink::Source, &format_args!("  // {file}:{}", source.number));
        }
    }
}
