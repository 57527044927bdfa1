//! Reads the exported formats back, with no code of the product's writers.

use std::collections::HashMap;

use perfcore_core::Heap;
use perfcore_core::decompress::decompress;
use serde_json::Value;

fn varint(bytes: &mut &[u8]) -> u64 {
    let len = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let digits = bytes.split_off(..len).unwrap().iter().rev();
    digits.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

/// The contents of each field of a protocol buffer that has this number.
fn fields(mut bytes: &[u8], number: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !bytes.is_empty() {
        let (key, mut rest) = (varint(&mut bytes), bytes);
        let value = varint(&mut rest);
        let len = bytes.len() - rest.len();
        let (skip, len) = if key & 7 == 2 { (len, value as usize) } else { (0, len) };
        found.extend((key >> 3 == number).then_some(&bytes[skip..][..len]));
        bytes = &bytes[skip + len..];
    }
    found
}

/// A pprof file's strings, and the sum of each of its values.
pub fn pprof(gzipped: &[u8]) -> (Vec<String>, Vec<u64>) {
    let plain = decompress(&Heap::global(), gzipped, 1 << 30).unwrap();
    let mut sums = vec![0; fields(&plain, 1).len()];
    for sample in fields(&plain, 2) {
        let mut values = fields(sample, 2)[0];
        sums.iter_mut().for_each(|sum| *sum += varint(&mut values));
        assert!(values.is_empty());
    }
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    (fields(&plain, 6).into_iter().map(text).collect(), sums)
}

pub fn folded_sum(text: &str) -> u64 {
    text.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// The value of the first attribute with this name.
pub fn attribute<'a>(svg: &'a str, name: &str) -> &'a str {
    svg.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap()
}

/// Each sample of a Firefox profile, with its track's name first. A weight of time is in nanoseconds.
pub fn firefox_stacks(profile: &Value) -> Vec<Stack> {
    let mut stacks = Vec::new();
    for thread in profile["threads"].as_array().unwrap() {
        let samples = &thread["samples"];
        let scale = if samples["weightType"] == "tracing-ms" { 1e6 } else { 1.0 };
        for at in 0..samples["length"].as_u64().unwrap() as usize {
            let mut names = firefox_names(profile, &samples["stack"][at]);
            names.insert(0, thread["name"].as_str().unwrap().to_owned());
            stacks.push((names, (samples["weight"][at].as_f64().unwrap() * scale).round() as u64));
        }
    }
    stacks
}

/// The functions of a stack of a Firefox profile, from the outermost.
pub fn firefox_names(profile: &Value, stack: &Value) -> Vec<String> {
    let index = |value: &Value| value.as_u64().map(|index| index as usize);
    let cell =
        |table: &str, column: &str, row: usize| index(&profile["shared"][table][column][row]);
    let (mut names, mut next) = (Vec::new(), index(stack));
    while let Some(stack) = next {
        let function = cell("frameTable", "func", cell("stackTable", "frame", stack).unwrap());
        let name = &profile["shared"]["stringArray"]
            [cell("funcTable", "name", function.unwrap()).unwrap()];
        names.insert(0, name.as_str().unwrap().to_owned());
        next = cell("stackTable", "prefix", stack);
        assert!(next < Some(stack), "a prefix must come first");
    }
    names
}

/// A thread's name and its functions from the outermost, with the weight that ends there.
pub type Stack = (Vec<String>, u64);

/// The stacks of `report -q -s comm -g folded,caller`.
pub fn report_stacks(text: &str) -> Vec<Stack> {
    let (mut comm, mut stacks) = ("", Vec::new());
    for (figure, rest) in text.lines().filter_map(|line| line.trim().split_once(' ')) {
        match figure.parse() {
            Ok(weight) => {
                let names = [comm].into_iter().chain(rest.split(';'));
                let names = names.map(|name| name.trim_end_matches(" (inlined)").to_owned());
                stacks.push((names.collect(), weight));
            }
            Err(_) => comm = rest.trim(),
        }
    }
    stacks
}

pub fn folded_stacks(text: &str) -> Vec<Stack> {
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines
        .map(|(names, n)| (names.split(';').map(String::from).collect(), n.parse().unwrap()))
        .collect()
}

/// Each frame's tooltip has its samples and then its events, of which `column` picks one.
pub fn flame_stacks(svg: &str, column: usize) -> Vec<Stack> {
    let (mut stacks, mut above) = (Vec::<Stack>::new(), Vec::<usize>::new());
    for frame in svg.split("<script>").next().unwrap().split("\n<svg x=").skip(2) {
        let between = |start, end| frame.split_once(start).unwrap().1.split_once(end).unwrap().0;
        let amount = between("%: ", "</title>").split(", ").nth(column).unwrap();
        let weight = amount.split(' ').next().unwrap().parse().unwrap();
        above.truncate(attribute(frame, "y").parse::<usize>().unwrap() / 18 - 1);
        let mut names = above.last().map_or(Vec::new(), |&parent| {
            stacks[parent].1 -= weight;
            stacks[parent].0.clone()
        });
        names.push(between("y=\"13\">", "</text>").to_owned());
        above.push(stacks.len());
        stacks.push((names, weight));
    }
    stacks
}

/// The stacks of a pprof file, with the values of one sample type. A location with no function
/// goes by `[unknown]`.
pub fn pprof_stacks(gzipped: &[u8], sample_type: &str) -> Vec<Stack> {
    let plain = decompress(&Heap::global(), gzipped, 1 << 30).unwrap();
    let number = |bytes, at| fields(bytes, at).first().map_or(0, |&(mut it)| varint(&mut it));
    let packed = |mut bytes| std::iter::from_fn(move || (bytes != b"").then(|| varint(&mut bytes)));
    let by_id =
        |at| HashMap::<_, _>::from_iter(fields(&plain, at).iter().map(|&it| (number(it, 1), it)));
    let (locations, functions, strings) = (by_id(4), by_id(5), fields(&plain, 6));
    let text = |bytes, at| String::from_utf8(strings[number(bytes, at) as usize].to_vec()).unwrap();
    let column = fields(&plain, 1).iter().position(|it| text(it, 1) == sample_type);
    let stack = |sample| {
        let mut names = Vec::new();
        for id in packed(fields(sample, 1)[0]) {
            let lines = fields(locations[&id], 4);
            names.extend(lines.iter().map(|line| text(functions[&number(line, 1)], 2)));
            names.extend(lines.is_empty().then(|| "[unknown]".to_owned()));
        }
        names.push(text(fields(sample, 3).into_iter().find(|it| text(it, 1) == "comm")?, 2));
        names.reverse();
        Some((names, packed(fields(sample, 2)[0]).nth(column?)?))
    };
    fields(&plain, 2).into_iter().filter_map(stack).collect()
}
