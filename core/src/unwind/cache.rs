//! What is known of each address, so that tables are interpreted and code is read only once.

mod forget;

use core::hash::{Hash, Hasher};
use core::ops::Range;

use super::End;
use super::binary::{Files, Image, UnwindInfo};
use super::rule::Rule;
use super::stride::Returns;
use crate::collections::{Box, HashMap, Interner, Vec};
use crate::module::{Frame, ModuleId, ModuleKind};
use crate::symbols::{Request, Want, Window};
use crate::{AddressRole, Arch, Heap, Result};

/// The number of a rule, or why there is none.
pub(super) type RuleOrEnd = core::result::Result<u32, End>;

/// A frame and an architecture in few bytes, so that more of the map stays in the CPU's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RuleKey([u32; 3]);

impl Hash for RuleKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|&word| hasher.write_u32(word));
    }
}

impl RuleKey {
    /// `None` for an offset that no file has.
    #[inline]
    fn new(frame: Frame, arch: Arch) -> Option<RuleKey> {
        // `Arch` is declared to fit in a byte.
        let packed =
            frame.offset.checked_mul(1 << 9)? | frame.role.call_adjustment() << 8 | arch as u64;
        Some(RuleKey([packed as u32, (packed >> 32) as u32, frame.module.index() as u32]))
    }

    /// The key of the same frame's rule from the stack pointer. No architecture's number has this bit.
    fn for_sp(self) -> RuleKey {
        let RuleKey([low, high, module]) = self;
        RuleKey([low | 0x80, high, module])
    }

    /// The key that the 256 bytes around the frame share. Nor has any architecture this bit.
    #[inline]
    fn for_block(self) -> RuleKey {
        let RuleKey([low, high, module]) = self;
        RuleKey([low | 0xff << 9 | 0x40, high, module])
    }
}

/// A map from a code address to its unwind rule, over each module's [`UnwindInfo`]. Equal rules are
/// stored once.
#[derive(Debug)]
pub(super) struct RuleCache {
    pub binaries: Binaries,
    /// Samples fall all over a function, but mostly into one row of its table. So a block has the rule
    /// of its longest row so far, with the low bytes of the first and the last offset in it.
    found: HashMap<RuleKey, (RuleOrEnd, [u8; 2])>,
    calls: HashMap<(ModuleId, u64), bool>,
    pub rules: Interner<Rule>,
    pub returns: Returns,
    pub expressions: Vec<u8>,
}

impl RuleCache {
    pub fn new(heap: &Heap) -> Self {
        RuleCache {
            binaries: Binaries { loaded: HashMap::new(heap), libraries: Vec::new(heap) },
            found: HashMap::new(heap),
            calls: HashMap::new(heap),
            rules: Interner::new(heap),
            returns: Returns::new(heap),
            expressions: Vec::new(heap),
        }
    }

    #[inline(always)]
    pub fn rule(&mut self, files: &mut Files<'_>, frame: Frame) -> Result<RuleOrEnd> {
        let Some(key) = RuleKey::new(frame, files.arch.id) else {
            return self.find_rule(files, frame);
        };
        if frame.role == AddressRole::ProgramCounter
            && let Some(&(found, [first, last])) = self.found.get(&key.for_block())
            && (first..=last).contains(&(frame.offset as u8))
        {
            return Ok(found);
        }
        match self.found.get(&key) {
            Some(&(found, _)) => Ok(found),
            None => self.find_rule(files, frame),
        }
    }

    /// A rule that needs no frame pointer.
    #[cold]
    pub fn rule_from_sp(&mut self, files: &mut Files<'_>, frame: Frame) -> Result<RuleOrEnd> {
        let key = RuleKey::new(frame, files.arch.id).map(RuleKey::for_sp);
        if let Some(&(found, _)) = key.and_then(|key| self.found.get(&key)) {
            return Ok(found);
        }
        let Some(binary) = self.binaries.at(files, frame.module, frame.offset)? else {
            return Ok(Err(End::NoBinary));
        };
        let rule = binary.rule_from_sp(files, frame.offset, frame.role)?;
        self.keep(files.heap, key, (rule, [0; 2]))
    }

    #[inline(never)]
    fn find_rule(&mut self, files: &mut Files<'_>, frame: Frame) -> Result<RuleOrEnd> {
        let Some(binary) = self.binaries.at(files, frame.module, frame.offset)? else {
            return Ok(Err(End::NoBinary));
        };
        let mut reach = [0; 2];
        let rule =
            binary.rule(files, frame.offset, frame.role, (&mut self.expressions, &mut reach))?;
        let (low, [before, after]) = (frame.offset as u8, reach.map(|it| it.min(255) as u8));
        let row = [low.saturating_sub(before), low.saturating_add(after)];
        let key = RuleKey::new(frame, files.arch.id).map(|key| {
            let longest = self.found.get(&key.for_block()).map_or(0, |(_, row)| row[1] - row[0]);
            if row[1] - row[0] > longest { key.for_block() } else { key }
        });
        self.keep(files.heap, key, (rule, row))
    }

    fn keep(
        &mut self,
        heap: &Heap,
        key: Option<RuleKey>,
        (rule, row): (Option<Rule>, [u8; 2]),
    ) -> Result<RuleOrEnd> {
        let found = rule.map(|rule| self.rules.intern(rule)).transpose()?.ok_or(End::NoRule);
        if let Some(key) = key {
            remember(heap, &mut self.found, key, (found, row));
        }
        Ok(found)
    }

    /// Whether a call ends at an offset, with its Thumb bit. `None` if the code is not at hand.
    pub fn follows_call(
        &mut self,
        files: &mut Files<'_>,
        module: ModuleId,
        offset: u64,
    ) -> Result<Option<bool>> {
        if let Some(&follows) = self.calls.get(&(module, offset)) {
            return Ok(Some(follows));
        }
        let Some(binary) = self.binaries.at(files, module, offset)? else {
            return Ok(None);
        };
        let follows = binary.follows_call(files, offset)?;
        remember(files.heap, &mut self.calls, (module, offset), follows);
        Ok(Some(follows))
    }
}

/// A map that is full, or cannot grow, is emptied. That costs only time.
fn remember<K: Hash + Eq, V>(heap: &Heap, map: &mut HashMap<K, V>, key: K, value: V) {
    const ENTRY_SIZE: usize = 64;
    if map.len() * ENTRY_SIZE >= heap.cache_size() || map.insert(key, value).is_err() {
        map.clear();
    }
}

/// The binaries that were looked for.
#[derive(Debug)]
pub(super) struct Binaries {
    /// By their module, and where they start in its file.
    loaded: HashMap<(ModuleId, u64), Option<Box<UnwindInfo>>>,
    /// Those in every APK that was met. Each APK also has an entry of its own, with no member.
    libraries: Vec<Image>,
}

impl Binaries {
    /// The one that holds an offset of a module.
    pub fn at(
        &mut self,
        files: &mut Files<'_>,
        module: ModuleId,
        offset: u64,
    ) -> Result<Option<&mut UnwindInfo>> {
        if !matches!(files.modules[module].kind, ModuleKind::File(_) | ModuleKind::Vdso { .. }) {
            return Ok(None);
        }
        let image = Image { module, member: self.member(files, module, offset)? };
        let key = (module, image.start());
        if self.loaded.get(&key).is_none() {
            self.loaded.reserve(1)?;
            let binary = UnwindInfo::load(files, &image)?.map(|it| Box::new(files.heap, it));
            self.loaded.insert(key, binary.transpose()?)?;
        }
        let binary = self.loaded.get_mut(&key).and_then(Option::as_deref_mut);
        Ok(binary.filter(|binary| binary.arch.id == files.arch.id))
    }

    /// If the module is an APK, the library in it that holds `offset`.
    fn member(
        &mut self,
        files: &mut Files<'_>,
        module: ModuleId,
        offset: u64,
    ) -> Result<Option<Range<u64>>> {
        if !files.modules.path(module).ends_with(b".apk") {
            return Ok(None);
        }
        if !self.libraries.iter().any(|it| it.module == module && it.member.is_none()) {
            let request = Request::new(files.modules, module, Want::Binary);
            let members = Window::of_libraries(files.heap, files.locator, &request)?;
            for member in members.map(Some).chain([None]) {
                self.libraries.push(Image { module, member })?;
            }
        }
        let own = self.libraries.iter().filter(|it| it.module == module);
        Ok(own.filter_map(|it| it.member.clone()).find(|member| member.contains(&offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AddressRole::{ProgramCounter, ReturnAddress};
    use crate::arch::ARCHITECTURES;

    #[test]
    fn architectures_share_no_key() {
        let mut modules = crate::module::Modules::new(&Heap::with_limit(1 << 20).unwrap());
        let module = modules.add(ModuleKind::Vdso { low: false }, b"", b"", None).unwrap();
        assert!(ARCHITECTURES.iter().all(|info| (info.id as u8) < 0x40));
        let mut keys = std::collections::HashSet::new();
        for info in ARCHITECTURES {
            for (offset, role) in
                (0..600).flat_map(|it| [(it, ProgramCounter), (it, ReturnAddress)])
            {
                let frame = Frame { module, offset, role };
                assert!(
                    keys.insert(RuleKey::new(frame, info.id).unwrap()),
                    "{:?} {frame:?}",
                    info.id
                );
            }
        }
    }
}
