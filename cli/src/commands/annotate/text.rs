//! The plain listing, in the layout of Linux perf's.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use perfcore::{AnnotatedInstruction, Annotation, SourceLine, Text, Weight};
use perfcore_core::format::Metadata;

use crate::describe::header;
use crate::listing::{ListingStyle, Margin, line_label};
use crate::output::format_width;

/// The shares from which a line is green, and red.
const WARM_PERCENT: f64 = 0.5;
const HOT_PERCENT: f64 = 5.0;
const RED: u8 = 31;
const GREEN: u8 = 32;
const BLUE: u8 = 34;
const MAGENTA: u8 = 35;

/// Writes one annotation, in one style.
pub struct ListingWriter<'a> {
    pub out: &'a mut dyn Write,
    pub style: &'a ListingStyle,
    pub annotation: &'a Annotation,
}

fn digits(address: u64) -> usize {
    address.max(1).ilog(16) as usize + 1
}

fn heat(percent: f64) -> Option<u8> {
    (percent > WARM_PERCENT).then_some(if percent >= HOT_PERCENT { RED } else { GREEN })
}

impl ListingWriter<'_> {
    pub fn write(&mut self, metadata: &Metadata) -> io::Result<()> {
        let annotation = self.annotation;
        if self.style.names_lines {
            self.write_summary()?;
        }
        self.write_heading(metadata)?;
        if self.style.is_verbose {
            self.write_hits()?;
        }
        // The numbers before these lines mean nothing, but scripts expect them.
        let (width, name) = (2 * usize::from(annotation.word_size), Text(&annotation.name));
        (0..3).try_for_each(|_| self.write_remark(0, &""))?;
        let section = Text(&annotation.section);
        self.write_remark(3, &format_args!("Disassembly of section {section}:"))?;
        self.write_remark(0, &"")?;
        self.write_remark(5, &format_args!("{:0width$x} <{name}>:", annotation.address))?;
        self.write_remark(6, &format_args!("{name}():"))?;
        let mut named = None;
        for instruction in &annotation.instructions {
            if let Some(function) = &instruction.new_function {
                self.write_remark(6, &format_args!("{}():", Text(function)))?;
            }
            for (number, text) in &instruction.context {
                let number = if text.is_empty() { 0 } else { *number };
                self.write_remark(number, &Text(text.trim_ascii_start()))?;
            }
            self.write_instruction(instruction)?;
            let line = instruction.line.as_ref().ok_or(instruction.address);
            let heat = heat(self.highest(&instruction.weights));
            if self.style.names_lines && heat.is_some() && named.replace(line) != Some(line) {
                self.paint(heat, &format_args!(" // {}", self.label(line)))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn paint(&mut self, colour: Option<u8>, text: &dyn Display) -> io::Result<()> {
        match colour.filter(|_| self.style.is_coloured) {
            Some(colour) => write!(self.out, "\x1b[{colour}m{text}\x1b[m"),
            None => write!(self.out, "{text}"),
        }
    }

    fn percent(&self, column: usize, weight: Weight) -> f64 {
        self.style.percent(self.annotation, column, weight)
    }

    fn highest(&self, weights: &[Weight]) -> f64 {
        let shares = weights.iter().enumerate().map(|(at, &weight)| self.percent(at, weight));
        shares.fold(0.0, f64::max)
    }

    /// The width of all the columns of figures.
    fn margin(&self) -> usize {
        self.annotation.totals.len() * if self.style.figure == Margin::Period { 12 } else { 8 }
    }

    fn address_digits(&self) -> usize {
        digits(self.annotation.instructions.last().map_or(0, |instruction| instruction.address))
    }

    fn label(&self, line: Result<&SourceLine, u64>) -> String {
        match line {
            Ok(line) => line_label(line, self.style.full_paths),
            Err(address) => format!("{}[{address:x}]", Text(&self.annotation.module_name)),
        }
    }

    fn write_summary(&mut self) -> io::Result<()> {
        let path = Text(&self.annotation.module_path);
        writeln!(self.out, "\nSorted summary for file {path}\n{:-<46}\n", "")?;
        let lines = self.annotation.by_line().into_iter().map(|(line, sums)| (Reverse(sums), line));
        let lines =
            BTreeSet::from_iter(lines.filter(|(sums, _)| self.highest(&sums.0) > WARM_PERCENT));
        if lines.is_empty() {
            writeln!(self.out, " Nothing higher than {WARM_PERCENT}%")?;
        }
        for (Reverse(weights), line) in lines {
            for (column, &weight) in weights.iter().enumerate() {
                let percent = self.percent(column, weight);
                self.paint(heat(percent), &format_args!(" {percent:7.2}"))?;
            }
            self.paint(heat(self.highest(&weights)), &format_args!(" {}", self.label(line)))?;
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn write_heading(&mut self, metadata: &Metadata) -> io::Result<()> {
        let (Annotation { events, totals, module_name, module_path, .. }, style) =
            (self.annotation, self.style);
        let mut names = header::names(&metadata.events()[events.clone()], ", ");
        if events.len() > 1 && metadata.groups().any(|members| members == *events) {
            names = format!("anon group {{ {names} }}");
        }
        let heading = format!(
            " {:width$}|\tSource code & Disassembly of {} for {names} ({} samples, percent: {})",
            style.heading(),
            Text(if style.full_paths { module_path } else { module_name }),
            totals[0].samples,
            style.percent_type(),
            width = format_width(self.margin()),
        );
        writeln!(self.out, "{heading}\n{}", "-".repeat(heading.len() + 5))
    }

    fn write_hits(&mut self) -> io::Result<()> {
        for AnnotatedInstruction { address, weights, .. } in &self.annotation.instructions {
            if weights[0].samples != 0 {
                writeln!(self.out, "{address:32x}: {}", weights[0].samples)?;
            }
        }
        writeln!(self.out, "{:>32}: {}", "h->nr_samples", self.annotation.totals[0].samples)
    }

    /// A row with no figures. With the number 0 it is empty.
    fn write_remark(&mut self, number: u32, text: &dyn Display) -> io::Result<()> {
        let (margin, width) = (" ".repeat(self.margin()), self.address_digits());
        match number {
            0 => writeln!(self.out, "{margin} :"),
            _ => writeln!(self.out, "{margin} : {number:<width$} {text}"),
        }
    }

    fn write_instruction(&mut self, instruction: &AnnotatedInstruction) -> io::Result<()> {
        for (column, &weight) in instruction.weights.iter().enumerate() {
            let percent = self.percent(column, weight);
            let width = if self.style.figure == Margin::Period { 11 } else { 7 };
            let figure = self.style.figure(weight, percent);
            self.paint(heat(percent), &format_args!(" {figure:>width$}"))?;
        }
        self.out.write_all(b" : ")?;
        // The text starts at a tab stop that counts from the address.
        let (address_width, gap) =
            (2 + self.address_digits(), 8 - (digits(instruction.address) + 1) % 8);
        self.paint(Some(MAGENTA), &format_args!("{:address_width$x}:", instruction.address))?;
        let bytes = self.style.shows_bytes.then(|| format!("{:23} ", instruction.hex(" ")));
        let bytes = bytes.unwrap_or_default();
        self.paint(Some(BLUE), &format_args!("{:gap$}{bytes}{}", "", instruction.text))
    }
}
