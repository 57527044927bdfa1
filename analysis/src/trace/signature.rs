//! The arguments of system calls. Their names and types are in the running kernel's tracefs.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use perfcore_core::escape::Text;
use perfcore_linux::measure::event::field_declarations;

use super::{Call, Syscall, errors, flags};

/// The kernel copies what these point to, which is no text.
const NOT_TEXT: [&str; 4] = ["buf", "list", "shmaddr", "u_msg_ptr"];
/// Numbers that are addresses or bits.
const HEXADECIMAL: &str = "addr arg arg2 arg3 arg4 arg5 brk clone_flags cmd flag flags mask \
    new_addr newsp off options start tls val3";
/// The common calls of 32-bit processes that a kernel may have no tracepoint for.
const BUILT_IN: [(&str, &str); 13] = [
    ("access", "char * filename,int mode"),
    ("dup2", "int oldfd,int newfd"),
    ("fcntl64", "int fd,unsigned cmd,long arg"),
    ("fstat64", "int fd,void * statbuf"),
    ("fstatat64", "int dfd,char * filename,void * statbuf,int flag"),
    ("lstat64", "char * filename,void * statbuf"),
    ("mmap2", "long addr,size_t len,long prot,long flags,int fd,size_t pgoff"),
    ("open", "char * filename,int flags,umode_t mode"),
    ("poll", "void * ufds,unsigned nfds,int timeout_msecs"),
    ("readlink", "char * path,char * buf,int bufsiz"),
    ("rt_sigreturn", ""),
    ("sigreturn", ""),
    ("stat64", "char * filename,void * statbuf"),
];

#[derive(Debug)]
struct Parameter {
    kind: String,
    name: String,
}

#[derive(Debug, Default)]
struct Signature {
    parameters: Vec<Parameter>,
    has_strings: bool,
}

impl Signature {
    /// From lines such as `field:const char * filename; offset:24; ...`.
    fn parse(format: &str) -> Signature {
        Signature::new(
            &mut field_declarations(format).skip_while(|it| it.contains(" common_")).skip(1),
        )
    }

    fn new(declarations: &mut dyn Iterator<Item = &str>) -> Signature {
        let mut signature = Signature::default();
        for (kind, name) in declarations.filter_map(|text| text.rsplit_once(' ')) {
            match name.strip_prefix("__").and_then(|name| name.strip_suffix("_val")) {
                Some(name) => signature.has_strings |= !NOT_TEXT.contains(&name),
                None => {
                    let kind = kind.trim_start_matches("const ").into();
                    signature.parameters.push(Parameter { kind, name: name.into() })
                }
            }
        }
        signature
    }
}

/// Writes calls as text, and reads each signature when it is first needed.
#[derive(Debug)]
pub struct Signatures {
    folder: PathBuf,
    known: HashMap<&'static str, Option<Signature>>,
}

impl Signatures {
    #[allow(missing_docs)]
    pub fn new(tracefs: &Path) -> Self {
        Signatures { folder: tracefs.join("events/syscalls"), known: HashMap::new() }
    }

    fn read(&mut self, entry: &'static str) -> Option<&Signature> {
        let path = || self.folder.join(format!("sys_enter_{entry}/format"));
        let read = || Some(Signature::parse(&std::fs::read_to_string(path()).ok()?));
        let built_in =
            || Some(Signature::new(&mut BUILT_IN.iter().find(|it| it.0 == entry)?.1.split(',')));
        self.known.entry(entry).or_insert_with(|| read().or_else(built_in)).as_ref()
    }

    pub(super) fn has_strings(&mut self, entry: &'static str) -> bool {
        self.read(entry).is_some_and(|signature| signature.has_strings)
    }

    fn parameters(&mut self, Syscall { name, entry, .. }: Syscall) -> Option<&[Parameter]> {
        let built_in = BUILT_IN.iter().map(|pair| pair.0).find(|&known| known == name);
        // These differ from the plain ones only in the size of a time or of an ID.
        let wider = ["_time32", "32", "16"].iter().find_map(|suffix| entry.strip_suffix(suffix));
        let entry =
            [entry].into_iter().chain(built_in).chain(wider).find(|it| self.read(it).is_some());
        Some(&self.read(entry?)?.parameters)
    }

    /// Writes such as `dfd: CWD, filename: "a", flags: RDONLY`. Arguments that are not known for
    /// certain go by their number.
    pub fn write_arguments(&mut self, call: &Call, out: &mut dyn Write) -> fmt::Result {
        let Some((_, values)) = call.entry else { return Ok(()) };
        let Syscall { name: syscall, is_64_bit, .. } = call.syscall;
        let parameters = self.parameters(call.syscall);
        // In a 32-bit process, a long offset takes two or three registers, and `clone` has its own order.
        let is_in_doubt = |(index, parameter): (usize, &Parameter)| {
            matches!(&*parameter.kind, "loff_t" | "u64" | "__u64")
                || (syscall, index) == ("clone", 3)
        };
        let doubt = parameters.and_then(|all| all.iter().enumerate().position(is_in_doubt));
        let (named, count) = match (parameters, doubt.filter(|_| !is_64_bit)) {
            (Some(all), None) => (all, all.len()),
            (Some(all), Some(doubt)) => (&all[..doubt], values.len()),
            (None, _) => (&[][..], values.len()),
        };
        for (index, &value) in values.iter().enumerate().take(count) {
            out.write_str(if index == 0 { "" } else { ", " })?;
            let value = if is_64_bit { value } else { value & u64::from(u32::MAX) };
            match named.get(index) {
                Some(parameter) => write_argument(call, parameter, value, out)?,
                None => write!(out, "arg{index}: {value:#x}")?,
            }
        }
        Ok(())
    }
}

fn write_argument(
    call: &Call,
    Parameter { kind, name }: &Parameter,
    value: u64,
    out: &mut dyn Write,
) -> fmt::Result {
    let name = name.as_str();
    write!(out, "{name}: ")?;
    let string = call.strings.iter().find(|(known, _)| known == name.as_bytes());
    if let Some((_, text)) = string.filter(|_| value != 0 && !NOT_TEXT.contains(&name)) {
        return write!(out, "\"{}\"", Text(text));
    }
    if let Some(words) = flags::describe(call.syscall.name, name, value) {
        return out.write_str(&words);
    }
    let is_long = kind.contains("long") || kind.ends_with("64") || kind.ends_with("off_t");
    let is_long = is_long || matches!(&**kind, "size_t" | "aio_context_t");
    let (signed, unsigned) = match is_long && call.syscall.is_64_bit {
        true => (value.cast_signed(), value),
        false => ((value as i32).into(), (value as u32).into()),
    };
    let is_descriptor = name.ends_with("fd");
    match &**kind {
        _ if kind.contains('*') || kind.starts_with("cap_user") => write!(out, "{value:#x}"),
        _ if is_descriptor && signed == libc::AT_FDCWD.into() => out.write_str("CWD"),
        _ if is_descriptor => write!(out, "{}", value as i32),
        _ if HEXADECIMAL.split(' ').any(|known| known == name) => write!(out, "{unsigned:#x}"),
        "umode_t" if value as u16 != 0 => write!(out, "0{:o}", value as u16),
        "size_t" | "u32" | "__u32" | "u64" | "__u64" => write!(out, "{unsigned}"),
        _ if kind.starts_with("unsigned") => write!(out, "{unsigned}"),
        _ => write!(out, "{signed}"),
    }
}

impl Call {
    /// Such as `3` or `-1 EPERM (Operation not permitted)`. `?` if it has not returned.
    pub fn result(&self) -> String {
        let is_address = matches!(self.syscall.name, "brk" | "mmap" | "mmap2" | "mremap" | "shmat");
        match (self.exit, self.error()) {
            (None, _) => "?".into(),
            (_, Some(error)) => format!("-1 {}", errors::describe(error)),
            (Some((_, result)), _) if !is_address => result.to_string(),
            (Some((_, result)), _) if self.syscall.is_64_bit => format!("{result:#x}"),
            (Some((_, result)), _) => format!("{:#x}", result as u32),
        }
    }
}
