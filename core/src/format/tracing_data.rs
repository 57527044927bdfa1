//! The section that holds copies of tracefs's format files.

use super::encoder::Encoder;
use crate::Result;
use crate::bytes::{Bytes, Endian};

const MAGIC: &[u8; 10] = b"\x17\x08\x44tracing";

/// One tracepoint's `format` file.
#[derive(Clone, Copy, Debug)]
pub struct FormatText<'a> {
    /// The folder above the tracepoint's, such as `sched`.
    pub system: &'a [u8],
    /// Such as `sched_switch`.
    pub name: &'a [u8],
    /// The `config` of the tracepoint's events.
    pub id: u64,
    /// The whole file.
    pub text: &'a [u8],
}

impl<'a> FormatText<'a> {
    /// Finds the name and ID in a format file.
    pub fn parse(system: &'a [u8], text: &'a [u8]) -> Option<Self> {
        let value = |key: &[u8]| {
            let mut lines = text.split(|&byte| byte == b'\n').take(2);
            lines.find_map(|line| line.strip_prefix(key)).map(<[u8]>::trim_ascii)
        };
        let id = str::from_utf8(value(b"ID:")?).ok()?.parse().ok()?;
        Some(FormatText { system, name: value(b"name:")?, id, text })
    }
}

/// A stored section.
#[derive(Clone, Copy, Debug)]
pub struct TracingData<'a> {
    /// The size of the kernel's `long`.
    pub long_size: u8,
    /// Starts at the count of ftrace's own formats.
    formats: Bytes<'a>,
}

fn read_file<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let len = bytes.u64()?;
    bytes.take(len)
}

impl<'a> TracingData<'a> {
    /// `None` if the section's own header is broken.
    pub fn parse(section: &'a [u8]) -> Option<Self> {
        let mut bytes = Bytes::new(section.strip_prefix(MAGIC)?, Endian::Little);
        let _version = bytes.c_string()?;
        let endian = if bytes.u8()? == 0 { Endian::Little } else { Endian::Big };
        let mut bytes = Bytes::new(bytes.rest(), endian);
        let (long_size, _page_size) = (bytes.u8()?, bytes.u32()?);
        for _header_page_then_header_event in 0..2 {
            bytes.c_string()?;
            read_file(&mut bytes)?;
        }
        Some(TracingData { long_size, formats: bytes })
    }

    /// Every format, up to the first that is cut short.
    pub fn formats(self) -> impl Iterator<Item = FormatText<'a>> {
        FormatFiles::new(self.formats).filter_map(|(system, text)| FormatText::parse(system, text))
    }

    /// The copy of tracefs's `printk_formats`.
    pub(crate) fn printk_formats(self) -> Option<&'a [u8]> {
        let mut files = FormatFiles::new(self.formats);
        files.by_ref().for_each(drop);
        let mut next = || files.bytes.u32().and_then(|len| files.bytes.take(len));
        let _kallsyms = next()?;
        next()
    }
}

/// Yields the system and the text of each format file.
struct FormatFiles<'a> {
    bytes: Bytes<'a>,
    system: &'a [u8],
    formats_left: u32,
    /// Not known until ftrace's own formats have been read.
    systems_left: Option<u32>,
}

impl<'a> FormatFiles<'a> {
    fn new(mut bytes: Bytes<'a>) -> Self {
        let formats_left = bytes.u32().unwrap_or(0);
        FormatFiles { bytes, system: b"ftrace", formats_left, systems_left: None }
    }
}

impl<'a> Iterator for FormatFiles<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        while self.formats_left == 0 {
            let systems = self.systems_left.or_else(|| self.bytes.u32())?;
            self.systems_left = Some(systems.checked_sub(1)?);
            (self.system, self.formats_left) = (self.bytes.c_string()?, self.bytes.u32()?);
        }
        self.formats_left -= 1;
        Some((self.system, read_file(&mut self.bytes)?))
    }
}

/// What a recorder reads from tracefs, to be stored as `Feature::TRACING_DATA`.
#[derive(Clone, Copy, Debug)]
pub struct TracingFiles<'a> {
    /// The size of the kernel's `long`.
    pub long_size: u8,
    /// The size of the kernel's pages.
    pub page_size: u32,
    /// The file `events/header_page`.
    pub header_page: &'a [u8],
    /// The file `events/header_event`.
    pub header_event: &'a [u8],
    /// The formats of the recorded tracepoints, each once.
    pub formats: &'a [FormatText<'a>],
}

impl<'a> TracingFiles<'a> {
    /// With nothing but the formats, which is all that it takes to read fields.
    #[doc(hidden)]
    pub fn of_formats(long_size: u8, formats: &'a [FormatText<'a>]) -> Self {
        TracingFiles { long_size, page_size: 4096, header_page: b"", header_event: b"", formats }
    }
}

impl TracingFiles<'_> {
    /// Appends the section.
    pub fn encode(&self, out: &mut Encoder<'_>) -> Result<()> {
        fn write_file(out: &mut Encoder<'_>, text: &[u8]) -> Result<()> {
            out.u64(text.len() as u64)?;
            out.bytes(text)
        }
        out.bytes(MAGIC)?;
        out.c_string(b"0.6")?;
        out.bytes(&[(out.endian() == Endian::Big).into(), self.long_size])?;
        out.u32(self.page_size)?;
        out.c_string(b"header_page")?;
        write_file(out, self.header_page)?;
        out.c_string(b"header_event")?;
        write_file(out, self.header_event)?;
        // None of ftrace's own formats.
        out.u32(0)?;
        let systems = || self.formats.chunk_by(|a, b| a.system == b.system);
        out.count(systems().count())?;
        for formats in systems() {
            out.c_string(formats[0].system)?;
            out.count(formats.len())?;
            formats.iter().try_for_each(|format| write_file(out, format.text))?;
        }
        // The lengths of kallsyms, of the printk formats and of the saved thread names.
        out.zeros(4 + 4 + 8)
    }
}
