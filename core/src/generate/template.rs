//! Turns the templates of the tables into bytes.
//!
//! A template is items that spaces separate. `3*ITEM` repeats one.
//!
//! | Item | Writes |
//! |---|---|
//! | `1:VALUE` to `8:VALUE` | A number of that many bytes: a decimal, or a name from [`Generator::number`] |
//! | `16:TEXT` and longer | The text, and zeros up to that length |
//! | `s:TEXT` | The text after its length, as in feature sections |
//! | `z:TEXT` | The text, and zeros up to a multiple of 8 bytes |
//! | `c:TEXT` | The text and one zero |
//!
//! The texts `$name`, `$path` and `$arch` stand for one that is chosen.

use super::plan::{Generator, KERNEL_START, SPAN, USER_START};
use crate::Result;
use crate::format::encoder::Encoder;

/// Names that a careless printer lets out of their quotes, line or page.
const NAMES: &[&[u8]] =
    &[b"app", b"worker 1", b"a,\"b\"", b"line\nbreak", b"\xff\xfe", b"<script>", b"\x1b[2J"];
const PATHS: &[&[u8]] = &[
    b"/generated/app",
    b"/generated/libx.so",
    b"//anon",
    b"[vdso]",
    b"/generated/a.apk!/lib/b.so",
];

impl Generator {
    #[inline(never)]
    pub fn expand(&mut self, out: &mut Encoder<'_>, template: &str) -> Result<()> {
        for item in template.as_bytes().split(|&byte| byte == b' ').filter(|it| !it.is_empty()) {
            let (times, item) = match item.iter().position(|&byte| byte == b'*') {
                Some(at) => (decimal(&item[..at]), &item[at + 1..]),
                None => (1, item),
            };
            let colon = item.iter().position(|&byte| byte == b':').unwrap_or(0);
            for _ in 0..times {
                self.write_item(out, &item[..colon], &item[colon + 1..])?;
            }
        }
        Ok(())
    }

    fn write_item(&mut self, out: &mut Encoder<'_>, form: &[u8], value: &[u8]) -> Result<()> {
        let text = match value {
            b"$name" => self.random.pick(NAMES),
            b"$path" => self.random.pick(PATHS),
            b"$arch" if self.is_x86 => b"x86_64",
            b"$arch" => b"aarch64",
            _ => value,
        };
        match form {
            b"s" => out.counted_string(text),
            b"z" => out.padded_string(text),
            b"c" => out.c_string(text),
            [_] => write_number(out, decimal(form) as usize, self.number(value)),
            _ => out.bytes(text).and_then(|()| out.zeros(decimal(form) as usize - text.len())),
        }
    }

    #[inline(never)]
    pub fn number(&mut self, name: &[u8]) -> u64 {
        match name {
            b"pid" => self.origin.pid.into(),
            b"tid" => self.origin.tid.into(),
            b"cpu" => self.origin.cpu.unwrap_or(0).into(),
            b"time" => self.origin.time.unwrap_or(0),
            b"id" => self.origin.id.unwrap_or(0),
            // The ID of a thread that is yet to start.
            b"new" => self.threads.len() as u64 + 1,
            b"none" => u64::MAX,
            b"few" => 1 + self.random.below(9),
            b"page" => USER_START + (self.random.below(SPAN) & !0xfff),
            b"user" => USER_START + self.random.below(SPAN),
            b"kernel" => KERNEL_START + self.random.below(SPAN),
            b"text" => KERNEL_START,
            b"module" => KERNEL_START + SPAN / 2,
            b"bpf" => 0xffff_ffff_c010_0000,
            b"machine" if self.is_x86 => object::elf::EM_X86_64.0.into(),
            b"machine" => object::elf::EM_AARCH64.0.into(),
            // Where the `AUXTRACE` record is: second, after one of 64 bytes.
            b"trace" => self.data_offset() + 64,
            _ => decimal(name),
        }
    }
}

/// Appends the low `size` bytes of a number.
#[inline(never)]
pub(super) fn write_number(out: &mut Encoder<'_>, size: usize, number: u64) -> Result<()> {
    let bytes = &mut [0; 8][..size];
    out.endian().store(number, bytes);
    out.bytes(bytes)
}

#[inline(never)]
fn decimal(digits: &[u8]) -> u64 {
    debug_assert!(digits.iter().all(u8::is_ascii_digit), "a template has an unknown name");
    digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0'))
}
