//! The little of the protocol buffer encoding that pprof needs.

use crate::collections::Vec;
use crate::{Heap, Result};

const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;

/// The fields of a message, or the numbers of a packed list.
pub struct ProtoMessage(Vec<u8>);

impl ProtoMessage {
    pub fn new(heap: &Heap) -> Self {
        ProtoMessage(Vec::new(heap))
    }

    pub fn encoded(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn varint(&mut self, value: u64) -> Result<()> {
        self.0.push_varint(value)
    }

    /// Adds fields with their values. A zero is the default, and is left out.
    pub fn numbers(&mut self, fields: &[(u64, u64)]) -> Result<()> {
        fields.iter().filter(|(_, value)| *value != 0).try_for_each(|&(field, value)| {
            self.varint(field << 3 | VARINT)?;
            self.varint(value)
        })
    }

    pub fn bytes(&mut self, field: u64, bytes: &[u8]) -> Result<()> {
        self.varint(field << 3 | LENGTH_DELIMITED)?;
        self.varint(bytes.len() as u64)?;
        self.0.extend_from_slice(bytes)
    }

    /// Adds `inner` as a field, and empties it.
    pub fn take(&mut self, field: u64, inner: &mut ProtoMessage) -> Result<()> {
        self.bytes(field, &inner.0)?;
        inner.clear();
        Ok(())
    }

    /// Adds a message that has only numbers.
    pub fn nested(&mut self, field: u64, fields: &[(u64, u64)]) -> Result<()> {
        let len = |value: u64| u64::from((value | 1).ilog2() / 7 + 1);
        let present = fields.iter().filter(|(_, value)| *value != 0);
        self.varint(field << 3 | LENGTH_DELIMITED)?;
        self.varint(present.map(|&(field, value)| len(field << 3) + len(value)).sum())?;
        self.numbers(fields)
    }
}
