//! The rows of `sample_fields`: the fields of tracepoints, and what is known of waits.

use perfcore_core::collections::Vec;
use perfcore_core::format::Metadata;
use perfcore_core::resolve::{Namer, ResolvedSample};
use perfcore_core::tracepoint::{FieldKind, FieldReader};
use perfcore_core::wait::Waker;
use perfcore_core::{Heap, Result};

use super::SqlValue::{Null, Number, Text};
use super::{RowSink, SqlTable, SqlValue};

pub struct FieldRows {
    reader: FieldReader,
    count: u64,
}

impl FieldRows {
    pub fn new(heap: &Heap) -> Self {
        FieldRows { reader: FieldReader::new(heap), count: 0 }
    }

    /// Writes those of the sample with this `id`.
    pub fn write(
        &mut self,
        (metadata, namer): (&Metadata, &mut Namer<'_>),
        (id, resolved): (SqlValue<'_>, &ResolvedSample<'_>),
        out: &mut dyn RowSink,
    ) -> Result<()> {
        let mut add = |name: &[u8], number: SqlValue<'_>, text: SqlValue<'_>| {
            self.count += 1;
            out.row(
                SqlTable::SampleFields,
                &[SqlValue::bits(self.count), id, Text(name), number, text],
            )
        };
        if let Some(wait) = resolved.wait {
            let mut waker = Vec::new(metadata.heap());
            namer.write_waker(&wait.waker, resolved.thread, &mut waker)?;
            let tid = if let Waker::Thread { tid, .. } = wait.waker {
                SqlValue::small(tid)
            } else {
                Null
            };
            add(b"state", Null, Text(wait.state.name().as_bytes()))?;
            add(b"runnable", SqlValue::bits(wait.runnable), Null)?;
            return add(b"waker", tid, Text(&waker));
        }
        let fields = self.reader.read(metadata, resolved.event, resolved.fields.raw)?;
        for field in fields.filter(|field| !field.name.starts_with(b"common_")) {
            match field.kind() {
                FieldKind::Number => add(field.name, Number(field.number().cast_signed()), Null),
                FieldKind::Text => add(field.name, Null, Text(field.text())),
                FieldKind::Array => {
                    let numbers = field.numbers().map(|number| number.cast_signed().to_string());
                    let list = format!("[{}]", std::vec::Vec::from_iter(numbers).join(","));
                    add(field.name, Null, Text(list.as_bytes()))
                }
            }?;
        }
        Ok(())
    }
}
