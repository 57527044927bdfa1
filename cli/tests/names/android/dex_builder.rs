//! Writes small dex files, also in the forms that only a device's own tools make.

use super::varint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Plain,
    Compact,
    /// Version 41, behind so many bytes of other dex files.
    Contained(usize),
}

/// The class `La/B;`, with a field, an abstract method, and a method for each name. That has so many
/// units of code, or with 0 shares that of the one before.
///
/// Returns the file, and the offset and size of each method's code.
pub fn dex(form: Form, methods: &[(&str, usize)]) -> (Vec<u8>, Vec<(u64, u32)>) {
    let words =
        |words: &[usize]| Vec::from_iter(words.iter().flat_map(|&it| (it as u32).to_le_bytes()));
    let names =
        Vec::from_iter(["La/B;", "V", "none"].into_iter().chain(methods.iter().map(|it| it.0)));
    let start = if let Form::Contained(start) = form { start } else { 0 };
    let header_size = match form {
        Form::Plain => 0x70,
        Form::Contained(_) => 0x78,
        Form::Compact => 0x88,
    };
    // The number of entries and the offset of the strings, types, prototypes, fields, methods and classes.
    let (mut tables, mut end) = (Vec::new(), start + header_size);
    for (count, size) in
        [(names.len(), 4), (2, 4), (1, 12), (1, 8), (methods.len() + 1, 8), (1, 32)]
    {
        tables.extend([count, end]);
        end += count * size;
    }
    let base = if form == Form::Compact { 0 } else { end };

    // An empty map comes first, so that nothing else has the offset 0.
    let (mut data, mut strings, mut places) = (vec![0; 4], Vec::new(), Vec::new());
    for name in &names {
        strings.push(base + data.len());
        data.extend([&[name.len() as u8], name.as_bytes(), &[0]].concat());
    }
    let mut members =
        [&[1, 0, 1][..], &varint(methods.len() as u64), &[0, 8], &[0, 0x88, 2, 0]].concat();
    let mut item = 0;
    for &(_, units) in methods {
        if units == 0 {
            places.push(*places.last().unwrap());
        } else {
            data.resize(data.len().next_multiple_of(4), 0);
            let is_long = form == Form::Compact && units >= 1 << 11;
            if is_long {
                data.extend(words(&[((units - 5) as u32).rotate_left(16) as usize]));
            }
            item = base + data.len();
            data.extend(match form {
                Form::Compact if is_long => words(&[(5 << 5 | 1 << 4) << 16]),
                Form::Compact => words(&[units << 21]),
                _ => words(&[0, 0, 0, units]),
            });
            places.push(((end + data.len()) as u64, 2 * units as u32));
            data.extend([0x0e, 0].repeat(units));
        }
        members.extend([&[1, 1][..], &varint(item as u64)].concat());
    }
    let class = [0, 1, !0, 0, !0, 0, base + data.len(), 0];
    data.extend(members);

    let magic = match form {
        Form::Plain => b"dex\n035\0",
        Form::Contained(_) => b"dex\n041\0",
        Form::Compact => b"cdex001\0",
    };
    let whole = end + data.len();
    let size = if form == Form::Compact { end } else { whole - start };
    let mut file = [&vec![0; start][..], magic, &[0; 24]].concat();
    file.extend(words(
        &[&[size, header_size, 0x1234_5678, 0, 0, base][..], &tables, &[data.len(), end]].concat(),
    ));
    file.extend(if form == Form::Compact { vec![] } else { words(&[whole, start]) });
    file.resize(start + header_size, 0);
    file.extend(words(&[&strings[..], &[0, 1], &[1, 1, 0], &[0, 2]].concat()));
    file.extend((2..names.len()).flat_map(|name| words(&[0, name])));
    ([file, words(&class), data].concat(), places)
}
