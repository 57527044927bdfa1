//! Assembles small ELF files.

pub const GLOBAL_FUNCTION: u8 = 0x12;
pub const LOCAL_FUNCTION: u8 = 0x02;
pub const WEAK_FUNCTION: u8 = 0x22;
pub const LABEL: u8 = 0x00;

/// `.text` lies at another offset than its address, as lld and mold leave it.
pub const TEXT_OFFSET: u64 = 0x200;
pub const TEXT_ADDRESS: u64 = 0x1_1200;
pub const TEXT_SIZE: u64 = 0x100;

/// A name, an offset into the first section of code, a size, and `st_info`.
pub type Symbol = (&'static str, u64, u64, u8);

#[derive(Clone, Default)]
pub struct Section {
    pub name: &'static str,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub link: u32,
    pub align: u64,
    pub contents: Vec<u8>,
}

impl Section {
    pub fn plain(name: &'static str, contents: impl Into<Vec<u8>>) -> Self {
        Section { name, kind: 1, contents: contents.into(), ..Section::default() }
    }

    pub fn code(name: &'static str, size: u64, align: u64) -> Self {
        Section { flags: 6, align, ..Section::plain(name, vec![0; size as usize]) }
    }
}

#[derive(Clone)]
pub struct Builder {
    pub is_64: bool,
    pub is_big: bool,
    pub machine: u16,
    pub is_module: bool,
    pub sections: Vec<Section>,
}

impl Builder {
    pub fn new() -> Self {
        let text = Section { address: TEXT_ADDRESS, ..Section::code(".text", TEXT_SIZE, 16) };
        let sections = vec![Section::default(), text];
        Builder { is_64: true, is_big: false, machine: 62, is_module: false, sections }
    }

    /// Numbers with their widths, where 0 stands for a word.
    pub fn pack(&self, fields: &[(u64, usize)]) -> Vec<u8> {
        let field = |&(value, width): &(u64, usize)| {
            let width = if width == 0 { 4 << usize::from(self.is_64) } else { width };
            let bytes = value.to_le_bytes().into_iter().take(width);
            if self.is_big { bytes.rev().collect::<Vec<_>>() } else { bytes.collect() }
        };
        fields.iter().flat_map(field).collect()
    }

    pub fn section(mut self, section: Section) -> Self {
        self.sections.push(section);
        self
    }

    pub fn build_id(self, id: [u8; 4]) -> Self {
        let note = [&self.pack(&[(4, 4), (4, 4), (3, 4)])[..], b"GNU\0", &id].concat();
        self.section(Section { kind: 7, ..Section::plain(".note.gnu.build-id", note) })
    }

    /// An entry for each offset into `.text` and size, after a common one with absolute addresses.
    pub fn eh_frame(self, functions: &[(u64, u64)]) -> Self {
        let mut table = [&self.pack(&[(12, 4), (0, 4)])[..], &[1, 0, 1, 1, 16, 0, 0, 0]].concat();
        for &(offset, size) in functions {
            let back = table.len() as u64 + 4;
            let entry = self.pack(&[(back, 4), (TEXT_ADDRESS + offset, 0), (size, 0)]);
            table.extend([self.pack(&[(entry.len() as u64, 4)]), entry].concat());
        }
        self.section(Section::plain(".eh_frame", table))
    }

    pub fn full(self, symbols: &[Symbol]) -> Self {
        self.symbols(2, 1, symbols)
    }

    pub fn exported(self, symbols: &[Symbol]) -> Self {
        self.symbols(11, 1, symbols)
    }

    pub fn symbols(self, kind: u32, section: u64, symbols: &[Symbol]) -> Self {
        let (mut table, mut strings) = (vec![0; if self.is_64 { 24 } else { 16 }], vec![0]);
        for &(name, offset, size, info) in symbols {
            let place = [(self.sections[section as usize].address + offset, 0), (size, 0)];
            let rest = [(info.into(), 1), (0, 1), (section, 2)];
            let fields = if self.is_64 { [&rest[..], &place] } else { [&place[..], &rest] };
            table.extend(self.pack(&[&[(strings.len() as u64, 4)], fields[0], fields[1]].concat()));
            strings.extend(name.bytes().chain([0]));
        }
        let link = self.sections.len() as u32 + 1;
        self.section(Section { kind, link, ..Section::plain(".symbols", table) })
            .section(Section { kind: 3, ..Section::plain(".strings", strings) })
    }

    pub fn finish(mut self) -> Vec<u8> {
        let names = self.sections.iter().flat_map(|section| section.name.bytes().chain([0]));
        self.sections.push(Section::plain("", names.chain([0]).collect::<Vec<_>>()));
        let (mut file, mut headers, mut name) = (vec![0; TEXT_OFFSET as usize], Vec::new(), 0);
        for section in &self.sections {
            let (offset, size) = (file.len() as u64, section.contents.len() as u64);
            headers.extend(self.pack(&[(name, 4), (section.kind.into(), 4), (section.flags, 0)]));
            headers.extend(self.pack(&[(section.address, 0), (offset, 0), (size, 0)]));
            headers.extend(self.pack(&[
                (section.link.into(), 4),
                (0, 4),
                (section.align, 0),
                (0, 0),
            ]));
            file.extend(&section.contents);
            name += section.name.len() as u64 + 1;
        }
        let count = self.sections.len() as u64;
        let mut start =
            vec![0x7f, b'E', b'L', b'F', 1 + self.is_64 as u8, 1 + self.is_big as u8, 1];
        start.resize(16, 0);
        start.extend(
            self.pack(&[(if self.is_module { 1 } else { 3 }, 2), (self.machine.into(), 2)]),
        );
        start.extend(self.pack(&[(1, 4), (0, 0), (64, 0), (file.len() as u64, 0), (0, 4), (0, 4)]));
        start.extend(self.pack(&[(1, 2), (0, 2), (count, 2), (count - 1, 2)]));
        start.resize(64, 0);
        start.extend(self.pack(&[(1, 4), (5, 4)][..1 + usize::from(self.is_64)]));
        start.extend(self.pack(&[(TEXT_OFFSET, 0), (TEXT_ADDRESS, 0), (0, 0), (TEXT_SIZE, 0)]));
        file[..start.len()].copy_from_slice(&start);
        file.extend(headers);
        file
    }
}

/// A zip archive of one uncompressed file.
pub fn zip(name: &str, contents: &[u8]) -> Vec<u8> {
    let (name_len, len) =
        ((name.len() as u16).to_le_bytes(), (contents.len() as u32).to_le_bytes());
    let described = [&[0; 14][..], &len, &len, &name_len].concat();
    let member =
        [b"PK\x03\x04", &described[..], &[3, 0], name.as_bytes(), &[0; 3], contents].concat();
    let directory = [b"PK\x01\x02\0\0", &described[..], &[0; 16], name.as_bytes()].concat();
    let range =
        [directory.len(), member.len()].map(|number| (number as u32).to_le_bytes()).concat();
    [&member[..], &directory, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", &range, &[0; 2]].concat()
}
