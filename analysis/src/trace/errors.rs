//! The names of error numbers, which differ between processors.

use std::io;

use perfcore_linux::file::cause;

macro_rules! errors {
    ($($name:ident)*) => {
        const NAMES: &str = concat!($(stringify!($name), " "),*);
        const NUMBERS: &[u16] = &[$(libc::$name as u16),*];
    };
}

errors! {
    EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT
    ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG
    ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE EDEADLK ENAMETOOLONG ENOLCK ENOSYS ENOTEMPTY ELOOP
    ENOMSG EIDRM ECHRNG EL2NSYNC EL3HLT EL3RST ELNRNG EUNATCH ENOCSI EL2HLT EBADE EBADR EXFULL
    ENOANO EBADRQC EBADSLT EBFONT ENOSTR ENODATA ETIME ENOSR ENONET ENOPKG EREMOTE ENOLINK EADV
    ESRMNT ECOMM EPROTO EMULTIHOP EDOTDOT EBADMSG EOVERFLOW ENOTUNIQ EBADFD EREMCHG ELIBACC ELIBBAD
    ELIBSCN ELIBMAX ELIBEXEC EILSEQ ERESTART ESTRPIPE EUSERS ENOTSOCK EDESTADDRREQ EMSGSIZE
    EPROTOTYPE ENOPROTOOPT EPROTONOSUPPORT ESOCKTNOSUPPORT EOPNOTSUPP EPFNOSUPPORT EAFNOSUPPORT
    EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ENETRESET ECONNABORTED ECONNRESET ENOBUFS EISCONN
    ENOTCONN ESHUTDOWN ETOOMANYREFS ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH EALREADY
    EINPROGRESS ESTALE EUCLEAN ENOTNAM ENAVAIL EISNAM EREMOTEIO EDQUOT ENOMEDIUM EMEDIUMTYPE
    ECANCELED ENOKEY EKEYEXPIRED EKEYREVOKED EKEYREJECTED EOWNERDEAD ENOTRECOVERABLE ERFKILL
    EHWPOISON
}

/// Such as `ENOENT (No such file or directory)`.
pub(super) fn describe(number: i32) -> String {
    // The kernel turns these into a new call or into EINTR, before the program sees them.
    let restart = match number {
        512 => "SYS",
        513 => "NOINTR",
        514 => "NOHAND",
        516 => "_RESTARTBLOCK",
        _ => "",
    };
    if !restart.is_empty() {
        return format!("ERESTART{restart} (Interrupted by a signal)");
    }
    match NAMES.split(' ').zip(NUMBERS).find(|&(_, &known)| i32::from(known) == number) {
        Some((name, _)) => format!("{name} ({})", cause(&io::Error::from_raw_os_error(number))),
        None => format!("(error {number})"),
    }
}
