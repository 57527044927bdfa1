//! The words for the flags of the commonest system calls.

use libc::c_int;

/// Each word stands for a value of some bits: the name, those bits, and the value.
type Words = &'static [(&'static str, c_int, c_int)];

/// Takes a mask, the values that it may have, and then single flags. A word is its constant's name
/// after the first underscore.
macro_rules! words {
    ($mask:expr => $($choice:ident)*; $($bit:ident)*) => {
        &[
            $((stringify!($choice), $mask, libc::$choice),)*
            $((stringify!($bit), libc::$bit, libc::$bit),)*
        ]
    };
}

const OPEN: Words = words! {
    3 => O_RDONLY O_WRONLY O_RDWR;
    O_CREAT O_EXCL O_NOCTTY O_TRUNC O_APPEND O_NONBLOCK O_SYNC O_DSYNC O_DIRECT O_TMPFILE
    O_DIRECTORY O_NOFOLLOW O_NOATIME O_CLOEXEC O_PATH
};

const PROTECTION: Words = words! { !0 => PROT_NONE; PROT_READ PROT_WRITE PROT_EXEC };

const MAP: Words = words! {
    0xf => MAP_SHARED MAP_PRIVATE;
    MAP_FIXED MAP_ANONYMOUS MAP_GROWSDOWN MAP_DENYWRITE MAP_LOCKED MAP_NORESERVE MAP_POPULATE
    MAP_STACK MAP_HUGETLB
};

const FUTEX: Words = words! {
    0x7f => FUTEX_WAIT FUTEX_WAKE FUTEX_REQUEUE FUTEX_CMP_REQUEUE FUTEX_WAKE_OP FUTEX_LOCK_PI
    FUTEX_UNLOCK_PI FUTEX_TRYLOCK_PI FUTEX_WAIT_BITSET FUTEX_WAKE_BITSET;
    FUTEX_PRIVATE_FLAG FUTEX_CLOCK_REALTIME
};

/// Such as `RDONLY|CLOEXEC`, if there are words for this argument of this call.
pub(super) fn describe(call: &str, argument: &str, value: u64) -> Option<String> {
    let words = match (call, argument) {
        ("open" | "openat", "flags") => OPEN,
        (_, "prot") => PROTECTION,
        ("mmap" | "mmap2", "flags") => MAP,
        ("futex" | "futex_time64", "op") => FUTEX,
        _ => return None,
    };
    let (mut rest, mut told, mut parts) = (value as c_int, 0, Vec::new());
    for &(name, mask, wanted) in words {
        if told & mask == 0 && rest & mask == wanted {
            parts.push(name.split_once('_')?.1.to_owned());
            (rest, told) = (rest & !mask, told | mask);
        }
    }
    parts.extend((rest != 0 || parts.is_empty()).then(|| format!("{rest:#x}")));
    Some(parts.join("|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_is_told_once() {
        let told = |call, argument, value: c_int| describe(call, argument, value as u64).unwrap();
        assert_eq!(told("openat", "flags", libc::O_CLOEXEC), "RDONLY|CLOEXEC");
        assert_eq!(told("open", "flags", libc::O_WRONLY | libc::O_SYNC), "WRONLY|SYNC");
        assert_eq!(told("open", "flags", libc::O_RDWR | 1 << 30), "RDWR|0x40000000");
        assert_eq!([told("mmap", "prot", 0), told("mmap", "prot", 5)], ["NONE", "READ|EXEC"]);
        assert_eq!(told("futex", "op", 128), "WAIT|PRIVATE_FLAG");
        assert_eq!(told("mmap", "flags", 0), "0x0");
    }
}
