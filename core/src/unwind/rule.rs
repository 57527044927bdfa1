//! The one form to which every source of unwinding information is reduced.

use super::expression::ExpressionId;
use super::registers::REGISTER_COUNT;
use super::stack::StackMemory;
use super::{End, Registers, expression};
use crate::arch::ArchInfo;

/// How to find the canonical frame address, which is usually the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    Register(u8, i32),
    Expression(ExpressionId),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum SavedAt {
    Lost,
    AtCfa(i32),
    CfaPlus(i32),
    Register(u8),
    AtExpression(ExpressionId),
    Expression(ExpressionId),
}

/// How to get from a frame's registers to its caller's. It is a row of DWARF's call frame table,
/// and every other source is put in that form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Rule {
    pub cfa: Cfa,
    /// One bit for each register that differs in the caller. The others' places are `Lost`.
    changed: u64,
    places: [SavedAt; REGISTER_COUNT],
    /// The register that ends up with the address to return to.
    pub link: u8,
    /// Whether the caller was interrupted, and made no call.
    pub is_signal: bool,
    /// Whether the rule can be wrong, so that its result needs checking.
    pub is_guess: bool,
    /// Whether it is from `.debug_frame`, where Go describes a switch of stacks as an ordinary frame.
    pub is_debug_frame: bool,
    /// Whether a sample here may be in a system call, and so have stale registers.
    pub has_stale_registers: bool,
}

impl Rule {
    #[inline]
    pub fn new(cfa: Cfa, link: u8) -> Rule {
        Rule {
            cfa,
            changed: 0,
            places: [SavedAt::Lost; REGISTER_COUNT],
            link,
            is_signal: false,
            is_guess: false,
            is_debug_frame: false,
            has_stale_registers: false,
        }
    }

    /// The rule of the first function of a thread.
    pub fn outermost(arch: &ArchInfo) -> Rule {
        let mut rule = Rule::new(Cfa::Register(arch.sp, 0), arch.link);
        rule.set(arch.link, SavedAt::Lost);
        rule
    }

    pub fn is_outermost(&self) -> bool {
        self.place(self.link) == Some(SavedAt::Lost)
    }

    pub fn into_debug_frame(self) -> Rule {
        Rule { is_debug_frame: true, ..self }
    }

    #[inline]
    pub fn into_guess(self) -> Rule {
        Rule { is_guess: true, ..self }
    }

    pub fn place(&self, register: u8) -> Option<SavedAt> {
        self.places
            .get(usize::from(register))
            .copied()
            .filter(|_| self.changed >> register & 1 != 0)
    }

    /// The registers that have a [place](Self::place).
    #[inline]
    pub fn changed_registers(&self) -> impl Iterator<Item = u8> + use<> {
        let mut left = self.changed;
        core::iter::from_fn(move || {
            let register = left.trailing_zeros() as u8;
            left &= left.checked_sub(1)?;
            Some(register)
        })
    }

    /// Registers that unwinding has no use for are ignored.
    pub fn set(&mut self, register: u8, place: SavedAt) {
        self.restore(register, Some(place));
    }

    /// The same, where `None` means that the caller has the same value.
    pub fn restore(&mut self, register: u8, place: Option<SavedAt>) {
        if let Some(slot) = self.places.get_mut(usize::from(register)) {
            *slot = place.unwrap_or(SavedAt::Lost);
            self.changed = self.changed & !(1 << register) | u64::from(place.is_some()) << register;
        }
    }

    /// Its expressions, so that they can be moved.
    pub fn expressions(&mut self) -> impl Iterator<Item = &mut ExpressionId> {
        let in_places = self.places.iter_mut().filter_map(|place| match place {
            SavedAt::AtExpression(id) | SavedAt::Expression(id) => Some(id),
            _ => None,
        });
        in_places.chain(if let Cfa::Expression(id) = &mut self.cfa { Some(id) } else { None })
    }

    /// Moves every place that counts from the canonical frame address.
    pub fn shift_places(&mut self, by: i32) {
        for place in &mut self.places {
            if let SavedAt::AtCfa(offset) | SavedAt::CfaPlus(offset) = place {
                *offset = offset.wrapping_add(by);
            }
        }
    }

    /// Makes `caller` the registers of the caller of `frame`.
    #[inline]
    pub fn apply(
        &self,
        frame: &Registers,
        stack: &StackMemory<'_>,
        expressions: &[u8],
        caller: &mut Registers,
    ) -> Result<(), End> {
        let arch = frame.arch;
        let plus = |base: u64, offset: i32| arch.wrap(base.wrapping_add_signed(offset.into()));
        let evaluate =
            |id: ExpressionId, cfa| expression::evaluate(id.code(expressions), cfa, frame, stack);
        let cfa = match self.cfa {
            Cfa::Register(base, _) if base == arch.sp && !frame.sp_is_exact => {
                self.cfa_from_frame_record(frame)
            }
            Cfa::Register(base, offset) => {
                frame.get(base).map(|base| plus(base, offset)).ok_or(End::BadStack)
            }
            Cfa::Expression(id) => evaluate(id, None),
        };
        let cfa = cfa.map_err(|end| if self.is_outermost() { End::Whole } else { end })?;
        caller.copy_from(frame);
        caller.sp_is_exact = true;
        caller.set(arch.pc, None);
        caller.set(arch.sp, Some(cfa));
        for register in self.changed_registers() {
            let place = self.places[usize::from(register)];
            if let SavedAt::AtCfa(offset) = place
                && let Ok(saved) = stack.word(plus(cfa, offset))
            {
                caller.set(register, Some(saved));
                continue;
            }
            let is_link = register == self.link;
            let read = |address| match stack.word(address) {
                // Compilers seldom note that an epilogue has popped a register.
                Err(End::BadStack) if !is_link => frame.get(register).ok_or(End::BadStack),
                word => word,
            };
            let value = match place {
                SavedAt::Lost => Err(End::Whole),
                SavedAt::AtCfa(offset) => read(plus(cfa, offset)),
                SavedAt::CfaPlus(offset) => Ok(plus(cfa, offset)),
                SavedAt::Register(other) => frame.get(other).ok_or(End::BadStack),
                SavedAt::AtExpression(id) => evaluate(id, Some(cfa)).and_then(|address| {
                    // In a realigned frame GCC says that the frame pointer is saved where it points,
                    // and goes on saying so after it has been popped, and points elsewhere.
                    let is_popped = register == arch.fp
                        && matches!(self.cfa, Cfa::Register(..))
                        && !self.is_signal
                        && !(frame.sp()..cfa).contains(&address);
                    if is_popped { frame.get(register).ok_or(End::BadStack) } else { read(address) }
                }),
                SavedAt::Expression(id) => evaluate(id, Some(cfa)),
            };
            match value {
                Err(end) if is_link => return Err(end),
                Err(_) if register == arch.sp => {}
                value => caller.set(register, value.ok()),
            }
        }
        let pc = caller.get(self.link).ok_or(End::NoRule)?;
        if !self.is_signal {
            // The call overwrote it.
            caller.set(arch.link, None);
        }
        caller.set(arch.pc, Some(pc));
        Ok(())
    }

    /// A function that saves a frame record points the frame pointer at it.
    fn cfa_from_frame_record(&self, frame: &Registers) -> Result<u64, End> {
        match (self.place(frame.arch.fp), self.place(self.link), frame.get(frame.arch.fp)) {
            (Some(SavedAt::AtCfa(record)), Some(SavedAt::AtCfa(link)), Some(fp))
                if link.wrapping_sub(record) == frame.arch.word_size.into() =>
            {
                Ok(fp.wrapping_sub(i64::from(record) as u64))
            }
            _ => Err(End::NoRule),
        }
    }
}
