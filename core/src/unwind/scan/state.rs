//! The registers and the stack, in terms of what they held where the scan began.

use crate::arch::effect::{Effect, directed};
use crate::arch::{ArchInfo, CallStyle};
use crate::unwind::ehabi::ExceptionIndex;
use crate::unwind::rule::{Cfa, Rule, SavedAt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tracked {
    Unknown,
    /// A register's first value plus a number.
    Sum(u8, i32),
    /// The word that was first at such an address.
    Loaded(u8, i32),
}

impl Tracked {
    fn plus(self, by: i32) -> Tracked {
        match self {
            Tracked::Sum(base, offset) => Tracked::Sum(base, offset.wrapping_add(by)),
            _ if by == 0 => self,
            _ => Tracked::Unknown,
        }
    }
}

/// The registers and stack slots on one path of a scan, from which its [`Rule`] is read off.
#[derive(Clone, Debug)]
pub struct ScanState {
    arch: &'static ArchInfo,
    /// The registers through which a frame can be found.
    values: heapless::Vec<(u8, Tracked), 5>,
    /// Addresses, and what those registers stored there.
    stores: heapless::Vec<(Tracked, Tracked), 12>,
    /// Where control went, once it has left the function.
    destination: Option<Tracked>,
    /// On x86, the highest stack pointer at any call so far, from where the scan began.
    highest_call: i32,
    /// Whether the stack pointer was lowered after the last call.
    has_grown: bool,
    /// The last register that the second frame pointer was copied to, and its value.
    parked: Option<(u8, Tracked)>,
    /// The last register that may have been given the size of the frame, and that size.
    size: Option<(u8, i32)>,
}

impl ScanState {
    pub fn new(arch: &'static ArchInfo) -> ScanState {
        let more = [arch.second_fp, arch.sp_scratch].into_iter().flatten();
        let tracked = [arch.sp, arch.link, arch.fp].into_iter().chain(more);
        ScanState {
            arch,
            values: tracked.map(|register| (register, Tracked::Sum(register, 0))).collect(),
            stores: heapless::Vec::new(),
            destination: None,
            highest_call: -1,
            has_grown: false,
            parked: None,
            size: None,
        }
    }

    fn get(&self, register: u8) -> Option<Tracked> {
        self.values.iter().find(|(number, _)| *number == register).map(|&(_, value)| value)
    }

    fn sum(&self, register: u8, by: i32) -> Tracked {
        self.get(register).map_or(Tracked::Unknown, |value| value.plus(by))
    }

    fn set(&mut self, register: u8, value: Tracked) {
        self.size = self.size.filter(|&(holder, _)| holder != register);
        if register == self.arch.pc {
            self.destination = self.destination.or(Some(value));
        } else if let Some(slot) = self.values.iter_mut().find(|(number, _)| *number == register) {
            slot.1 = value;
        }
    }

    fn load(&self, address: Tracked) -> Tracked {
        match (self.stores.iter().find(|(at, _)| *at == address), address) {
            (Some(&(_, value)), Tracked::Sum(..)) => value,
            (None, Tracked::Sum(base, offset)) => Tracked::Loaded(base, offset),
            _ => Tracked::Unknown,
        }
    }

    /// False for an effect that changes the flow of control.
    #[inline(never)]
    pub fn apply(&mut self, effect: &Effect) -> bool {
        match *effect {
            Effect::Nothing => {}
            Effect::Add { to, from, by } => self.add(to, from, by),
            Effect::HoldSize(register, size) => {
                self.overwrite(register);
                self.size = Some((register, size));
            }
            Effect::AddSize { from, is_up } => self.add_size(from, is_up),
            Effect::Overwrite(register) => self.overwrite(register),
            Effect::Transfer { is_load, ref registers, at, step } => {
                self.transfer(is_load, registers, at, step);
            }
            Effect::Leave => {
                self.add(self.arch.sp, self.arch.fp, 0);
                self.pop(self.arch.fp);
            }
            _ => return false,
        }
        true
    }

    fn add(&mut self, to: u8, from: u8, by: i32) {
        self.has_grown |= to == self.arch.sp && to == from && by < 0;
        let size = self.size.filter(|&(holder, _)| holder == from);
        let mut value = self.sum(from, by);
        // Thumb's frame pointer also takes the number of a system call, and waits in another register
        // meanwhile. That may have begun before the scan did.
        match (self.get(to), self.get(from)) {
            (None, _) if by == 0 && Some(from) == self.arch.second_fp => {
                self.parked = Some((to, value))
            }
            (_, None) if by == 0 && Some(to) == self.arch.second_fp => {
                let parked = self.parked.filter(|&(register, _)| register == from);
                value = parked.map_or(Tracked::Sum(from, 0), |(_, value)| value);
            }
            _ => {}
        }
        self.set(to, value);
        self.size = size.map(|(_, size)| (to, size.wrapping_add(by))).or(self.size);
    }

    fn add_size(&mut self, from: u8, is_up: bool) {
        match self.size.filter(|&(register, _)| register == from) {
            Some((_, size)) => self.add(self.arch.sp, self.arch.sp, directed(is_up, size)),
            None => self.overwrite(self.arch.sp),
        }
    }

    fn overwrite(&mut self, register: u8) {
        self.set(register, Tracked::Unknown);
    }

    fn transfer(&mut self, is_load: bool, registers: &[u8], at: i32, step: i32) {
        let sp = self.arch.sp;
        let word = self.arch.word_size.into();
        for (&register, offset) in registers.iter().zip((at..).step_by(word)) {
            let address = self.sum(sp, offset);
            if is_load {
                self.set(register, self.load(address));
            } else if let Some(value) = self.get(register) {
                self.stores.retain(|(at, _)| *at != address);
                if self.stores.push((address, value)).is_err() {
                    self.destination = Some(Tracked::Unknown);
                }
            }
        }
        self.add(sp, sp, step);
    }

    fn pop(&mut self, register: u8) {
        self.transfer(true, &[register], 0, self.arch.word_size.into());
    }

    pub fn pass_call(&mut self) {
        self.has_grown = false;
        match (self.arch.calls, self.sum(self.arch.sp, 0)) {
            (CallStyle::Link, _) => self.overwrite(self.arch.link),
            (_, Tracked::Sum(base, offset)) if base == self.arch.sp => {
                self.highest_call = self.highest_call.max(offset);
            }
            _ => {}
        }
    }

    pub fn return_to_link(&mut self) {
        let ArchInfo { sp, pc, link, .. } = *self.arch;
        match (self.arch.calls, self.sum(sp, 0)) {
            (CallStyle::Link, _) => self.add(pc, link, 0),
            // A function that calls has a frame. So a call did not return, and this is the end of
            // the next function.
            (_, Tracked::Sum(base, offset)) if base == sp && offset <= self.highest_call => {
                self.overwrite(pc);
            }
            _ => self.pop(pc),
        }
    }

    /// Whether this saves, in a new frame, a link register that a call has overwritten.
    pub fn is_next_prologue(&self, effect: &Effect) -> bool {
        let link = self.arch.link;
        self.get(link) == Some(Tracked::Unknown)
            && (effect.pushes(link) || effect.saves(link) && self.has_grown)
    }

    pub fn has_saved_link(&self) -> bool {
        self.stores.iter().any(|&(_, value)| value == Tracked::Sum(self.arch.link, 0))
    }

    /// Whether the link register was loaded from a part of the stack that is now free.
    pub fn has_dropped_frame(&self) -> bool {
        match (self.get(self.arch.link), self.get(self.arch.sp)) {
            (Some(Tracked::Loaded(from, at)), Some(Tracked::Sum(base, sp))) => {
                from == base && at < sp
            }
            _ => false,
        }
    }

    pub fn has_left(&self) -> bool {
        self.destination.is_some()
    }

    /// Leaves the function as the tables say for the call at `address`. False if they say nothing.
    #[inline(never)]
    pub fn follow_tables(&mut self, tables: ExceptionIndex<'_>, address: u64) -> bool {
        let Some(rule @ Rule { cfa: Cfa::Register(base, offset), .. }) = &tables.rule(address)
        else {
            return false;
        };
        let cfa = self.sum(*base, *offset);
        self.overwrite(self.arch.link);
        for register in 0..=self.arch.pc {
            if let Some(SavedAt::AtCfa(offset)) = rule.place(register) {
                self.set(register, self.load(cfa.plus(offset)));
            }
        }
        self.set(self.arch.sp, cfa);
        self.return_to_link();
        true
    }

    /// Makes `rule` that for where the scan is now, given that it began at a function's start.
    #[inline(never)]
    pub fn undone(&self, rule: &mut Rule) -> Option<()> {
        let arch = self.arch;
        // After `alloca`, only a frame pointer still tells how far the stack has grown.
        let cfa = self.values.iter().find_map(|&(register, value)| match value {
            Tracked::Sum(base, offset)
                if base == arch.sp
                    && register != arch.link
                    && Some(register) != arch.sp_scratch =>
            {
                Some(Cfa::Register(register, offset.wrapping_neg()))
            }
            _ => None,
        })?;
        *rule = Rule::new(cfa, arch.link).into_guess();
        // An epilogue has freed what lies below the stack pointer.
        let lowest = match cfa {
            Cfa::Register(base, size) if base == arch.sp => size.wrapping_neg(),
            _ => i32::MIN,
        };
        for register in (0..arch.pc).filter(|&register| register != arch.sp) {
            let saved = self.stores.iter().find_map(|&store| match store {
                (Tracked::Sum(_, offset), value)
                    if value == Tracked::Sum(register, 0) && offset >= lowest =>
                {
                    Some(SavedAt::AtCfa(offset))
                }
                _ => None,
            });
            let is_kept = self.get(register) == Some(Tracked::Sum(register, 0));
            let place = saved.or(is_kept.then_some(SavedAt::Register(register)));
            rule.set(
                register,
                if register == arch.link { place? } else { place.unwrap_or(SavedAt::Lost) },
            );
        }
        Some(())
    }

    /// Makes `rule` that for where the scan began, if control has gone to a known place.
    #[inline(never)]
    pub fn rule(&self, rule: &mut Rule) -> Option<()> {
        let arch = self.arch;
        let Tracked::Sum(base, cfa) = self.get(arch.sp)? else { return None };
        let place = |value| match value {
            Tracked::Sum(register, 0) => Some(SavedAt::Register(register)),
            Tracked::Loaded(from, offset) if from == base => {
                Some(SavedAt::AtCfa(offset.wrapping_sub(cfa)))
            }
            _ => None,
        };
        *rule = Rule::new(Cfa::Register(base, cfa), arch.pc).into_guess();
        let destination = match self.destination? {
            // It was saved through the stack pointer, and loaded through the frame pointer.
            Tracked::Loaded(..) if base != arch.sp && self.has_saved_link() => {
                Tracked::Sum(arch.link, 0)
            }
            destination => destination,
        };
        rule.set(arch.pc, place(destination)?);
        for register in (0..arch.pc).filter(|&register| register != arch.sp) {
            rule.set(register, self.get(register).and_then(place).unwrap_or(SavedAt::Lost));
        }
        Some(())
    }
}
