//! C++, Rust and OCaml names as people write them.

use core::fmt::{self, Write};

use crate::collections::Vec;
use crate::{Error, Result};

/// Back references let a short name stand for an endless one. Such a name stays mangled.
const OUTPUT_LIMIT: usize = 32 << 10;

/// How much of a C++ name is written. Other languages have one form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Without parameters.
    Short,
    /// With the parameters and qualifiers that tell overloads apart.
    Signature,
}

/// Replaces the contents of `out` with the short name. Returns false if `name` is not mangled
/// in a way that this build knows. A suffix such as `@plt` is kept.
pub fn demangle(name: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    demangle_as(name, Form::Short, out)
}

/// The same for any form.
pub(super) fn demangle_as(name: &[u8], form: Form, out: &mut Vec<u8>) -> Result<bool> {
    out.clear();
    let name = without_linker_prefix(name);
    if let Some(path @ [b'A'..=b'Z', ..]) = name.strip_prefix(b"caml") {
        return write_ocaml(path, out);
    }
    if !matches!(name, [b'_', b'Z' | b'R', ..]) {
        return Ok(false);
    }
    let (mangled, suffix) =
        name.split_at(name.iter().position(|&byte| byte == b'@').unwrap_or(name.len()));
    let mangled = without_piece(mangled);
    let mut writer = Bounded { out, failure: None };
    let written = match str::from_utf8(mangled).map(rustc_demangle::try_demangle) {
        Ok(Ok(rust)) => write!(writer, "{rust:#}"),
        _ => write_cpp(mangled, form, &mut writer),
    };
    if let Some(error) = writer.failure {
        return Err(error);
    }
    if written.is_err() || out.len() + suffix.len() > OUTPUT_LIMIT {
        return Ok(false);
    }
    out.extend_from_slice(suffix).map(|()| true)
}

/// The longest identifier in a shown name that every stored name for it must hold. One that starts
/// the name or follows `::` is from the source, unless C++ has a code for it or it starts a phrase.
pub fn verbatim_part(shown: &[u8]) -> Option<&[u8]> {
    const CODED: [&[u8]; 8] = [
        b"std",
        b"allocator",
        b"string",
        b"stream",
        b"char_traits",
        b"nullptr_t",
        b"new",
        b"delete",
    ];
    let mut is_start = true;
    let pieces = shown.split(|&byte| byte == b':');
    let pieces = pieces.filter(|piece| core::mem::replace(&mut is_start, piece.is_empty()));
    let identifiers = pieces.filter_map(|piece| {
        let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let (word, rest) = piece.split_at(piece.iter().take_while(is_letter).count());
        let is_whole = !matches!(rest, [b' ' | b'-' | 0x80.., ..]);
        // `cpp_demangle` joins that word to the suffix of a literal.
        (is_whole
            && !word.starts_with(b"operator")
            && !CODED.iter().any(|coded| word.ends_with(coded)))
        .then_some(word)
    });
    identifiers.max_by_key(|word| word.len()).filter(|word| !word.is_empty())
}

/// Android's dynamic linker puts this before all its names.
fn without_linker_prefix(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"__dl_").unwrap_or(name)
}

/// Whether the two forms of a name may differ.
pub(super) fn has_parameters(name: &[u8]) -> bool {
    without_linker_prefix(name).starts_with(b"_Z") && rust_hash(name).is_none()
}

/// Where the hash is that ends one of Rust's older names.
fn rust_hash(name: &[u8]) -> Option<usize> {
    let is_hash = |text: &[u8]| text.starts_with(b"17h") && text.ends_with(b"E");
    name.windows("17h0123456789abcdefE".len()).rposition(is_hash)
}

/// OCaml joins modules with `__`, or since 5.1 with a dot, and writes other bytes as `$3e`. The
/// number at the end stays, since it tells closures apart. A name with no module is one of C.
fn write_ocaml(mut rest: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    while let [first, ..] = *rest {
        let (byte, len) = match *rest {
            [b'_', b'_', ..] => (b'.', 2),
            [b'$', high, low, ..] => match digit(high).zip(digit(low)) {
                Some((high, low)) => ((high << 4 | low) as u8, 3),
                None => (first, 1),
            },
            _ => (first, 1),
        };
        out.push(byte)?;
        rest = &rest[len..];
    }
    Ok(out.contains(&b'.'))
}

/// Compilers name the pieces and copies of a function by adding `.cold`, `.llvm.123` and so on.
/// Rust's older names have dots of their own, before the hash that ends them.
fn without_piece(name: &[u8]) -> &[u8] {
    let from = rust_hash(name).unwrap_or(0);
    name[from..].iter().position(|&byte| byte == b'.').map_or(name, |dot| &name[..from + dot])
}

#[cfg(feature = "cpp-demangle")]
fn write_cpp(mangled: &[u8], form: Form, writer: &mut Bounded<'_>) -> fmt::Result {
    use cpp_demangle::{DemangleOptions, Symbol};
    const INPUT_LIMIT: usize = 8 << 10;
    /// The crate allocates a tree with at most about one node for each byte.
    const BYTES_PER_NODE: usize = 256;
    if mangled.len() > INPUT_LIMIT {
        return Err(fmt::Error);
    }
    let _charge =
        writer.out.heap().charge(mangled.len() * BYTES_PER_NODE).map_err(|_| fmt::Error)?;
    refuse_backtracking(writer.out.heap(), mangled)?;
    let options = DemangleOptions::new().no_return_type();
    let options = if form == Form::Short { options.no_params() } else { options };
    Symbol::new(mangled).map_err(|_| fmt::Error)?.structured_demangle(writer, &options)?;
    respell(writer.out, form);
    Ok(())
}

/// `cpp_demangle` may parse what follows `new`, `delete` or a conversion twice, so nesting them takes
/// exponential time. Their codes also occur in identifiers. A name with many must still parse with
/// all of them spoilt, which shows that none is an operator.
#[cfg(feature = "cpp-demangle")]
fn refuse_backtracking(heap: &crate::Heap, mangled: &[u8]) -> fmt::Result {
    const OPERATOR_LIMIT: usize = 10;
    let is_code = |at: &usize| {
        matches!(
            mangled[*at..],
            [b'n', b'w' | b'a', ..] | [b'd', b'l' | b'a', ..] | [b'c', b'v', ..]
        )
    };
    let codes = (0..mangled.len()).filter(is_code);
    // Inside one conversion, the arguments of each template parameter are parsed twice.
    let converted = mangled.windows(2).skip_while(|pair| pair != b"cv");
    if codes.clone().count() + converted.filter(|pair| pair == b"_I").count() <= OPERATOR_LIMIT {
        return Ok(());
    }
    let mut spoilt = Vec::from_slice(heap, mangled).map_err(|_| fmt::Error)?;
    codes.for_each(|at| spoilt[at] = b'Y');
    cpp_demangle::Symbol::new(&spoilt[..]).map(drop).map_err(|_| fmt::Error)
}

/// Changes `cpp_demangle`'s spelling to GNU's, which users' filters and scripts expect: `8u` for
/// `(unsigned int)8`, no comma for an empty pack, and no qualifier where there are no parameters.
#[cfg(feature = "cpp-demangle")]
fn respell(name: &mut Vec<u8>, form: Form) {
    const CASTS: [(&[u8], &[u8]); 5] = [
        (b"(unsigned int)", b"u"),
        (b"(unsigned long)", b"ul"),
        (b"(long)", b"l"),
        (b"(unsigned long long)", b"ull"),
        (b"(long long)", b"ll"),
    ];
    // Every change shortens the text, so it is rewritten in place.
    let (mut read, mut written) = (0, 0);
    while let Some(&byte) = name.get(read) {
        let rest = &name[read..];
        if let [b',', b' ', b'>' | b',' | b')', ..] = rest {
            read += 2;
        } else if byte == b'('
            && let Some((cast, suffix)) = CASTS.iter().find(|(cast, _)| rest.starts_with(cast))
            && let len @ 1.. = rest[cast.len()..]
                .iter()
                .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-'))
                .count()
        {
            read += cast.len() + len;
            name.copy_within(read - len..read, written);
            name[written + len..][..suffix.len()].copy_from_slice(suffix);
            written += len + suffix.len();
        } else {
            name[written] = byte;
            (read, written) = (read + 1, written + 1);
        }
    }
    let qualifiers: [&[u8]; 4] = [b" &&", b" &", b" volatile", b" const"];
    let bare = qualifiers
        .iter()
        .fold(&name[..written], |text, end| text.strip_suffix(*end).unwrap_or(text));
    let len = if form == Form::Short { bare.len() } else { written };
    name.truncate(len);
}

#[cfg(not(feature = "cpp-demangle"))]
fn write_cpp(_: &[u8], _: Form, _: &mut Bounded<'_>) -> fmt::Result {
    Err(fmt::Error)
}

struct Bounded<'a> {
    out: &'a mut Vec<u8>,
    failure: Option<Error>,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.out.len() + text.len() > OUTPUT_LIMIT {
            return Err(fmt::Error);
        }
        self.out.extend_from_slice(text.as_bytes()).map_err(|error| {
            self.failure = Some(error);
            fmt::Error
        })
    }
}
