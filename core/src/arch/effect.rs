//! What the unwinder's scan of code needs to know of an instruction, and how decoders take one apart.

/// The bytes from the start of an instruction on. None is longer.
pub type Instruction = [u8; 16];

pub fn first_word(code: &Instruction) -> u32 {
    u32::from_le_bytes(code.as_chunks().0[0])
}

/// What an instruction does to the stack or the flow of control. Distances count from its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Add {
        to: u8,
        from: u8,
        by: i32,
    },
    /// Puts the size of a frame in a scratch register, as it is too large for one instruction,
    HoldSize(u8, i32),
    /// and adds that register to the stack pointer, or subtracts it.
    AddSize {
        from: u8,
        is_up: bool,
    },
    /// Gives a register a value that cannot be tracked.
    Overwrite(u8),
    /// Loads or stores words from `sp + at` on, and then adds `step` to the stack pointer.
    Transfer {
        is_load: bool,
        registers: heapless::Vec<u8, 16>,
        at: i32,
        step: i32,
    },
    /// Moves the frame pointer to the stack pointer, and pops it.
    Leave,
    Call,
    Jump(i32),
    MayJump(i32),
    /// To this offset in the aligned 256 MiB that hold the instruction.
    JumpInRegion(u32),
    /// To a case of a `switch`, or as a tail call.
    JumpToRegister,
    /// To one of the instructions from this distance on.
    JumpInTable(i32),
    Return,
    /// Makes so many instructions conditional.
    Condition(u8),
    DeadEnd,
}

/// When an instruction has its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Always,
    /// On a condition of its own.
    Conditional,
    /// After the next instruction, which is its delay slot.
    Delayed,
}

impl Effect {
    pub fn transfer(is_load: bool, registers: &[u8], at: i32, step: i32) -> Effect {
        Effect::Transfer { is_load, registers: registers.iter().copied().collect(), at, step }
    }

    /// A transfer that may apply its offset before the access, and may keep the sum.
    pub fn indexed(
        is_load: bool,
        registers: &[u8],
        offset: i32,
        before: bool,
        keep: bool,
    ) -> Effect {
        Effect::transfer(is_load, registers, offset * i32::from(before), offset * i32::from(keep))
    }

    pub fn pushes(&self, register: u8) -> bool {
        self.saves(register) && matches!(self, Effect::Transfer { step: ..0, .. })
    }

    /// Whether this stores a register on the stack.
    pub fn saves(&self, register: u8) -> bool {
        matches!(self, Effect::Transfer { is_load: false, registers, .. } if registers.contains(&register))
    }

    /// Whether this lowers the stack pointer, and does not save the link register.
    pub fn makes_room(&self, sp: u8, link: u8) -> bool {
        match *self {
            Effect::Add { to, from, by: ..0 } => to == sp && from == sp,
            _ => matches!(self, Effect::Transfer { step: ..0, .. }) && !self.pushes(link),
        }
    }

    pub fn push_or_pop(is_load: bool, mask: u32) -> Effect {
        let registers = (0..16).filter(|register| mask >> register & 1 != 0).collect();
        let size = 4 * (mask & 0xffff).count_ones() as i32;
        let (at, step) = if is_load { (0, size) } else { (-size, -size) };
        Effect::Transfer { is_load, registers, at, step }
    }
}

/// The `width` bits of an instruction from bit `low` up.
pub fn field(instruction: u32, low: u8, width: u8) -> i32 {
    (instruction >> low & ((1 << width) - 1)) as i32
}

pub fn signed_field(instruction: u32, low: u8, width: u8) -> i32 {
    (instruction << (32 - low - width)) as i32 >> (32 - width)
}

pub fn bit(instruction: u32, number: u8) -> bool {
    instruction >> number & 1 != 0
}

/// `amount`, or its negative.
pub fn directed(is_up: bool, amount: i32) -> i32 {
    if is_up { amount } else { amount.wrapping_neg() }
}
