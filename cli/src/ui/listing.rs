//! Draws an annotated function.

use perfcore::annotate::Flow;
use perfcore::{AnnotatedInstruction, Annotation, Text};

use super::terminal::{Ink, ScreenLine};
use crate::listing::{ListingStyle, Margin, line_label};
use crate::output::{format_width, percent};

/// One line of the screen.
pub enum CodeLine {
    /// An index into the annotation's instructions.
    Instruction(usize),
    /// A source line with its number, or with none the name of an inlined function.
    Source(Option<u32>, String),
}

/// An annotation, laid out as lines of the screen.
pub struct CodeListing {
    pub annotation: Annotation,
    pub shown: Vec<CodeLine>,
}

impl CodeListing {
    pub fn lay_out(&mut self, style: &ListingStyle) {
        self.shown.clear();
        for (index, one) in self.annotation.instructions.iter().enumerate() {
            let name = one.new_function.iter().map(|name| (None, format!("{}():", Text(name))));
            let lines = one.context.iter().map(|(at, text)| (Some(*at), Text(text).to_string()));
            let source = name.chain(lines).filter(|_| !style.hides_source);
            self.shown.extend(source.map(|(number, text)| CodeLine::Source(number, text)));
            self.shown.push(CodeLine::Instruction(index));
        }
    }

    pub fn instruction(&self, line: usize) -> Option<&AnnotatedInstruction> {
        let CodeLine::Instruction(index) = self.shown.get(line)? else { return None };
        Some(&self.annotation.instructions[*index])
    }

    /// The line of the instruction that holds an address.
    pub fn line_of(&self, address: u64) -> usize {
        let holds =
            |line: &usize| self.instruction(*line).is_some_and(|one| one.address <= address);
        (0..self.shown.len()).rfind(holds).unwrap_or(0)
    }

    /// Where an instruction jumps to, if that is in this function.
    pub fn local_target(&self, instruction: &AnnotatedInstruction) -> Option<u64> {
        let (first, last) = (self.annotation.address, self.annotation.instructions.last()?.address);
        let target = instruction.target.as_ref().filter(|_| instruction.flow == Flow::Jump)?;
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

    fn figure_width(style: &ListingStyle) -> usize {
        if style.figure == Margin::Period { 13 } else { 8 }
    }

    pub fn headings(&self, style: &ListingStyle, events: &str) -> ScreenLine {
        let Annotation { totals, recorded, .. } = &self.annotation;
        let width = format_width(Self::figure_width(style) * totals.len());
        let share = percent(totals[0].period, recorded[0].period);
        let about = format!("{} samples, {share:.2}% of {events}", totals[0].samples);
        let mut line = ScreenLine::default();
        line.add(Ink::Strong, &format_args!("{:>width$}", style.heading()));
        line.add(Ink::Faint, &format_args!(" │ {about} [percent: {}]", style.percent_type()));
        line
    }

    /// `jump` is the lines that the selected instruction jumps from and to.
    pub fn line(
        &self,
        at: usize,
        style: &ListingStyle,
        jump: Option<(usize, usize)>,
    ) -> ScreenLine {
        let (mut line, annotation) = (ScreenLine::default(), &self.annotation);
        let (instruction, width) = (self.instruction(at), Self::figure_width(style));
        let mut highest = 0.0;
        for column in 0..annotation.totals.len() {
            let weight = instruction.map(|one| one.weights[column]).unwrap_or_default();
            let share = style.percent(annotation, column, weight);
            let text =
                if weight.samples == 0 { String::new() } else { style.figure(weight, share) };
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
        if let CodeLine::Source(number, text) = &self.shown[at] {
            let number = number.filter(|_| !style.hides_numbers).map(|it| format!("{it:<4} "));
            line.add(Ink::Source, &number.unwrap_or_default()).add(Ink::Source, text);
        } else if let Some(instruction) = instruction {
            self.write_instruction(&mut line, instruction, style, highest);
        }
        line
    }

    fn write_instruction(
        &self,
        line: &mut ScreenLine,
        one: &AnnotatedInstruction,
        style: &ListingStyle,
        share: f64,
    ) {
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
        let target = one.target.as_ref().filter(|_| !style.shows_addresses);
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
            line.add(Ink::Source, &format_args!("  // {}", line_label(source, false)));
        }
    }
}
