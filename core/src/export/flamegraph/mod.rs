//! A flame graph as one `<svg>` element, with its own style and script. It is a whole SVG file,
//! and may as well be put inside an HTML page, once or several times.
//!
//! A page learns of a click on a function from a `flameselect` event, which bubbles. Its `detail`
//! has `name` and `module`, as [`Text`](crate::escape::Text) shows them, and `inlined`. For an
//! inlined function, `host` is the name of the function whose code holds it; otherwise it is
//! `name`.
//!
//! Each frame is an `<svg>` of its own, which clips its text. Positions are percentages, so the
//! picture fills any width, with or without the script.

mod color;
mod stacks;

use core::fmt::{self, Write};

use super::{Kind, Measure, NameTree, NodeVisit, PeriodUnit, Shape};
use crate::Result;
use crate::collections::{CompactSort, Vec};
use crate::escape::{is_unprintable, write_escaped, write_visibly};
use crate::profile::{Weight, percent};
use color::Color;

/// The usual shape: a tower for each name of a thread.
pub const SHAPE: Shape = Shape { threads: true, modules: true, namesakes: false };

/// Browsers grow slow beyond this. The narrowest frames are left out.
const MOST_FRAMES: usize = 20_000;
const HEADER_HEIGHT: usize = 78;
const ROW_HEIGHT: usize = 18;

/// What is drawn besides the tree.
#[derive(Clone, Copy, Debug)]
pub struct FlameGraph<'a> {
    /// The heading.
    pub title: &'a [u8],
    /// The flags that have left samples out, if any did.
    pub filters: &'a [u8],
    /// What percentages are of, if that is more than the tree holds.
    pub whole: Option<Weight>,
    /// The event of the tree.
    pub event: PeriodUnit<'a>,
    /// What widths stand for.
    pub measure: Measure,
    /// For a differential flame graph, one for each node of the tree.
    pub changes: Option<&'a [Baseline]>,
}

/// What a node had in an earlier recording. Shares are in percent of its whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Baseline {
    /// The share that passed through the node before.
    pub before: f64,
    /// Whether sampling alone could explain the difference.
    pub is_noise: bool,
}

/// Writes the element.
pub fn write(tree: &NameTree, options: &FlameGraph<'_>, out: &mut dyn Write) -> Result<()> {
    let (totals, measure) = (tree.totals()?, options.measure);
    let all = totals[NameTree::ROOT];
    let mut widths = Vec::collect(tree.heap(), totals.iter().map(|&total| measure.of(total)))?;
    widths.sort_compactly();
    let too_narrow = widths.iter().rev().nth(MOST_FRAMES).copied().unwrap_or(0);
    // One stack may be deeper than the limit, and still has its outermost frames drawn.
    let least = too_narrow.saturating_add(1).min(measure.of(all)).max(1);
    let (mut frames, mut left_out) = (Vec::new(tree.heap()), 0);
    // For each depth, where its next frame starts.
    let mut starts = Vec::from_slice(tree.heap(), &[0u64])?;
    tree.walk(&mut |visit| {
        let (start, width) = (starts[visit.depth], measure.of(visit.total));
        starts[visit.depth] = start.saturating_add(width);
        starts.truncate(visit.depth + 1);
        starts.push(start)?;
        if width >= least && frames.len() < MOST_FRAMES {
            return frames.push((visit, start));
        }
        left_out += usize::from(width != 0);
        Ok(())
    })?;

    let mut writer = SvgWriter { tree, options, all, largest_change: 0.0 };
    let changes = frames.iter().filter_map(|(visit, _)| writer.change(visit));
    let significant = changes.filter(|(change, _)| !change.is_noise);
    writer.largest_change = significant.fold(0.0, |largest, (_, delta)| delta.abs().max(largest));
    let rows = frames.iter().map(|(visit, _)| visit.depth + 1).max().unwrap_or(0);
    writer.write_header(out, rows, left_out)?;
    frames.iter().try_for_each(|(visit, start)| writer.write_frame(out, visit, *start))?;
    writeln!(out, "</svg>")?;
    stacks::write(tree, measure, &mut frames.iter().map(|(visit, _)| visit.node), out)?;
    Ok(writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("script.js"))?)
}

/// Writes the heading and the frames. It joins the tree with what the whole picture is scaled by.
struct SvgWriter<'a> {
    tree: &'a NameTree,
    options: &'a FlameGraph<'a>,
    all: Weight,
    largest_change: f64,
}

impl SvgWriter<'_> {
    /// The share of the picture's width.
    fn width(&self, amount: u64) -> f64 {
        percent(amount, self.options.measure.of(self.all))
    }

    fn whole(&self) -> u64 {
        self.options.measure.of(self.options.whole.unwrap_or(self.all))
    }

    fn percent(&self, amount: u64) -> f64 {
        percent(amount, self.whole())
    }

    /// With the points by which the node's share has grown.
    fn change(&self, visit: &NodeVisit) -> Option<(Baseline, f64)> {
        let change = *self.options.changes?.get(visit.node)?;
        Some((change, self.percent(self.options.measure.of(visit.total)) - change.before))
    }

    fn write_header(&self, out: &mut dyn Write, rows: usize, left_out: usize) -> fmt::Result {
        let FlameGraph { title, event, changes, filters, whole, .. } = *self.options;
        let top = HEADER_HEIGHT + if filters.is_empty() { 0 } else { ROW_HEIGHT };
        let (height, style) = (top + rows * ROW_HEIGHT + 12, include_str!("style.css"));
        let (title, name, Weight { samples, period }) = (Xml(title), Xml(event.name), self.all);
        write!(
            out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%\" \
             height=\"{height}\" data-samples=\"{samples}\" data-period=\"{period}\">\n\
             <style>\n{style}</style>\n\
             <rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n\
             <text class=\"heading\" x=\"1%\" y=\"25\">{title}</text>\n\
             <text class=\"note\" x=\"1%\" y=\"45\">{name}: "
        )?;
        self.write_amount(out, self.all)?;
        out.write_str(". ")?;
        let legend = if changes.is_some() { color::CHANGE_LEGEND } else { color::KIND_LEGEND };
        for (color, meaning) in legend {
            write!(out, "<tspan fill=\"{color}\">\u{2002}\u{25a0}</tspan> {meaning} ")?;
        }
        if rows == 0 && changes.is_some() {
            out.write_str("\u{2002}(nothing is left to draw; swap the recordings)")?;
        }
        if left_out != 0 {
            write!(out, "\u{2002}({left_out} frames are too narrow to draw)")?;
        }
        if !filters.is_empty() {
            let of = if whole.is_some() { "all samples" } else { "these samples" };
            let start = "</text>\n<text class=\"filters\" x=\"1%\" y=\"63\">";
            write!(out, "{start}Only {}. Percentages are of {of}.", Xml(filters))?;
        }
        writeln!(
            out,
            "</text>\n<text class=\"status\" x=\"1%\" y=\"{}\"/>\n\
             <svg class=\"frames\" x=\"1%\" y=\"{top}\" width=\"98%\" data-whole=\"{}\">",
            top - 10,
            self.whole()
        )
    }

    fn write_frame(&self, out: &mut dyn Write, visit: &NodeVisit, start: u64) -> fmt::Result {
        let (label, change) = (self.tree.label(visit.node), self.change(visit));
        let (x, y) = (self.width(start), visit.depth * ROW_HEIGHT);
        let width = self.width(self.options.measure.of(visit.total));
        let share = self.percent(self.options.measure.of(visit.total));
        let own = self.percent(self.options.measure.of(self.tree.nodes()[visit.node].own));
        let (name, module) = (Xml(label.name), Xml(label.module));
        write!(out, "<svg x=\"{x:.5}%\" y=\"{y}\" width=\"{width:.5}%\" height=\"17\"")?;
        match label.kind {
            Kind::Group => write!(out, "><title>{name}")?,
            Kind::Unknown(_) => write!(out, "><title>no name, in {module}")?,
            Kind::Inlined => write!(
                out,
                " data-module=\"{module}\" class=\"inlined\"><title>{name} (inlined, {module})"
            )?,
            Kind::User | Kind::Range | Kind::Kernel => {
                write!(out, " data-module=\"{module}\"><title>{name} ({module})")?
            }
        }
        write!(out, "\n{share:.2}%, self {own:.2}%: ")?;
        self.write_amount(out, visit.total)?;
        let mut color = Color::of_label(&label);
        if let Some((Baseline { before, is_noise }, delta)) = change {
            let verdict = if is_noise { ", within noise" } else { "" };
            write!(out, "\n{delta:+.2} points from {before:.2}%{verdict}")?;
            color =
                if is_noise { color::NOISE } else { Color::of_change(delta / self.largest_change) };
        }
        writeln!(
            out,
            "</title><rect width=\"100%\" height=\"17\" rx=\"2\" fill=\"{color}\"/>\
             <text x=\"4\" y=\"13\">{name}</text></svg>"
        )
    }

    fn write_amount(&self, out: &mut dyn Write, Weight { samples, period }: Weight) -> fmt::Result {
        write!(out, "{samples} sample{}, ", if samples == 1 { "" } else { "s" })?;
        match period {
            _ if !self.options.event.is_time => write!(out, "{period} events"),
            ..1_000_000_000 => write!(out, "{:.2} ms", period as f64 / 1e6),
            _ => write!(out, "{:.2} s", period as f64 / 1e9),
        }
    }
}

/// Shows a name as text or as an attribute, in XML or HTML.
struct Xml<'a>(&'a [u8]);

impl fmt::Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_markup = |c| matches!(c, '<' | '>' | '&' | '"');
        let is_forbidden = |c| matches!(c, '\u{fffe}' | '\u{ffff}') || is_unprintable(c);
        write_escaped(
            f,
            self.0,
            |c| is_markup(c) || is_forbidden(c),
            |out, c| match is_markup(c) {
                true => write!(out, "&#{};", u32::from(c)),
                false => write_visibly(out, c),
            },
        )
    }
}
