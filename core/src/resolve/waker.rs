//! Names whoever ended a wait.

use super::Namer;
use crate::Result;
use crate::collections::Vec;
use crate::format::{Context, Words};
use crate::machine::ThreadId;
use crate::wait::Waker;

/// The kernel's functions that run timers.
const TIMERS: [&[u8]; 5] = [
    b"hrtimer_wakeup",
    b"__hrtimer_run_queues",
    b"hrtimer_interrupt",
    b"call_timer_fn",
    b"run_timer_softirq",
];

/// Those that call the handler of a device, of a softirq, or of a request from another CPU.
const DISPATCHERS: [&[u8]; 6] = [
    b"__handle_irq_event_percpu",
    b"handle_irq_event_percpu",
    b"handle_percpu_devid_irq",
    b"handle_softirqs",
    b"__do_softirq",
    b"__flush_smp_call_function_queue",
];

impl Namer<'_> {
    /// Appends what `--sort waker` shows: a thread's name, or other text in brackets.
    pub fn write_waker(
        &mut self,
        waker: &Waker<'_>,
        waiter: ThreadId,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.write_waker_in(waker, self.machine.era_of(waiter), out)
    }

    /// The same for a wait of some [era](crate::machine::Machine::era).
    pub fn write_waker_in(
        &mut self,
        waker: &Waker<'_>,
        era: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match *waker {
            Waker::Unknown => out.extend_from_slice(b"[unknown]"),
            Waker::NotNeeded => out.extend_from_slice(b"[not asleep]"),
            Waker::Never => out.extend_from_slice(b"[never woken]"),
            Waker::Thread { tid, .. } => match self.machine.last_thread(tid) {
                Some(thread) => out.extend_from_slice(&self.machine.thread_label(thread)),
                None => self.write_waker_in(&Waker::Unknown, era, out),
            },
            Waker::Interrupt { is_soft, callchain } => {
                out.extend_from_slice(if is_soft { b"[softirq" } else { b"[interrupt" })?;
                self.write_handler(era, callchain, out)?;
                out.push(b']')
            }
        }
    }

    /// Appends the name of the innermost handler in a callchain, if it has one.
    fn write_handler(&mut self, era: usize, callchain: Words<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut callee = None;
        for word in callchain.iter().filter(|&word| Context::from_word(word).is_none()) {
            let frame = self.machine.kernel_caller_in(era, word);
            let symbol = self.lookup(frame)?.symbol;
            let name = symbol.map_or(&b""[..], |symbol| self.symbolizer.raw_name(symbol));
            // The compiler marks its copies of a function as in `name.constprop.0`.
            let name = name.split(|&byte| byte == b'.').next().unwrap_or(name);
            if TIMERS.contains(&name) {
                return out.extend_from_slice(b": timer");
            }
            if DISPATCHERS.contains(&name) {
                let Some(handler) = callee else { break };
                out.extend_from_slice(b": ")?;
                return out.extend_from_slice(self.symbolizer.raw_name(handler));
            }
            callee = symbol;
        }
        Ok(())
    }
}
