//! Reads the exported formats back, with no code of the product's writers.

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

/// Each sample of a Firefox profile, as its thread's name and its stack, innermost first.
pub fn firefox_stacks(profile: &Value) -> Vec<Vec<&str>> {
    let index = |value: &Value| value.as_u64().map(|index| index as usize);
    let mut stacks = Vec::new();
    for thread in profile["threads"].as_array().unwrap() {
        for sample in thread["samples"]["data"].as_array().unwrap() {
            let (mut names, mut next) = (vec![thread["name"].as_str().unwrap()], index(&sample[0]));
            while let Some(stack) = next {
                let row = &thread["stackTable"]["data"][stack];
                let frame = &thread["frameTable"]["data"][index(&row[1]).unwrap()];
                names.push(thread["stringTable"][index(&frame[0]).unwrap()].as_str().unwrap());
                next = index(&row[0]);
                assert!(next < Some(stack), "a prefix must come first");
            }
            stacks.push(names);
        }
    }
    stacks
}
