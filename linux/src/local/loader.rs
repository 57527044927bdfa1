//! Finds the image that holds an address, without the dynamic loader's lock.
//!
//! Those that the program started with are never unloaded, and are listed once. For any other the
//! loader is asked each time: by `_dl_find_object` since glibc 2.35, and elsewhere through the list
//! that it keeps for debuggers.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::Path;

use perfcore_core::collections::Vec;
use perfcore_core::symbols::with_elf;
use perfcore_core::unwind::local::FrameTable;
use perfcore_core::{Error, Heap, Result};

use super::image::{Headers, LoadedImage, Program};
use super::probe::{self, PAGE};
use crate::file::FileSource;

/// musl's `dlclose` does nothing.
const NEVER_UNLOADS: bool = cfg!(target_env = "musl");
/// A list that is being changed may lead in a circle.
const LIST_LIMIT: usize = 4096;

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

/// glibc's `dl_find_object`, whose later fields differ by processor.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    rest: [usize; 15],
}

/// The start of `r_debug`.
#[repr(C)]
struct DebugList {
    version: c_int,
    first: usize,
    breakpoint: usize,
    state: c_int,
}

/// The start of `link_map`.
#[repr(C)]
struct Link {
    bias: usize,
    name: usize,
    dynamic: usize,
    next: usize,
}

pub(super) struct Loader {
    /// The code of the images that stay, in order of address.
    staying: Vec<(Range<usize>, Headers)>,
    main: Headers,
    program: Program,
    find_object: Option<FindObject>,
    /// The address of the [`DebugList`]. A static program has none.
    list: Option<usize>,
}

impl Loader {
    pub fn new(heap: &Heap) -> Result<Loader> {
        const DT_DEBUG: usize = 21;
        // SAFETY: it only reads what the kernel left for the program.
        let auxiliary = |kind| unsafe { libc::getauxval(kind) } as usize;
        let holds = |headers: &Headers, address: usize| {
            headers.ranges(libc::PT_LOAD, 0).any(|range| range.contains(&address))
        };
        let entry = auxiliary(libc::AT_ENTRY);
        // Addresses in the program, its loader and libc.
        let anchors = [entry, auxiliary(libc::AT_BASE), libc::getauxval as *const () as usize];
        let mut images = Vec::new(heap);
        let mut first_ones = 0;
        // Another thread may unload an image as soon as the loader's lock is free.
        each_image(&mut |headers| {
            let is_anchor = anchors.iter().any(|&address| holds(&headers, address));
            images.push((headers, holds(&headers, super::backtrace as *const () as usize)))?;
            // The list is in order of loading, so all before these came with the program.
            first_ones = if is_anchor { images.len() } else { first_ones };
            Ok(())
        })?;
        let stay = images.iter().enumerate().filter(|&(index, it)| index < first_ones || it.1);
        let stay = stay.map(|(_, it)| it.0);
        let main = stay.clone().find(|it| holds(it, entry));
        let main = main.ok_or(Error::Unsupported("a program that its loader does not list"))?;
        // A static program's list may lack the vDSO.
        let vdso = Some(auxiliary(libc::AT_SYSINFO_EHDR)).filter(|&start| start != 0);
        // SAFETY: the kernel mapped it.
        let vdso = vdso.and_then(|start| unsafe { Headers::at(start) });
        let mut staying = Vec::new(heap);
        for headers in stay.chain(vdso) {
            staying.extend(headers.code_ranges().map(|code| (code, headers)))?;
        }
        staying.sort_unstable_by_key(|(code, _)| code.start);
        Ok(Loader {
            staying,
            main,
            program: Program { entry, unlisted_frames: unlisted_frames(heap, main)? },
            find_object: find_object(),
            list: main.dynamic(DT_DEBUG).filter(|&list| list != 0),
        })
    }

    #[inline]
    pub fn image(&self, address: usize) -> Option<LoadedImage<'_>> {
        let before = self.staying.partition_point(|(code, _)| code.start <= address);
        if let Some((code, headers)) = self.staying[..before].last().filter(|it| address < it.0.end)
        {
            let is_main = std::ptr::eq(headers.segments, self.main.segments);
            let program = is_main.then_some(&self.program);
            return Some(LoadedImage {
                headers: *headers,
                code: code.clone(),
                stays: true,
                program,
            });
        }
        let headers = match self.find_object {
            Some(find_object) => self.ask(find_object, address)?,
            None => self.search_list(address)?,
        };
        Some(LoadedImage {
            headers,
            code: headers.code(address)?,
            stays: NEVER_UNLOADS,
            program: None,
        })
    }

    /// Whether the loader is not in the middle of a change. glibc unmaps a library before it forgets it.
    #[inline]
    fn is_settled(&self) -> bool {
        // SAFETY: the list's head is a static variable of the loader.
        self.list.is_none_or(|list| unsafe { probe::read::<DebugList>(list) }.state == 0)
    }

    #[inline]
    fn ask(&self, find_object: FindObject, address: usize) -> Option<Headers> {
        let mut found = std::mem::MaybeUninit::uninit();
        // SAFETY: glibc made it for signal handlers. It fills `found` if it returns 0.
        let start = unsafe {
            (find_object(address, found.as_mut_ptr()) == 0).then(|| (*found.as_ptr()).start)?
        };
        // SAFETY: the loader has the image mapped, from its header on.
        (self.is_settled() || probe::can_read_page(start)).then(|| unsafe { Headers::at(start) })?
    }

    /// Libraries are linked at address 0, so the one with the highest bias below `address` holds it.
    #[inline(never)]
    fn search_list(&self, address: usize) -> Option<Headers> {
        // SAFETY: as in `is_settled`.
        let mut next = unsafe { probe::read::<DebugList>(self.list?) }.first;
        let (mut best, mut probed) = (None::<Link>, 0);
        for _ in 0..LIST_LIMIT {
            // Another thread may have freed the link, so nothing in it is trusted.
            let pages = (next / PAGE).wrapping_add(next.wrapping_add(size_of::<Link>() - 1) / PAGE);
            let is_readable =
                || NEVER_UNLOADS || pages == probed || probe::can_read(next, size_of::<Link>());
            if next == 0 || next % align_of::<Link>() != 0 || !is_readable() {
                break;
            }
            // SAFETY: it has just been probed, or is never freed.
            let link = unsafe { probe::read::<Link>(next) };
            (next, probed) = (link.next, pages);
            if link.bias <= address && best.as_ref().is_none_or(|best| best.bias < link.bias) {
                best = Some(link);
            }
        }
        let link = best.filter(|it| it.bias % PAGE == 0 && probe::can_read_page(it.bias))?;
        // SAFETY: the page was probed, and the headers are used only if they are the link's.
        let headers = unsafe { Headers::at(link.bias) }?;
        let dynamic = headers.ranges(libc::PT_DYNAMIC, 0).next()?;
        (dynamic.start == link.dynamic).then_some(headers)
    }
}

/// Calls `visit` with the loader's lock held.
fn each_image(visit: &mut dyn FnMut(Headers) -> Result<()>) -> Result<()> {
    type State<'a> = (&'a mut dyn FnMut(Headers) -> Result<()>, Result<()>);
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes on our state, and describes an image that it has mapped.
        let ((visit, outcome), info) = unsafe { (&mut *state.cast::<State<'_>>(), &*info) };
        if !info.dlpi_phdr.is_null() {
            // SAFETY: as above.
            let segments =
                unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            *outcome = visit(Headers { segments, bias: info.dlpi_addr as usize });
        }
        outcome.is_err().into()
    }
    let mut state: State<'_> = (visit, Ok(()));
    // SAFETY: `state` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut state).cast()) };
    state.1
}

fn find_object() -> Option<FindObject> {
    if !cfg!(target_env = "gnu") {
        return None;
    }
    // SAFETY: glibc's function has this type, and null is `None`.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        if found.is_null() {
            // The failure is not the program's to hear of.
            libc::dlerror();
        }
        std::mem::transmute::<*mut c_void, Option<FindObject>>(found)
    }
}

/// `musl-gcc`, and some compilers with `-static`, link with no header for `.eh_frame`. Only the
/// program's file then says where it is.
fn unlisted_frames(heap: &Heap, main: Headers) -> Result<Option<FrameTable>> {
    let mut table = None;
    if main.ranges(libc::PT_GNU_EH_FRAME, 0).next().is_none()
        && let Ok(file) = FileSource::open(Path::new("/proc/self/exe"))
    {
        let read = with_elf(heap, &file, &mut |elf| {
            // It is the loader's file if that was run with the program as its argument.
            let addresses = main.segments.iter().map(|it| it.p_vaddr as usize);
            if elf.segments().iter().map(|it| it.address.0 as usize).eq(addresses) {
                table = FrameTable::eh_frame(elf, false)?;
            }
            Ok(true)
        });
        // Without it, the code is scanned.
        if read == Err(Error::OutOfMemory) {
            return Err(Error::OutOfMemory);
        }
    }
    Ok(table)
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use perfcore_core::unwind::local::Image;

    use super::*;

    #[test]
    fn the_list_for_debuggers_tells_what_glibc_does() {
        let [glibc, mut listed] = [(); 2].map(|()| Loader::new(&Heap::global()).unwrap());
        listed.find_object = None;
        let found = |address| {
            [&glibc, &listed].map(|it| it.image(address).map(|it| (it.code.clone(), it.identity())))
        };
        // SAFETY: the library is part of glibc, and nothing of it is called.
        let library = unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW) };
        // SAFETY: as above.
        let function = unsafe { libc::dlsym(library, c"inet_net_pton".as_ptr()) } as usize;
        let [by_glibc, by_list] = found(function);
        assert!(matches!(&by_list, Some((code, Some(1..))) if code.contains(&function)));
        assert_eq!(by_glibc, by_list);
        assert_eq!(found(&raw const function as usize), [None, None]);
        // SAFETY: as above.
        unsafe { libc::dlclose(library) };
        assert_eq!(found(function), [None, None]);
        assert_eq!(found(libc::getpid as *const () as usize)[1].as_ref().unwrap().1, Some(0));
    }
}
