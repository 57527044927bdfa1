//! Parses every sample of a recording in time order, on one thread, and prints a digest of them.
//!
//! usage: ordering perfcore|linux-perf-data FILE

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use linux_perf_data::linux_perf_event_reader::EventRecord;
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use perfcore_core::Heap;
use perfcore_core::format::{Metadata, Sample};
use perfcore_core::read::{Entry, Reader};
use perfcore_linux::file::FileSource;

#[derive(Debug, Default)]
struct Digest {
    samples: u64,
    /// Depends on the order of the times, but not on that of samples which have the same.
    times: u64,
    addresses: u64,
    period: u64,
}

impl Digest {
    fn add(&mut self, time: Option<u64>, ip: Option<u64>, period: u64) {
        self.samples += 1;
        self.times = self.times.rotate_left(7) ^ time.unwrap_or(0);
        self.addresses = self.addresses.wrapping_add(ip.unwrap_or(0));
        self.period = self.period.wrapping_add(period);
    }
}

fn with_perfcore(path: &Path, digest: &mut Digest) -> Result<(), Box<dyn Error>> {
    let mut add = |metadata: &Metadata, entry: &Entry<'_>| {
        if let Some(event) = entry.event
            && let Some(sample) = Sample::parse(&entry.record, metadata.events()[event].layout())
        {
            digest.add(sample.origin.time, sample.ip, sample.period);
        }
        Ok(())
    };
    Ok(Reader::new(&Heap::global()).read(&FileSource::open(path)?, &mut add)?)
}

fn with_linux_perf_data(path: &Path, digest: &mut Digest) -> Result<(), Box<dyn Error>> {
    let PerfFileReader { mut perf_file, mut record_iter } =
        PerfFileReader::parse_file(BufReader::with_capacity(128 << 10, File::open(path)?))?;
    while let Some(record) = record_iter.next_record(&mut perf_file)? {
        if let PerfFileRecord::EventRecord { record, .. } = record
            && let EventRecord::Sample(sample) = record.parse()?
        {
            digest.add(sample.timestamp, sample.ip, sample.period.unwrap_or(0));
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (arguments, mut digest) = (Vec::from_iter(std::env::args().skip(1)), Digest::default());
    match &arguments[..] {
        [parser, path] if parser == "perfcore" => with_perfcore(path.as_ref(), &mut digest)?,
        [parser, path] if parser == "linux-perf-data" => {
            with_linux_perf_data(path.as_ref(), &mut digest)?
        }
        _ => return Err("usage: ordering perfcore|linux-perf-data FILE".into()),
    }
    println!("{digest:?}");
    Ok(())
}
