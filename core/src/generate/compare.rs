//! Compares what a parser printed with what the generator chose.

use core::fmt;

use crate::collections::Vec;
use crate::escape::Text;
use crate::{Heap, Result};

/// One way in which a parser's output is wrong. Displays as a line for users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Difference<'a> {
    /// A field has another value. Where it is missing, that side is empty.
    Field {
        /// The sample's place among the expected ones, from 1.
        sample: usize,
        /// The line of the output, from 1.
        line: usize,
        /// The field.
        name: &'a [u8],
        /// What the generator chose.
        expected: &'a [u8],
        /// What the parser printed.
        found: &'a [u8],
    },
    /// The output has no line for the sample at this place.
    MissingSample(usize),
    /// This line of the output is a sample too many.
    ExtraSample(usize),
    /// This line of the output is no sample, and starts with this word.
    NotASample(usize, &'a [u8]),
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn shown(value: &[u8]) -> Text<'_> {
            Text(if value.is_empty() { b"nothing" } else { &value[..value.len().min(400)] })
        }
        match *self {
            Self::Field { sample, line, name, expected, found } => {
                let [name, expected, found] = [name, expected, found].map(shown);
                write!(
                    f,
                    "sample {sample}, line {line}: {name}: expected {expected}, found {found}"
                )
            }
            Self::MissingSample(sample) => write!(f, "sample {sample} is missing"),
            Self::ExtraSample(line) => write!(f, "line {line}: the recording has no such sample"),
            Self::NotASample(line, word) => {
                write!(f, "line {line} starts with '{}', not with 'sample' or '#'", shown(word))
            }
        }
    }
}

struct Line<'a> {
    number: usize,
    /// All after the word `sample`.
    fields: &'a [u8],
    time: Option<u64>,
    /// The index of the line on the other side that is of the same sample.
    partner: Option<usize>,
}

/// Shows `report` each difference between two texts with a line for each sample, and returns the
/// number of samples in `expected`.
///
/// ```text
/// sample event=0 ip=0x400a10 time=2000001000 callchain=-512,0x400a10 read.values=7,9
/// ```
///
/// A value is a list of 64-bit numbers, in decimal or after `0x`. Lines and fields may be in any
/// order: samples are matched by `time`, and failing that by their order. A field that the sample
/// lacks may be left out, empty or 0. Blank lines, those that start with `#`, CRLF and a BOM change
/// nothing. The fields in `skipped` are not compared, and `read` there stands for all of `read.*`.
pub fn compare(
    heap: &Heap,
    expected: &[u8],
    output: &[u8],
    skipped: &[&str],
    report: &mut dyn FnMut(&Difference<'_>),
) -> Result<usize> {
    let is_skipped = |name: &[u8]| {
        let mut rests = skipped.iter().filter_map(|skipped| name.strip_prefix(skipped.as_bytes()));
        rests.any(|rest| matches!(rest, [] | [b'.', ..]))
    };
    let (mut wanted, mut found) =
        (lines(heap, expected, &mut |_| {})?, lines(heap, output, report)?);
    for by_time in [true, false].into_iter().skip(is_skipped(b"time").into()) {
        for (index, sample) in wanted.iter_mut().enumerate().filter(|it| it.1.partner.is_none()) {
            sample.partner = found
                .iter()
                .position(|line| line.partner.is_none() && (!by_time || line.time == sample.time));
            sample.partner.inspect(|&at| found[at].partner = Some(index));
        }
    }
    for (expected, sample) in wanted.iter().zip(1..) {
        let Some(Line { number: line, fields: output, .. }) = expected.partner.map(|at| &found[at])
        else {
            report(&Difference::MissingSample(sample));
            continue;
        };
        let mut differs = |name, expected, found| {
            if !is_skipped(name) && !is_same(expected, found) {
                report(&Difference::Field { sample, line: *line, name, expected, found });
            }
        };
        for (name, found) in fields(output) {
            differs(name, value_of(expected.fields, name).unwrap_or_default(), found);
        }
        for (name, expected) in fields(expected.fields) {
            if value_of(output, name).is_none() {
                differs(name, expected, b"");
            }
        }
    }
    let extra = found.iter().filter(|line| line.partner.is_none());
    extra.for_each(|line| report(&Difference::ExtraSample(line.number)));
    Ok(wanted.len())
}

#[inline(never)]
fn lines<'a>(
    heap: &Heap,
    text: &'a [u8],
    report: &mut dyn FnMut(&Difference<'_>),
) -> Result<Vec<Line<'a>>> {
    let mut lines = Vec::new(heap);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    for (line, number) in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..) {
        match line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len())) {
            ([] | [b'#', ..], _) => {}
            (b"sample", fields) => {
                let time = value_of(fields, b"time").and_then(parse_number);
                lines.push(Line { number, fields, time, partner: None })?;
            }
            (word, _) => report(&Difference::NotASample(number, word)),
        }
    }
    Ok(lines)
}

/// Each name with its value. A word with no `=` is both, so that it equals nothing.
fn fields(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(|word| {
        let equals = word.iter().position(|&byte| byte == b'=');
        equals.map_or((word, word), |at| (&word[..at], &word[at + 1..]))
    })
}

#[inline(never)]
fn value_of<'a>(line: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    fields(line).find(|&(name, _)| name == wanted).map(|(_, value)| value)
}

#[inline(never)]
fn is_same(expected: &[u8], found: &[u8]) -> bool {
    // A loop that prints a list may leave a comma at its end.
    let numbers = |list| {
        let list = <[u8]>::strip_suffix(list, b",").unwrap_or(list);
        list.split(|&byte| byte == b',').map(parse_number)
    };
    match expected {
        [] => found.is_empty() || parse_number(found) == Some(0),
        _ => numbers(expected).eq(numbers(found)) && numbers(found).all(|it| it.is_some()),
    }
}

/// A negative number is taken as its two's complement, for languages with no unsigned ones.
#[inline(never)]
fn parse_number(text: &[u8]) -> Option<u64> {
    let (digits, radix) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
        [b'-', digits @ ..] => (digits, 10),
        _ => (text, 10),
    };
    let number = u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?;
    Some(if text[0] == b'-' { number.wrapping_neg() } else { number })
}
