//! Runs a program of another machine one instruction at a time, through QEMU's stub for gdb.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::Sandbox;

pub struct Debugger {
    qemu: Child,
    stream: BufReader<UnixStream>,
}

impl Debugger {
    /// The program is stopped at its first instruction.
    pub fn start(sandbox: &Sandbox, qemu: &str, program: &str) -> Debugger {
        let mut command = sandbox.command("env");
        command.arg("-i").args(qemu.split(' ')).args(["-g", "gdb.socket", program]);
        let mut qemu = command.stdout(Stdio::null()).spawn().unwrap();
        loop {
            if let Ok(stream) = UnixStream::connect(sandbox.path("gdb.socket")) {
                return Debugger { qemu, stream: BufReader::new(stream) };
            }
            assert_eq!(qemu.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn ask(&mut self, question: &str) -> Vec<u8> {
        let sum = question.bytes().fold(0, u8::wrapping_add);
        self.stream.get_mut().write_all(format!("+${question}#{sum:02x}").as_bytes()).unwrap();
        let mut answer = Vec::new();
        self.stream.skip_until(b'$').unwrap();
        self.stream.read_until(b'#', &mut answer).unwrap();
        self.stream.read_exact(&mut [0; 2]).unwrap();
        answer.pop();
        answer
    }

    fn ask_for_bytes(&mut self, question: &str) -> Vec<u8> {
        let answer = self.ask(question);
        let digit = |digit: u8| char::from(digit).to_digit(16).unwrap() as u8;
        let pairs = answer.as_chunks().0.iter();
        pairs.map(|&[high, low]| digit(high) << 4 | digit(low)).collect()
    }

    pub fn run_to(&mut self, address: u64) {
        assert_eq!(self.ask(&format!("Z0,{address:x},4")), b"OK");
        self.resume("c");
        assert_eq!(self.ask(&format!("z0,{address:x},4")), b"OK");
    }

    pub fn step(&mut self) {
        self.resume("s");
    }

    /// A stop for any other signal than `SIGTRAP` is a crash.
    fn resume(&mut self, how: &str) {
        assert!(self.ask(how).starts_with(b"T05"));
    }

    /// In gdb's order, and the machine's byte order.
    pub fn registers(&mut self) -> Vec<u8> {
        self.ask_for_bytes("g")
    }

    pub fn memory(&mut self, range: std::ops::Range<u64>) -> Vec<u8> {
        let piece =
            |at: u64| self.ask_for_bytes(&format!("m{at:x},{:x}", 2000.min(range.end - at)));
        range.clone().step_by(2000).flat_map(piece).collect()
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.qemu.kill().unwrap();
        self.qemu.wait().unwrap();
    }
}
