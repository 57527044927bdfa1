//! Reads numbers with a fraction. The standard library's parser and its table would take 16 kB of
//! each static binary.

/// A number such as `0.5`, `-3` or `6.1e-5`. Past 15 digits, its last bits may be off.
pub fn parse_decimal(text: &str) -> Option<f64> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    if whole.len() + fraction.len() == 0 || exponent.unsigned_abs() > 300 {
        return None;
    }
    let mut value = 0.0;
    for digit in whole.chars().chain(fraction.chars()) {
        value = value * 10.0 + f64::from(digit.to_digit(10)?);
    }
    let power = (0..exponent.unsigned_abs()).fold(1.0, |power, _| power * 10.0);
    value = if exponent < 0 { value / power } else { value * power };
    Some(if number.starts_with('-') { -value } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let letters = (0..random.usize(..7)).map(|_| random.choice(*b"0123456789..-+e x"));
            let text = String::from_iter(letters.flatten().map(char::from));
            let exponent = text.split_once('e').and_then(|(_, it)| it.parse::<i32>().ok());
            if exponent.is_none_or(|it| it.abs() < 18) {
                assert_eq!(parse_decimal(&text), text.parse().ok(), "{text}");
            }
        }
        // The unit of Intel's energy counters.
        let joules = parse_decimal("2.3283064365386962890625e-10").unwrap();
        assert!((joules * 2f64.powi(32) - 1.0).abs() < 1e-14);
    }
}
