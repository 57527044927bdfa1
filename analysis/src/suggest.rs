//! Guesses what a misspelt word was meant to be.

use perfcore_core::escape::Text;

/// Text such as ` (did you mean cycles?)` to append to a message, or nothing if no word is near.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|word| (distance(given.as_bytes(), word.as_bytes()), word));
    match scored.min_by_key(|&(distance, _)| distance) {
        Some((distance, word)) if distance <= given.trim_start_matches('-').len().div_ceil(3) => {
            format!(" (did you mean {}?)", Text(word.as_bytes()))
        }
        _ => String::new(),
    }
}

/// The fewest insertions, deletions and replacements that turn `from` into `to`.
fn distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (done, from_byte) in from.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, to_byte) in to.iter().enumerate() {
            let replaced = diagonal + usize::from(!from_byte.eq_ignore_ascii_case(to_byte));
            diagonal = row[at + 1];
            row[at + 1] = replaced.min(diagonal + 1).min(row[at] + 1);
        }
    }
    row[to.len()]
}
