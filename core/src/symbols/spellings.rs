//! The names that are shown for stored ones.
//!
//! C++ is shown without parameters, but overloads must not share a name. So the first function
//! that is asked for owns a short name, and any other goes by its signature:
//!
//! | Stored        | `short`   | `signature`       | `stable`          | `distinct`        |
//! |---------------|-----------|-------------------|-------------------|-------------------|
//! | `_Z7converti` | `convert` | `convert(int)`    | `convert`         | `convert(int)`    |
//! | `_Z7convertd` | `convert` | `convert(double)` | `convert(double)` | `convert(double)` |
//!
//! A stream of samples cannot take back what it has written, and uses stable names. A view of a
//! whole profile first asks for all its names, and then uses the distinct ones.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::demangle::{Form, demangle_as, has_parameters};
use crate::collections::{StringId, Strings, Vec};
use crate::{Heap, Result};

/// What is known of one string. Each field is the empty string until it is needed.
#[derive(Clone, Copy, Debug, Default)]
struct Spelling {
    /// Of a stored name: what it demangles to, by [`Form`].
    forms: [StringId; 2],
    /// Of a name that was shown: the stored name that it stands for.
    owner: StringId,
    /// Of a short name: whether a function with another signature has it too.
    is_overloaded: bool,
    /// Whether it was made by [`Spellings::declared_at`].
    is_declared: bool,
}

/// Copies a string to where a caller keeps its own, and returns a number for it that is not 0, such
/// as its address. The empty string is never copied, and has the number 0.
pub type Store<'a> = dyn FnMut(&[u8]) -> Result<usize> + 'a;

/// What a [`Store`] made of some strings, by their numbers. It is 0 where none was asked for.
#[derive(Debug)]
pub(super) struct Copies(pub Vec<usize>);

impl Copies {
    /// What `make` gave for a string when it was first asked.
    #[inline(always)]
    pub fn get_or(&mut self, id: StringId, make: impl FnOnce() -> Result<usize>) -> Result<usize> {
        match self.get(id) {
            copy if (copy != 0) | (id == StringId::EMPTY) => Ok(copy),
            _ => self.add(id, make),
        }
    }

    #[inline(always)]
    pub fn get(&self, id: StringId) -> usize {
        self.0.get(id.index()).copied().unwrap_or(0)
    }

    #[cold]
    fn add(&mut self, id: StringId, make: impl FnOnce() -> Result<usize>) -> Result<usize> {
        self.0.resize(self.0.len().max(id.index() + 1), 0)?;
        make().inspect(|&copy| self.0[id.index()] = copy)
    }
}

/// A number that was never given before.
pub(super) fn next_serial() -> usize {
    static SERIAL: AtomicUsize = AtomicUsize::new(1);
    SERIAL.fetch_add(1, Ordering::Relaxed)
}

/// Stored names and what they are shown as. Each is demangled once.
#[derive(Debug)]
pub(super) struct Spellings {
    pub strings: Strings,
    /// Changes when a stable name does or the copies are forgotten, and no other `Spellings` has it.
    /// It tells those who remember copies whether they still hold.
    pub serial: usize,
    by_string: Vec<Spelling>,
    copies: Copies,
    pub demangles: bool,
    /// Whether any name is overloaded.
    pub has_overloads: bool,
}

impl Spellings {
    pub fn new(heap: &Heap) -> Self {
        let (strings, by_string) = (Strings::new(heap), Vec::new(heap));
        let (copies, serial) = (Copies(Vec::new(heap)), next_serial());
        Spellings { strings, serial, by_string, copies, demangles: true, has_overloads: false }
    }

    /// Has every string stored anew when it is next needed.
    pub fn forget_copies(&mut self) {
        self.copies.0.clear();
        self.serial = next_serial();
    }

    /// The caller's copy of the [stable](Self::stable) name of a stored one, which `store` makes once.
    pub fn copy_stable(&mut self, stored: StringId, store: &mut Store<'_>) -> Result<usize> {
        let stable = self.stable(stored)?;
        self.copies.get_or(stable, || store(&self.strings[stable]))
    }

    fn get(&self, id: StringId) -> Spelling {
        self.by_string.get(id.index()).copied().unwrap_or_default()
    }

    fn get_mut(&mut self, id: StringId) -> Result<&mut Spelling> {
        self.by_string.resize(self.by_string.len().max(id.index() + 1), Spelling::default())?;
        Ok(&mut self.by_string[id.index()])
    }

    /// One form of a stored name.
    pub fn spell(&mut self, stored: StringId, form: Form) -> Result<StringId> {
        if !self.demangles {
            let known = self.get(stored);
            return Ok(if known.is_declared { known.forms[Form::Short as usize] } else { stored });
        }
        if self.get(stored).forms[form as usize] == StringId::EMPTY {
            let mut text = Vec::new(self.by_string.heap());
            match demangle_as(&self.strings[stored], form, &mut text)? {
                true => self.set_spelling(stored, form, &text)?,
                false => self.get_mut(stored)?.forms[form as usize] = stored,
            }
        }
        Ok(self.get(stored).forms[form as usize])
    }

    /// Whether the short form of a stored name is known.
    pub fn is_spelled(&self, stored: StringId) -> bool {
        self.get(stored).forms[Form::Short as usize] != StringId::EMPTY
    }

    /// Takes what a stored name demangles to.
    pub fn set_spelling(&mut self, stored: StringId, form: Form, text: &[u8]) -> Result<()> {
        let spelled = self.strings.intern(text)?;
        self.get_mut(stored).map(|it| it.forms[form as usize] = spelled)
    }

    /// What stands for the stored name of a C++ function that has only a short one. Its signature
    /// is the place of its declaration, as in `convert [line 12:5]`.
    #[cfg(feature = "dwarf")]
    pub fn declared_at(&mut self, short: StringId, [line, column]: [u32; 2]) -> Result<StringId> {
        if !cfg!(feature = "cpp-demangle") {
            return Ok(short);
        }
        let mut text = Vec::from_slice(self.by_string.heap(), &self.strings[short])?;
        core::fmt::write(&mut text, format_args!(" [line {line}:{column}]"))
            .map_err(|_| crate::Error::OutOfMemory)?;
        let stored = self.strings.intern(&text)?;
        let spelling = self.get_mut(stored)?;
        (spelling.forms, spelling.is_declared) = ([short, stored], true);
        Ok(stored)
    }

    /// A name that no function with another signature has been given.
    pub fn stable(&mut self, stored: StringId) -> Result<StringId> {
        let short = self.spell(stored, Form::Short)?;
        if !cfg!(feature = "cpp-demangle") || !self.demangles {
            return Ok(short);
        }
        let owner = self.get(short).owner;
        if owner == StringId::EMPTY {
            return self.get_mut(short).map(|it| it.owner = stored).map(|()| short);
        }
        let has_signature = |it| self.get(it).is_declared || has_parameters(&self.strings[it]);
        // A constructor's variants, and a function's cold part, have the same signature.
        if owner == stored || ![owner, stored].into_iter().any(has_signature) {
            return Ok(short);
        }
        let signature = self.spell(stored, Form::Signature)?;
        let of_owner = self.spell(owner, Form::Signature)?;
        if signature == of_owner {
            return Ok(short);
        }
        self.get_mut(of_owner)?.owner = owner;
        // A C function has no other name than the short one, so this takes that from its owner.
        self.get_mut(signature)?.owner = stored;
        if signature == short {
            self.serial = next_serial();
        }
        self.get_mut(short)?.is_overloaded = true;
        self.has_overloads = true;
        Ok(signature)
    }

    /// The same for a name that was shown, with parameters if an overload has been met by now.
    pub fn distinct(&mut self, shown: StringId) -> Result<StringId> {
        if self.get(shown).is_overloaded { self.respell(shown, Form::Signature) } else { Ok(shown) }
    }

    /// Another form of a name that was shown.
    pub fn respell(&mut self, shown: StringId, form: Form) -> Result<StringId> {
        match self.get(shown).owner {
            StringId::EMPTY => Ok(shown),
            owner => self.spell(owner, form),
        }
    }
}
