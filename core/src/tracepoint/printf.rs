//! The kernel's `printf`.

use core::fmt::Write;
use core::net::{Ipv4Addr, Ipv6Addr};

use super::KernelNamer;
use super::evaluate::{RawSample, TraceLine};
use super::number::{IntType, Number};
use super::syntax::NodeId;
use crate::bytes::{Bytes, Endian};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// Splits off the bytes at the front for which `belongs` holds.
fn take_while<'a>(text: &mut &'a [u8], belongs: fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| belongs(byte)).count());
    taken
}

/// Writes the sample as its print format says. `None` if that cannot be evaluated.
pub fn print(
    scope: RawSample<'_>,
    symbol: &mut KernelNamer<'_>,
    line: &mut TraceLine,
) -> Option<()> {
    let mut arguments = scope.format.items(scope.format.print);
    let (mut text, _) = scope.array(arguments.next()?)?;
    loop {
        line.push(take_while(&mut text, |&byte| byte != b'%'))?;
        if text.split_off_first().is_none() {
            return Some(());
        }
        let flags = take_while(&mut text, |byte| b"-+ #0".contains(byte));
        let mut count =
            |text: &mut &[u8]| match take_while(text, |byte| matches!(byte, b'0'..=b'9' | b'*')) {
                b"" => Some(0),
                b"*" => usize::try_from(scope.number(arguments.next()?)?.bits).ok(),
                digits => str::from_utf8(digits).ok()?.parse().ok(),
            };
        let width = count(&mut text)?;
        let has_precision = !take_while(&mut text, |&byte| byte == b'.').is_empty();
        let precision = if has_precision { Some(count(&mut text)?) } else { None };
        let size = match take_while(&mut text, |byte| b"hlLzZt".contains(byte)) {
            b"hh" => 1,
            b"h" => 2,
            b"" => 4,
            b"ll" | b"L" => 8,
            _ => scope.format.long_size,
        };
        let start = line.0.len();
        match *text.split_off_first()? {
            b'%' => line.push(b"%")?,
            b'c' => line.push(&[scope.number(arguments.next()?)?.bits as u8])?,
            b's' => {
                scope.write_string(arguments.next()?, line)?;
                line.0.truncate(start.saturating_add(precision.unwrap_or(usize::MAX)));
            }
            b'p' => {
                let form = take_while(&mut text, u8::is_ascii_alphanumeric);
                write_pointer(scope, form, arguments.next()?, symbol, line)?;
                // The width of a bitmap is its number of bits.
                if form.starts_with(b"b") {
                    continue;
                }
            }
            conversion => {
                let kind = IntType { size, signed: matches!(conversion, b'd' | b'i') };
                let value = Number::new(scope.number(arguments.next()?)?.bits, kind).value();
                let digits = write_integer(value, conversion, flags, line)?;
                let fills = flags.contains(&b'0') && !flags.contains(&b'-');
                let filled = if fills { width.saturating_sub(digits - start) } else { 0 };
                let least = precision.unwrap_or(filled);
                line.pad(digits, b'0', least.saturating_sub(line.0.len() - digits))?;
            }
        }
        let end = line.0.len();
        let side = if flags.contains(&b'-') { end } else { start };
        line.pad(side, b' ', width.saturating_sub(end - start))?;
    }
}

/// Returns where the digits start, after the sign or prefix.
fn write_integer(value: i128, conversion: u8, flags: &[u8], line: &mut TraceLine) -> Option<usize> {
    let is_prefixed = flags.contains(&b'#') && value != 0;
    line.push(match conversion {
        _ if value < 0 => b"-",
        b'd' | b'i' if flags.contains(&b'+') => b"+",
        b'd' | b'i' if flags.contains(&b' ') => b" ",
        b'x' if is_prefixed => b"0x",
        b'X' if is_prefixed => b"0X",
        b'o' if is_prefixed => b"0",
        _ => b"",
    })?;
    let digits = line.0.len();
    let magnitude = value.unsigned_abs() as u64;
    let written = match conversion {
        b'd' | b'i' | b'u' => write!(line, "{magnitude}"),
        b'x' => write!(line, "{magnitude:x}"),
        b'X' => write!(line, "{magnitude:X}"),
        b'o' => write!(line, "{magnitude:o}"),
        _ => return None,
    };
    written.ok().map(|()| digits)
}

/// Writes `%p`, where `form` is the letters after it.
fn write_pointer(
    scope: RawSample<'_>,
    form: &[u8],
    node: NodeId,
    symbol: &mut KernelNamer<'_>,
    line: &mut TraceLine,
) -> Option<()> {
    let bytes = || scope.array(node).map(|(bytes, _)| bytes);

    match form {
        [] | [b'K' | b'x'] => match scope.number(node)?.unsigned() {
            0 => line.push(b"(nil)"),
            address => write!(line, "{address:#x}").ok(),
        },
        [letter @ (b's' | b'S' | b'f' | b'F' | b'B'), ..] => {
            let address = scope.number(node)?.unsigned();
            match symbol(address, line) {
                Some(_) if letter.is_ascii_lowercase() => Some(()),
                Some(offset) => write!(line, "+{offset:#x}").ok(),
                None => write!(line, "{address:#x}").ok(),
            }
        }
        b"M" => line.hex(":", bytes()?.get(..6)?),
        b"m" => line.hex("", bytes()?.get(..6)?),
        b"I4" => write!(line, "{}", Ipv4Addr::from(*bytes()?.first_chunk()?)).ok(),
        b"I6" => write_ipv6(bytes()?, false, line),
        b"I6c" => write_ipv6(bytes()?, true, line),
        [b'I', b'S', options @ ..] => write_socket_address(bytes()?, options, scope.endian, line),
        [b'U', options @ ..] => {
            let mut uuid = *bytes()?.first_chunk::<16>()?;
            let start = line.0.len();
            if options.eq_ignore_ascii_case(b"l") {
                [0..4, 4..6, 6..8].into_iter().for_each(|group| uuid[group].reverse());
            }
            line.hex("", &uuid)?;
            [20, 16, 12, 8].into_iter().try_for_each(|at| line.pad(start + at, b'-', 1))?;
            if options.iter().any(u8::is_ascii_uppercase) {
                line.0[start..].make_ascii_uppercase();
            }
            Some(())
        }
        b"b" | b"bl" => scope.write_bitmask(node, line),
        _ => None,
    }
}

fn write_ipv6(bytes: &[u8], is_compressed: bool, line: &mut TraceLine) -> Option<()> {
    let address = Ipv6Addr::from(*bytes.first_chunk::<16>()?);
    if is_compressed {
        return write!(line, "{address}").ok();
    }
    line.join(":", address.segments(), |line, segment| write!(line, "{segment:04x}"))
}

fn write_socket_address(
    bytes: &[u8],
    options: &[u8],
    endian: Endian,
    line: &mut TraceLine,
) -> Option<()> {
    let mut bytes = Bytes::new(bytes, endian);
    let (family, port) = (bytes.u16()?, u16::from_be_bytes(*bytes.array()?));
    let has_port = options.contains(&b'p');
    match family {
        AF_INET => write!(line, "{}", Ipv4Addr::from(*bytes.array()?)).ok()?,
        AF_INET6 => {
            let _flow = bytes.u32()?;
            line.push(if has_port { b"[" } else { b"" })?;
            write_ipv6(bytes.rest(), options.contains(&b'c'), line)?;
            line.push(if has_port { b"]" } else { b"" })?;
        }
        _ => return Some(()),
    }
    if has_port { write!(line, ":{port}").ok() } else { Some(()) }
}
