//! The one mechanism that opens a module's ELF files: it searches, unpacks and verifies.

mod fit;

use super::{Locator, Miss, Request, Want, zip};
use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::decompress::{self, Codec};
use crate::elf::{DECOMPRESSED_LIMIT, Elf};
use crate::module::{ModuleId, Modules};
use crate::{BuildId, Error, Heap, Result, Source};

/// A checksum takes seconds at this size.
const CHECKSUM_LIMIT: u64 = 4 << 30;

/// Looks at a verified file, and returns `true` if it will do, which ends the search.
pub(super) type VisitElf<'a> = dyn FnMut(&Elf<'_>) -> Result<bool> + 'a;

/// Shows `visit` each file that is the wanted one of module `id`, until it returns `true`.
///
/// Compressed files are decompressed in memory, and libraries are found inside APKs. A file from
/// another build, or a binary in another layout, is never shown. A broken file does not end the
/// search, even if it is `visit` that finds the fault; running out of memory and
/// [`Error::Stopped`] do.
///
/// Returns `None` if a file was accepted, and otherwise the reason.
pub fn with_image(
    heap: &Heap,
    locator: &mut dyn Locator,
    modules: &Modules,
    id: ModuleId,
    want: Want,
    visit: &mut VisitElf<'_>,
) -> Result<Option<Miss>> {
    let request = Request::new(modules, id, Want::Binary);
    if want != Want::DebugFile {
        return search(heap, locator, &Request { want, ..request }, None, visit);
    }
    match find(heap, locator, &request, |binary| DebugLink::of(binary).map(Some))? {
        Ok(link) => link.search(heap, locator, &request, visit),
        Err(miss) if request.build_id.is_none() || miss == Miss::Replaced => Ok(Some(miss)),
        Err(_) => search(heap, locator, &Request { want, ..request }, None, visit),
    }
}

/// What a binary says about its debug file.
#[derive(Debug)]
pub(super) struct DebugLink {
    build_id: Option<BuildId>,
    name: Vec<u8>,
    checksum: Option<u32>,
}

impl DebugLink {
    pub fn of(binary: &Elf<'_>) -> Result<Self> {
        let name = Vec::new(binary.heap());
        let mut link = DebugLink { build_id: binary.build_id()?, name, checksum: None };
        if let Some(section) = binary.section(".gnu_debuglink")
            && let Ok(contents) = tolerate(binary.section_bytes(section))?
        {
            let mut bytes = Bytes::new(&contents, binary.header().endian);
            let name = bytes.c_string().unwrap_or_default();
            link.checksum = bytes.take(3 - name.len() % 4).and_then(|_| bytes.u32());
            link.name.extend_from_slice(name)?;
        }
        Ok(link)
    }

    /// Searches for the debug file of the binary that `binary` asked for.
    pub fn search(
        &self,
        heap: &Heap,
        locator: &mut dyn Locator,
        binary: &Request<'_>,
        visit: &mut VisitElf<'_>,
    ) -> Result<Option<Miss>> {
        if self.build_id.is_none() && self.checksum.is_none() {
            return Ok(Some(Miss::NotFound));
        }
        let request =
            Request { want: Want::DebugFile, build_id: self.build_id, link: &self.name, ..*binary };
        search(heap, locator, &request, self.checksum, visit)
    }
}

/// Separates a fault in a file, after which work goes on, from an error that must end it.
pub(super) fn tolerate<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error @ (Error::OutOfMemory | Error::Stopped)) => Err(error),
        result => Ok(result),
    }
}

/// What `read` makes of the first wanted file that it can use, or why there is none.
pub(super) fn find<T>(
    heap: &Heap,
    locator: &mut dyn Locator,
    request: &Request<'_>,
    mut read: impl FnMut(&Elf<'_>) -> Result<Option<T>>,
) -> Result<core::result::Result<T, Miss>> {
    let mut found = None;
    let miss = search(heap, locator, request, None, &mut |file| {
        found = read(file)?;
        Ok(found.is_some())
    })?;
    Ok(found.ok_or(miss.unwrap_or(Miss::NotFound)))
}

/// The checksum is that of a debug link, and counts where build IDs cannot be compared.
pub(super) fn search(
    heap: &Heap,
    locator: &mut dyn Locator,
    request: &Request<'_>,
    checksum: Option<u32>,
    visit: &mut VisitElf<'_>,
) -> Result<Option<Miss>> {
    let in_archive = zip::split_path(request.path).filter(|_| request.want == Want::Binary);
    let (path, member) = in_archive.unzip();
    let request = Request { path: path.unwrap_or(request.path), ..*request };
    let (mut accepted, mut refusal) = (false, None);
    let held_back = locator.search(&request, &mut |source| {
        let outcome = open(heap, source, member, &mut |elf| {
            let mismatch = mismatch(elf, &request, checksum)?;
            // The right build in another layout says more than a wrong build does.
            refusal = mismatch.filter(|&it| it == Miss::OtherLayout).or(refusal).or(mismatch);
            Ok(mismatch.is_none() && visit(elf)?)
        });
        match tolerate(outcome)? {
            Ok(outcome) => accepted = outcome,
            Err(fault) => refusal = refusal.or(Some(Miss::Unreadable(fault))),
        }
        Ok(accepted)
    })?;
    Ok((!accepted).then(|| refusal.or(held_back).unwrap_or(Miss::NotFound)))
}

fn has_other_code(elf: &Elf<'_>, request: &Request<'_>) -> Result<Option<Miss>> {
    Ok(match request.digest() {
        Some(digest) if digest != elf.digest()? => Some(Miss::OtherCode),
        _ => None,
    })
}

fn mismatch(elf: &Elf<'_>, request: &Request<'_>, checksum: Option<u32>) -> Result<Option<Miss>> {
    let (wanted, found) = (request.build_id, elf.build_id()?);
    let other_build = match (wanted, checksum) {
        (Some(_), _) if found == wanted => None,
        (_, Some(checksum)) if wanted.is_none() || found.is_none() => {
            (crc32(elf.heap(), elf.source())? != checksum).then_some(Miss::NotFound)
        }
        (wanted, _) => wanted.map(|wanted| Miss::OtherBuild { wanted, found }),
    };
    match other_build.or_else(|| misfit(elf, request)) {
        None => has_other_code(elf, request),
        miss => Ok(miss),
    }
}

/// What a build ID does not prove about a binary, and all that can be checked of one with none.
fn misfit(elf: &Elf<'_>, request: &Request<'_>) -> Option<Miss> {
    if request.want != Want::Binary {
        return None;
    }
    let kernel = request.origin.arch.filter(|_| request.build_id.is_none());
    if kernel.is_some_and(|kernel| !fit::runs_on(elf, kernel)) {
        return Some(Miss::OtherMachine);
    }
    if fit::explains(elf, request.mapping?) {
        None
    } else if elf.lacks_code() {
        Some(Miss::Unreadable(Error::NotThisFormat("a binary, but only its debug file")))
    } else {
        Some(Miss::OtherLayout)
    }
}

impl Elf<'_> {
    /// Whether this is a separate debug file, which has the sections of code but not their bytes.
    pub fn lacks_code(&self) -> bool {
        self.sections().iter().any(|it| it.is_code() && it.size != 0 && !it.has_contents())
    }
}

/// Opens `source` as an ELF file, after decompressing it if its first bytes call for that.
pub fn with_elf(heap: &Heap, source: &dyn Source, visit: &mut VisitElf<'_>) -> Result<bool> {
    open(heap, source, None, visit)
}

fn open(
    heap: &Heap,
    source: &dyn Source,
    member: Option<&[u8]>,
    visit: &mut VisitElf<'_>,
) -> Result<bool> {
    let mut start = [0; 8];
    let len = source.read_at(0, &mut start)?;
    if Codec::detect(&start[..len]).is_some() {
        let compressed = source.read_vec(heap, 0, source.size(), "the compressed file")?;
        let plain = decompress::decompress(heap, &compressed, DECOMPRESSED_LIMIT)?;
        drop(compressed);
        return visit(&Elf::parse(heap, &plain)?);
    }
    // A cache holds the library itself, and not the archive around it.
    match member.filter(|_| start.starts_with(b"PK")) {
        Some(name) => match zip::member(heap, source, name)? {
            Some(member) => visit(&Elf::parse(heap, &member)?.found_at(member.start)),
            None => Ok(false),
        },
        None => visit(&Elf::parse(heap, source)?.found_at(0)),
    }
}

fn crc32(heap: &Heap, source: &dyn Source) -> Result<u32> {
    if source.size() > CHECKSUM_LIMIT {
        return Err(Error::OverLimit("the size of a debug file that has no build ID"));
    }
    let mut buffer = Vec::filled(heap, 1 << 16, 0)?;
    let mut crc = 0;
    for offset in (0..source.size()).step_by(buffer.len()) {
        let len = source.read_at(offset, &mut buffer)?;
        crc = crate::decompress::extend_crc32(crc, &buffer[..len]);
    }
    Ok(crc)
}
