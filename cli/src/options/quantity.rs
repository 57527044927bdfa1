//! Values that have a unit.

use perfcore_linux::decimal::parse_decimal;

/// A number and its unit, as in `1.5G`.
pub fn quantity(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    Some((parse_decimal(&text[..text.len() - unit.len()])?, unit))
}

/// Bytes, or with a suffix binary thousands of them. It is never 0.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = quantity(text)?;
    let unit = unit.to_ascii_uppercase();
    let power =
        ["", "K", "M", "G"].iter().position(|&known| known == unit.trim_end_matches(['I', 'B']))?;
    let bytes = number * f64::from(1 << (10 * power));
    (1.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}
