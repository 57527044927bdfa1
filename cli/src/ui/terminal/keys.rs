//! The bytes that terminals send for keys.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyPress {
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
pub fn decode(bytes: &[u8]) -> Option<(KeyPress, usize)> {
    Some(match *bytes {
        [] | [0x1b] | [0x1b, b'[', b'['] => return None,
        // The function keys of the Linux console.
        [0x1b, b'[', b'[', last, ..] => {
            (if last == b'A' { KeyPress::F1 } else { KeyPress::Unknown }, 4)
        }
        [0x1b, b'[' | b'O', ref rest @ ..] => {
            let end = rest.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
            (sequence(&rest[..end], rest[end]), end + 3)
        }
        [0x1b, ..] => (KeyPress::Escape, 1),
        [b'\r', b'\n', ..] => (KeyPress::Enter, 2),
        [b'\r' | b'\n', ..] => (KeyPress::Enter, 1),
        [b'\t', ..] => (KeyPress::Tab, 1),
        [0x08 | 0x7f, ..] => (KeyPress::Backspace, 1),
        [0x0c, ..] => (KeyPress::Redraw, 1),
        [first, ..] => {
            let length = first.leading_ones().clamp(1, 4) as usize;
            match str::from_utf8(&bytes[..length.min(bytes.len())]) {
                Err(error) if error.error_len().is_none() => return None,
                Err(_) => (KeyPress::Unknown, 1),
                Ok(text) => {
                    let typed = text.chars().find(|c| !c.is_control());
                    (typed.map_or(KeyPress::Unknown, KeyPress::Char), length)
                }
            }
        }
    })
}

fn sequence(parameters: &[u8], last: u8) -> KeyPress {
    match (last, parameters) {
        (b'A', _) => KeyPress::Up,
        (b'B', _) => KeyPress::Down,
        (b'C', _) => KeyPress::Right,
        (b'D', _) => KeyPress::Left,
        (b'H', _) | (b'~', b"1" | b"7") => KeyPress::Home,
        (b'F', _) | (b'~', b"4" | b"8") => KeyPress::End,
        (b'~', b"5") => KeyPress::PageUp,
        (b'~', b"6") => KeyPress::PageDown,
        (b'P', _) | (b'~', b"11") => KeyPress::F1,
        (b'Z', _) => KeyPress::BackTab,
        (b'M', b"") => KeyPress::Enter,
        _ => KeyPress::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_only_once_it_is_whole() {
        let keys: [(&[u8], KeyPress); 7] = [
            (b"\x1b[A", KeyPress::Up),
            (b"\x1bOB", KeyPress::Down),
            (b"\x1b[1;5C", KeyPress::Right),
            (b"\x1b[6~", KeyPress::PageDown),
            (b"\x1b[[A", KeyPress::F1),
            (b"\x1b[200~", KeyPress::Unknown),
            ("字".as_bytes(), KeyPress::Char('字')),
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
