//! The caller's own stacks, with their values and labels.

use core::ffi::c_char;
use core::ptr::null;

use perfcore_core::collections::Vec;
use perfcore_core::profile::{Label, LabelValue, Span, Sum, ValueType, ValuedStack};

use super::items::perfcore_frame;
use super::perfcore_session;
use crate::context::checked;
use crate::raw::{self, Extensible};
use crate::status::{Failure, Outcome, perfcore_status};

/// A stack that the caller sampled.
#[repr(C)]
pub struct perfcore_stack {
    /// `sizeof` this struct.
    pub size: usize,
    /// The name of what was sampled, such as "bytes". Each new name adds an event. It has no unit, unless
    /// the name is "bytes" or a unit of time. `perfcore_session_add_values` also takes null.
    pub event: *const c_char,
    /// The thread's name, or null to leave it as it is.
    pub comm: *const c_char,
    /// Innermost first, from `perfcore_session_locate` or `perfcore_session_unwind`.
    pub frames: *const perfcore_frame,
    /// At least 1.
    pub frame_count: usize,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The events that the sample stands for.
    pub period: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_stack {}

/// One amount that a stack adds.
#[repr(C)]
pub struct perfcore_value {
    /// Such as "inuse_space". Each new name adds an event.
    pub name: *const c_char,
    /// Such as "bytes", "nanoseconds" or "count". A name keeps its first unit. Null leaves it unsaid.
    pub unit: *const c_char,
    /// It may be negative, as for a free.
    pub amount: i64,
}

/// Keeps a stack apart from those with other labels.
#[repr(C)]
pub struct perfcore_label {
    /// Such as "endpoint".
    pub key: *const c_char,
    /// Null if the label is a number.
    pub text: *const c_char,
    /// The number's unit, or null.
    pub unit: *const c_char,
    /// The number.
    pub number: i64,
}

impl perfcore_label {
    /// A label of a profile, which keeps a zero after each string.
    pub(super) fn of_stored(label: Label<'_>) -> Self {
        let key = label.key.as_ptr().cast();
        match label.value {
            LabelValue::Text(text) => {
                perfcore_label { key, text: text.as_ptr().cast(), unit: null(), number: 0 }
            }
            LabelValue::Number(number, unit) => {
                perfcore_label { key, text: null(), unit: unit.as_ptr().cast(), number }
            }
        }
    }
}

/// # Safety
///
/// The header's rules.
unsafe fn name<'a>(text: *const c_char, field: &'static str) -> Outcome<&'a [u8]> {
    // SAFETY: see the function.
    match unsafe { raw::text(text, field) }? {
        b"" => Err(Failure::invalid("the name of an event, a value or a label is empty")),
        name => Ok(name),
    }
}

/// Adds one sample of the stack's `event` to the sums.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_stack(
    session: *mut perfcore_session,
    stack: *const perfcore_stack,
) -> perfcore_status {
    // SAFETY: the header's rules.
    unsafe { perfcore_session_add_values(session, stack, null(), 0, null(), 0) }
}

/// Adds values to the sums of a stack, beside any samples of a sampler or a recording. A call that fails
/// adds nothing. The order of the labels does not matter.
///
/// To take an amount back, add its negative with the same thread, frames and labels. The thread may
/// have been renamed meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_values(
    session: *mut perfcore_session,
    stack: *const perfcore_stack,
    values: *const perfcore_value,
    value_count: usize,
    labels: *const perfcore_label,
    label_count: usize,
) -> perfcore_status {
    checked!(session, {
        let (stack, state) = (raw::required(stack, "stack")?, &mut *session.state()?);
        let (heap, mut catalog) = (session.heap(), session.catalog.borrow_mut());
        let optional = |text| raw::optional_text(text).unwrap_or_default();
        let mut frames = Vec::new(heap);
        for frame in raw::array(stack.frames, stack.frame_count, "frames")? {
            frames.push(catalog.recognise(frame)?)?;
        }
        let (&top, callers) =
            frames.split_first().ok_or(Failure::invalid("the stack has no frame"))?;
        let mut given_labels = Vec::new(heap);
        for label in raw::array(labels, label_count, "labels")? {
            let number = LabelValue::Number(label.number, optional(label.unit));
            let value = raw::optional_text(label.text).map_or(number, LabelValue::Text);
            given_labels.push(Label { key: name(label.key, "key")?, value })?;
        }
        let mut amounts = Vec::new(heap);
        if !stack.event.is_null() || value_count == 0 {
            amounts.push((name(stack.event, "event")?, &b""[..], true, stack.period.into()))?;
        }
        for value in raw::array(values, value_count, "values")? {
            let (name, unit) = (name(value.name, "name")?, optional(value.unit));
            amounts.push((name, unit, false, i128::from(value.amount)))?;
        }
        let mut sums = Vec::new(heap);
        for (name, unit, is_period, amount) in amounts {
            let kind = state.legend.intern(name, unit, is_period)?;
            let kind = kind.ok_or(Failure::invalid("a value has another unit than before"))?;
            catalog.own_event(&state.legend, kind)?;
            sums.push(Sum { kind, amount, count: 1 })?;
        }
        let comm = raw::optional_text(stack.comm);
        let thread = state.core.thread(stack.pid, stack.tid, comm)?;
        if comm.is_some() {
            state.core.machine_mut().keep_name(thread);
        }
        let stack = ValuedStack { thread, top, callers, sums: &sums, labels: &given_labels };
        Ok(state.core.add_values(&session.query, &stack)?)
    })
}

/// What a written profile says about itself.
#[repr(C)]
pub struct perfcore_profile_info {
    /// `sizeof` this struct.
    pub size: usize,
    /// The name of the value or the event that a viewer shows first, or null.
    pub default_value: *const c_char,
    /// What passes between two of the caller's samples, such as "space". Null without a `period`.
    pub period_name: *const c_char,
    /// Its unit, such as "bytes", or null.
    pub period_unit: *const c_char,
    /// How much of it passes, or 0 to leave that unsaid. No value is scaled by it.
    pub period: u64,
    /// Nanoseconds since 1970. With 0, when a sampler began or was last cleared.
    pub start: u64,
    /// Nanoseconds. With 0, the time from then to the sampler's last drain.
    pub duration: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_profile_info {}

/// Sets what `perfcore_session_write` says. `perfcore_session_clear` forgets the start and the duration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_set_info(
    session: *mut perfcore_session,
    info: *const perfcore_profile_info,
) -> perfcore_status {
    checked!(session, {
        let (info, heap) = (raw::required(info, "info")?, session.heap());
        let optional = |text| raw::optional_text(text).unwrap_or_default();
        let period = match info.period {
            0 => None,
            period => {
                let name = name(info.period_name, "period_name")?;
                Some((ValueType::new(heap, name, optional(info.period_unit))?, period))
            }
        };
        let legend = &mut session.state()?.legend;
        legend.default = Vec::from_slice(heap, optional(info.default_value))?;
        legend.period = period;
        legend.stated = Span { start: info.start, duration: info.duration };
        Ok(())
    })
}
