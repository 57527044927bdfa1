//! What a caller's own values mean, and what else it says about its profile.

use crate::collections::{Vec, next_index};
use crate::{Heap, Result};

/// One kind of value, such as bytes in use.
#[derive(Debug)]
pub struct ValueType {
    /// Such as `inuse_space`.
    pub name: Vec<u8>,
    /// Such as `bytes`. Empty if the caller did not say.
    pub unit: Vec<u8>,
    /// Whether each amount is the period of one sample, so that their number is worth showing too.
    pub is_period: bool,
}

impl ValueType {
    /// A type whose amounts are no periods.
    pub fn new(heap: &Heap, name: &[u8], unit: &[u8]) -> Result<Self> {
        let (name, unit) = (Vec::from_slice(heap, name)?, Vec::from_slice(heap, unit)?);
        Ok(ValueType { name, unit, is_period: false })
    }

    /// The unit of a period that has only a name: that name, if it is one of pprof's units.
    pub fn implied_unit(name: &[u8]) -> &[u8] {
        match name {
            b"bytes" | b"nanoseconds" | b"microseconds" | b"milliseconds" | b"seconds" => name,
            _ => b"",
        }
    }
}

/// The time that a profile covers. Either field is 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Nanoseconds since 1970.
    pub start: u64,
    /// Nanoseconds.
    pub duration: u64,
}

/// Describes one profile after another, so that each has the same values in the same order.
#[derive(Debug)]
pub struct Legend {
    types: Vec<ValueType>,
    /// What the caller says that the profile covers.
    pub stated: Span,
    /// What a sampler has covered.
    pub sampled: Span,
    /// What the caller lets pass between two samples, and how much of it.
    pub period: Option<(ValueType, u64)>,
    /// The name of the value that a viewer shows first, or empty.
    pub default: Vec<u8>,
}

impl Legend {
    /// A legend that says nothing.
    pub fn new(heap: &Heap) -> Self {
        Legend {
            types: Vec::new(heap),
            stated: Span::default(),
            sampled: Span::default(),
            period: None,
            default: Vec::new(heap),
        }
    }

    /// The types, in order of their numbers.
    pub fn types(&self) -> &[ValueType] {
        &self.types
    }

    /// The number of the type with this name, which is added if it is new. `None` if it is known
    /// with another unit. An empty `unit` agrees with any.
    pub fn intern(&mut self, name: &[u8], unit: &[u8], is_period: bool) -> Result<Option<u32>> {
        if let Some(at) = self.types.iter().position(|known| *known.name == *name) {
            return Ok((unit.is_empty() || *self.types[at].unit == *unit).then_some(at as u32));
        }
        let number = next_index(self.types.len())?;
        let unit = if unit.is_empty() { ValueType::implied_unit(name) } else { unit };
        let new = ValueType { is_period, ..ValueType::new(self.types.heap(), name, unit)? };
        self.types.push(new).map(|()| Some(number))
    }

    /// What the caller has stated, and for the rest what a sampler has measured.
    pub fn span(&self) -> Span {
        let either = |stated, sampled| if stated == 0 { sampled } else { stated };
        Span {
            start: either(self.stated.start, self.sampled.start),
            duration: either(self.stated.duration, self.sampled.duration),
        }
    }

    /// Goes on to the next profile, whose sampling starts where the last one's ended.
    pub fn next_profile(&mut self) {
        let Span { start, duration } = self.sampled;
        self.stated = Span::default();
        self.sampled = Span { start: start.saturating_add(duration), duration: 0 };
    }
}
