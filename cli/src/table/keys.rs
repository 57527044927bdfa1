//! The values of `--sort` and `--fields`: fixed keys, columns of numbers, and the fields of tracepoints.

use std::cmp::Ordering;

use perfcore::{Key, Query, Report, Text};
use perfcore_core::collections::CompactSort;
use perfcore_core::format::Metadata;
use perfcore_core::tracepoint::{FieldReader, field_of_event};

use super::Figure;
use crate::failure::Result;
use crate::options::{Arguments, did_you_mean};

pub const USUAL_KEYS: &str = "comm,dso,sym";

const FIGURES: [(&str, Figure); 6] = [
    ("overhead", Figure::Own),
    ("overhead_children", Figure::Children),
    ("sample", Figure::Samples),
    ("period", Figure::Period),
    ("latency", Figure::Latency),
    ("latency_children", Figure::LatencyOfChildren),
];

/// What a column shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    Figure(Figure),
    Key(Key),
}

/// The columns that the flags list.
#[derive(Default)]
pub struct Listed {
    pub fields: Vec<ColumnKind>,
    pub sort: Vec<ColumnKind>,
    /// Whether `fields` takes the place of the usual figures, and does not add to them.
    pub replaces_figures: bool,
}

/// `keys` stands in for `--sort`. Any other name is taken for a field, until [`check_fields`].
///
/// A tracepoint in `metadata` may have a field such as `cycles` or `period`, and that is then meant.
pub fn parse(
    arguments: &Arguments,
    keys: &str,
    metadata: Option<&Metadata>,
) -> Result<(Query, Listed)> {
    let text = |flag| arguments.values_from(flag, false).last().map(|list| list.to_string_lossy());
    // A setting takes the place of the usual keys, but not of those for branches or memory.
    let preset = arguments.values_from("sort", true).last().filter(|_| keys == USUAL_KEYS);
    let keys = &*preset.map_or(keys.into(), |list| list.to_string_lossy());
    let fields = text("fields").unwrap_or_default();
    let replaces_figures = !fields.is_empty() && !fields.starts_with('+');
    let sort = match text("sort") {
        Some(list) => {
            list.strip_prefix('+').map_or(list.to_string(), |added| format!("{keys},{added}"))
        }
        None => if replaces_figures { "" } else { keys }.into(),
    };
    let (mut query, mut lists) = (Query::default(), [Vec::new(), Vec::new()]);
    for (text, list) in [fields.trim_start_matches('+'), &sort].into_iter().zip(&mut lists) {
        for name in text.split([',', ' ']).filter(|name| !name.is_empty()) {
            let figure = FIGURES.iter().find(|it| it.0 == name).map(|it| ColumnKind::Figure(it.1));
            let known = figure.or(Key::from_name(name).map(ColumnKind::Key));
            let is_common = match known {
                Some(ColumnKind::Key(key)) => key.is_basic(),
                _ => name == "overhead",
            };
            let is_field =
                || metadata.is_some_and(|it| find_field(it, name.as_bytes()).is_ok_and(|it| it.0));
            let is_built = cfg!(feature = "drop-in") && metadata.is_some();
            let column = match known.filter(|_| is_common || is_built && !is_field()) {
                Some(column) => column,
                None => {
                    let too_many = |_| arguments.wrong_call("--sort takes at most 16 fields");
                    query = query.and_by_field(name).map_err(too_many)?;
                    let index =
                        query.field_names().iter().skip(1).position(|it| it == name.as_bytes());
                    ColumnKind::Key(Key::TraceField(index.unwrap_or(0) as u8))
                }
            };
            if let ColumnKind::Key(key) = column {
                query = query.and_by(key);
            }
            list.extend(cfg!(feature = "drop-in").then_some(column));
        }
    }
    let [fields, mut sort] = lists;
    // That is its usual place.
    let figures = sort.iter().filter(|it| matches!(it, ColumnKind::Figure(_))).count();
    if !replaces_figures && figures == 1 && sort[0] == ColumnKind::Figure(Figure::Own) {
        sort.remove(0);
    }
    Ok((query, Listed { fields, sort, replaces_figures }))
}

impl Listed {
    pub fn has(&self, figure: Figure) -> bool {
        self.fields.iter().chain(&self.sort).any(|&it| it == ColumnKind::Figure(figure))
    }

    /// The columns in order: the `usual` figures that were not listed, those that were, and other `keys`.
    pub fn columns(&self, usual: &[Figure], keys: &[Key]) -> Vec<ColumnKind> {
        if !cfg!(feature = "drop-in") {
            let figures = usual.iter().copied().map(ColumnKind::Figure);
            return figures.chain(keys.iter().copied().map(ColumnKind::Key)).collect();
        }
        let mut listed = [&self.fields[..], &self.sort].concat();
        // The other figures stand after a listed share, or else first. Those with callees always lead.
        let is_share =
            |it: &ColumnKind| matches!(it, ColumnKind::Figure(Figure::Own | Figure::Latency));
        let after_shares = listed.iter().rposition(is_share).map_or(0, |at| at + 1);
        for &figure in usual.iter().rev().filter(|it| !self.has(**it) && !it.is_of_children()) {
            match self.replaces_figures {
                false => listed.insert(after_shares, ColumnKind::Figure(figure)),
                true if matches!(figure, Figure::Samples | Figure::Period) => {
                    listed.push(ColumnKind::Figure(figure))
                }
                true => {}
            }
        }
        let leads = |it: &&Figure| it.is_of_children() && !self.has(**it) && !self.replaces_figures;
        let leading = usual.iter().filter(leads).map(|&figure| ColumnKind::Figure(figure));
        let mut columns = Vec::new();
        let has_children = usual.contains(&Figure::Children);
        for column in leading.chain(listed).chain(keys.iter().copied().map(ColumnKind::Key)) {
            let column = match column {
                ColumnKind::Key(key) if !keys.contains(&key) => continue,
                // With no callers, a row has only its own samples.
                ColumnKind::Figure(Figure::Children) if !has_children => {
                    ColumnKind::Figure(Figure::Own)
                }
                ColumnKind::Figure(Figure::LatencyOfChildren) if !has_children => {
                    ColumnKind::Figure(Figure::Latency)
                }
                same => same,
            };
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        columns
    }

    /// Puts the rows in the order of the listed columns, as perf does: first by the `ranking` share
    /// if `--sort` does not place it, then by `--sort`, and then by `--fields`.
    pub fn sort(&self, report: &mut Report, ranking: Figure) {
        let is_figure = |it: &ColumnKind| matches!(it, ColumnKind::Figure(_));
        if !self.replaces_figures && !ranking.is_latency() && !self.sort.iter().any(is_figure) {
            return;
        }
        let leading = std::iter::once(ColumnKind::Figure(ranking))
            .filter(|it| !self.replaces_figures && !self.sort.contains(it));
        let order: Vec<_> = leading.chain(self.sort.iter().chain(&self.fields).copied()).collect();
        for index in 0..report.tables.len() {
            let table = &report.tables[index];
            let mut ranks: Vec<usize> = (0..table.order.len()).collect();
            ranks.sort_compactly_by(&|&a, &b| {
                let rows = [table.order[a], table.order[b]];
                let compare = |column: &ColumnKind| match *column {
                    ColumnKind::Figure(figure) => {
                        let [a, b] =
                            rows.map(|row| table.cells(row).iter().map(|it| figure.amount(it)));
                        b.cmp(a)
                    }
                    ColumnKind::Key(key) => {
                        let [a, b] =
                            rows.map(|row| report.field(table, row, key).map(|it| it.order()));
                        a.cmp(&b)
                    }
                };
                order.iter().map(compare).find(|it| *it != Ordering::Equal).unwrap_or(a.cmp(&b))
            });
            let rows: Vec<_> = ranks.into_iter().map(|rank| table.order[rank]).collect();
            report.tables[index].order.copy_from_slice(&rows);
        }
    }
}

/// Whether a tracepoint has this field, and some of the names that they do have.
fn find_field(metadata: &Metadata, wanted: &[u8]) -> Result<(bool, Vec<String>)> {
    /// A recording of every tracepoint has thousands.
    const MOST_LISTED: usize = 40;
    let mut reader = FieldReader::new(metadata.heap());
    let (mut known, mut is_found) = (Vec::new(), false);
    for (index, event) in metadata.events().iter().enumerate() {
        for name in reader.names(metadata, index)? {
            is_found |= field_of_event(wanted, event.name()) == Some(name);
            let name = Text(name).to_string();
            if known.len() < MOST_LISTED && !name.starts_with("common_") && !known.contains(&name) {
                known.push(name);
            }
        }
    }
    Ok((is_found, known))
}

/// Fails if a name is neither a key nor a field of one of these events.
pub fn check_fields(
    arguments: &Arguments,
    query: &Query,
    metadata: &Metadata,
    has_all_keys: bool,
) -> Result<()> {
    for wanted in query.field_names().iter().skip(1) {
        if let (false, known) = find_field(metadata, wanted)? {
            let keys =
                Key::ALL.iter().filter(|key| has_all_keys || key.is_basic()).map(|key| key.name());
            let names = Vec::from_iter(keys.chain(known.iter().map(String::as_str)));
            let hint = did_you_mean(&String::from_utf8_lossy(wanted), names.iter().copied());
            let is_wanted = |name: &[u8]| name.strip_prefix(b"+").unwrap_or(name) == wanted;
            let in_fields = arguments
                .value("fields")
                .is_some_and(|it| it.as_encoded_bytes().split(|&byte| byte == b',').any(is_wanted));
            let flag = if in_fields { "fields" } else { "sort" };
            return Err(arguments.bad_value(flag, wanted, &(names.join(", ") + &hint)));
        }
    }
    Ok(())
}
