//! The FIFOs or descriptors of `--control`: commands come through one, and acks go through the other.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use perfcore_core::escape::Text;
use perfcore_linux::measure::{is_writable, wait_readable};

use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::output;

/// perf sends the zero too, and some programs read exactly five bytes.
const ACK: &[u8] = b"ack\n\0";
const LONGEST_COMMAND: usize = 256;

pub struct Channel {
    commands: File,
    acks: Option<File>,
    /// Whether the last writer has gone. The descriptor is then readable until another comes.
    pub is_at_end: bool,
    has_lost_ack: bool,
}

/// With both ends open here, neither this nor another program waits for the other to open it.
fn open_fifo(path: &str) -> Result<File> {
    let file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
    let cause = match file {
        Ok(file) if file.metadata().is_ok_and(|it| it.file_type().is_fifo()) => return Ok(file),
        Ok(_) => "it is no FIFO".to_owned(),
        Err(error) => output::cause(&error).to_string(),
    };
    let path = Text(path.as_bytes());
    Err(Failure::NoResult(format!("cannot open {path}: {cause}; make one with `mkfifo`")))
}

fn inherit(number: &str) -> Result<File> {
    // SAFETY: `fcntl` takes no pointer. A descriptor without the flag was inherited, and stays open.
    let copy = number.parse().ok().and_then(|fd| unsafe {
        (libc::fcntl(fd, libc::F_GETFD) == 0)
            .then(|| BorrowedFd::borrow_raw(fd).try_clone_to_owned())
    });
    copy.and_then(|copy| copy.ok()).map(File::from).ok_or_else(|| {
        let number = Text(number.as_bytes());
        Failure::NoResult(format!("descriptor {number} is not open; open it as with `3<>FIFO`"))
    })
}

impl Channel {
    pub fn open(arguments: &Arguments) -> Result<Option<Self>> {
        let Some(value) = arguments.value("control") else { return Ok(None) };
        let (open, names): (fn(&str) -> Result<File>, _) =
            match value.to_str().and_then(|text| text.split_once(':')) {
                Some(("fifo", names)) => (open_fifo, names),
                Some(("fd", names)) => (inherit, names),
                _ => {
                    let expected = "fifo:CTL[,ACK] or fd:CTL[,ACK]";
                    return Err(arguments.bad_value("control", value.as_encoded_bytes(), expected));
                }
            };
        let (commands, acks) = names.split_once(',').unwrap_or((names, ""));
        Ok(Some(Channel {
            commands: open(commands)?,
            acks: (!acks.is_empty()).then(|| open(acks)).transpose()?,
            is_at_end: false,
            has_lost_ack: false,
        }))
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        (!self.is_at_end).then(|| self.commands.as_fd())
    }

    /// The next command, if one waits. It ends at a newline, a zero, or the end of what was sent.
    pub fn receive(&mut self) -> Option<String> {
        let (mut command, mut byte) = (Vec::new(), [0]);
        self.is_at_end = false;
        while command.len() < LONGEST_COMMAND
            && wait_readable(&[self.commands.as_fd()], Duration::ZERO)
        {
            self.is_at_end = !matches!(self.commands.read(&mut byte), Ok(1));
            if self.is_at_end || matches!(byte, [b'\n' | 0]) {
                break;
            }
            command.extend(byte);
        }
        (!command.is_empty()).then(|| String::from_utf8_lossy(&command).into_owned())
    }

    /// Never waits, since a reader that has gone must not stall the measurement.
    pub fn acknowledge(&mut self) {
        let Some(acks) = &mut self.acks else { return };
        let is_sent = is_writable(acks.as_fd()) && acks.write_all(ACK).is_ok();
        if !is_sent && !std::mem::replace(&mut self.has_lost_ack, true) {
            output::warn("nobody reads the acks of --control, so they are dropped");
        }
    }
}
