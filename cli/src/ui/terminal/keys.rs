//! The bytes that terminals send for keys.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Escape,
    Tab,
    BackTab,
    Backspace,
    F1,
    /// Ctrl-L.
    Redraw,
    /// The terminal has gone.
    Hangup,
    Unknown,
}

/// The first key and its length, or `None` if `bytes` are only the start of one.
pub fn decode(bytes: &[u8]) -> Option<(Key, usize)> {
    Some(match *bytes {
        [] | [0x1b] | [0x1b, b'[', b'['] => return None,
        // The function keys of the Linux console.
        [0x1b, b'[', b'[', last, ..] => (if last == b'A' { Key::F1 } else { Key::Unknown }, 4),
        [0x1b, b'[' | b'O', ref rest @ ..] => {
            let end = rest.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
            (sequence(&rest[..end], rest[end]), end + 3)
        }
        [0x1b, ..] => (Key::Escape, 1),
        [b'\r', b'\n', ..] => (Key::Enter, 2),
        [b'\r' | b'\n', ..] => (Key::Enter, 1),
        [b'\t', ..] => (Key::Tab, 1),
        [0x08 | 0x7f, ..] => (Key::Backspace, 1),
        [0x0c, ..] => (Key::Redraw, 1),
        [first, ..] => {
            let length = first.leading_ones().clamp(1, 4) as usize;
            match str::from_utf8(&bytes[..length.min(bytes.len())]) {
                Err(error) if error.error_len().is_none() => return None,
                Err(_) => (Key::Unknown, 1),
                Ok(text) => {
                    let typed = text.chars().find(|c| !c.is_control());
                    (typed.map_or(Key::Unknown, Key::Char), length)
                }
            }
        }
    })
}

fn sequence(parameters: &[u8], last: u8) -> Key {
    match (last, parameters) {
        (b'A', _) => Key::Up,
        (b'B', _) => Key::Down,
        (b'C', _) => Key::Right,
        (b'D', _) => Key::Left,
        (b'H', _) | (b'~', b"1" | b"7") => Key::Home,
        (b'F', _) | (b'~', b"4" | b"8") => Key::End,
        (b'~', b"5") => Key::PageUp,
        (b'~', b"6") => Key::PageDown,
        (b'P', _) | (b'~', b"11") => Key::F1,
        (b'Z', _) => Key::BackTab,
        (b'M', b"") => Key::Enter,
        _ => Key::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_only_once_it_is_whole() {
        let keys: [(&[u8], Key); 7] = [
            (b"\x1b[A", Key::Up),
            (b"\x1bOB", Key::Down),
            (b"\x1b[1;5C", Key::Right),
            (b"\x1b[6~", Key::PageDown),
            (b"\x1b[[A", Key::F1),
            (b"\x1b[200~", Key::Unknown),
            ("字".as_bytes(), Key::Char('字')),
        ];
        for (bytes, key) in keys {
            assert_eq!(decode(&[bytes, b"q"].concat()), Some((key, bytes.len())));
            assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()), "{key:?}");
        }
    }

    #[test]
    fn noise_on_the_line_is_always_consumed() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut byte = || random.choice([0x1b, b'[', b'O', b'1', 0xe5, 0x80, 0xff, b'q']);
            let bytes: Vec<u8> = (0..6).filter_map(|_| byte()).chain(*b"qqq").collect();
            let (_, length) = decode(&bytes).unwrap();
            assert!((1..=bytes.len()).contains(&length), "{bytes:?}");
        }
    }
}
