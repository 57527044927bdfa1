//! The columns, and how rows become a Parquet file.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use perfcore_core::Heap;

use crate::sql::storable;

/// Spark reads neither nanosecond timestamps nor unsigned numbers as such. Files of all releases lie
/// in one folder, so no column may change.
const SCHEMA: &str = "message sample {
    optional binary label (STRING);
    optional binary event (STRING);
    optional int64 time (TIMESTAMP(MICROS, true));
    optional binary comm (STRING);
    optional int32 pid;
    optional int32 tid;
    optional int32 cpu;
    optional int64 period;
    optional binary symbol (STRING);
    optional binary dso (STRING);
    optional binary build_id (STRING);
    optional int64 clock;
    optional int64 run;
    optional int64 sequence;
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
    required group stack_build_ids (LIST) { repeated group list { required binary element (STRING); } }
}";
const SCALARS: usize = 14;
const LISTS: usize = 2;

/// Smaller row groups would take more memory for the file's footer than they save.
const LEAST_GROUP_SIZE: usize = 1 << 20;
/// About how many cells are converted at a time.
const BATCH: usize = 4096;

/// A value, or an element of a list. Text is a number from [`Table::text`].
struct Cell {
    value: i64,
    is_null: bool,
    /// Whether it is in the same row as the cell before it.
    continues: bool,
}

/// Gathers rows by column, and writes them a row group at a time.
pub struct Table<'a> {
    writer: SerializedFileWriter<&'a File>,
    columns: [Vec<Cell>; SCALARS + LISTS],
    texts: Vec<ByteArray>,
    text_numbers: HashMap<Vec<u8>, i64>,
    /// The bytes that the gathered rows take, and may take.
    size: usize,
    group_size: usize,
}

impl<'a> Table<'a> {
    pub fn new(file: &'a File, heap: &Heap) -> io::Result<Self> {
        // Spark needs a native library for Snappy, and picks the wrong one where musl is installed.
        let properties = WriterProperties::builder()
            .set_compression(Compression::GZIP(Default::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build();
        let schema = Arc::new(parse_message_type(SCHEMA)?);
        Ok(Table {
            writer: SerializedFileWriter::new(file, schema, properties.into()).map_err(cause)?,
            columns: Default::default(),
            texts: Vec::new(),
            text_numbers: HashMap::new(),
            size: 0,
            group_size: heap.cache_size().max(LEAST_GROUP_SIZE),
        })
    }

    /// The number that stands for a name until the next [flush](Self::flush).
    pub fn text(&mut self, name: &[u8]) -> i64 {
        if let Some(&known) = self.text_numbers.get(name) {
            return known;
        }
        let number = self.texts.len() as i64;
        self.texts.push(storable(name).into_bytes().into());
        self.text_numbers.insert(name.to_vec(), number);
        self.size += 2 * (name.len() + size_of::<ByteArray>());
        number
    }

    /// Adds a row, in the order of [`SCHEMA`]. Its lists have one length, which is not 0.
    pub fn push(&mut self, scalars: [Option<i64>; SCALARS], elements: &[[i64; LISTS]]) {
        for (column, value) in self.columns.iter_mut().zip(scalars) {
            let is_null = value.is_none();
            column.push(Cell { value: value.unwrap_or(0), is_null, continues: false });
        }
        for (index, values) in elements.iter().enumerate() {
            for (column, &value) in self.columns[SCALARS..].iter_mut().zip(values) {
                column.push(Cell { value, is_null: false, continues: index != 0 });
            }
        }
        self.size += (SCALARS + LISTS * elements.len()) * size_of::<Cell>();
    }

    /// Whether there was no row yet.
    pub fn is_empty(&self) -> bool {
        self.columns[0].is_empty() && self.writer.flushed_row_groups().is_empty()
    }

    /// Whether it is time to flush.
    pub fn is_full(&self) -> bool {
        self.size >= self.group_size
    }

    /// Writes the gathered rows, and forgets their texts.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write_group().map_err(cause)?;
        self.columns.iter_mut().for_each(Vec::clear);
        self.texts.clear();
        self.text_numbers.clear();
        self.size = 0;
        Ok(())
    }

    /// Writes the last rows and the footer.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.writer.finish().map(drop).map_err(cause)
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for cells in &self.columns {
            let Some(mut column) = group.next_column()? else { break };
            match column.untyped() {
                ColumnWriter::Int32ColumnWriter(out) => write_cells(out, cells, |it| it as i32),
                ColumnWriter::Int64ColumnWriter(out) => write_cells(out, cells, |it| it),
                ColumnWriter::ByteArrayColumnWriter(out) => {
                    write_cells(out, cells, |it| self.texts[it as usize].clone())
                }
                _ => Err(ParquetError::NYI("the type of a column".into())),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

fn write_cells<T: DataType>(
    out: &mut ColumnWriterImpl<'_, T>,
    mut cells: &[Cell],
    convert: impl Fn(i64) -> T::T,
) -> Result<()> {
    while !cells.is_empty() {
        // A batch must hold whole rows.
        let next_row = (BATCH..cells.len()).find(|&at| !cells[at].continues);
        let batch;
        (batch, cells) = cells.split_at(next_row.unwrap_or(cells.len()));
        let values =
            Vec::from_iter(batch.iter().filter(|it| !it.is_null).map(|it| convert(it.value)));
        let definitions = Vec::from_iter(batch.iter().map(|it| i16::from(!it.is_null)));
        let repetitions = Vec::from_iter(batch.iter().map(|it| i16::from(it.continues)));
        out.write_batch(&values, Some(&definitions), Some(&repetitions))?;
    }
    Ok(())
}

/// What the system said, where that is behind the error.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |it| *it),
        _ => error.into(),
    }
}
