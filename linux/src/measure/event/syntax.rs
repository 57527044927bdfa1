//! Splits an event list into its parts, without asking what they mean.
//!
//! ```text
//! list   = (event | [name] "{" event {"," event} "}" [":" modifiers]) {"," ...}
//! event  = name [":" modifiers] | system ":" name [":" modifiers] | name "/" terms "/" [modifiers]
//!        | "mem:" address ["/" length] [":" access] [":" modifiers | "/" terms "/" [modifiers]]
//! ```

/// One event as it was written.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Written<'a> {
    pub text: &'a str,
    /// All that comes before the terms, or without terms the same as `text`.
    pub head: &'a str,
    pub terms: Option<&'a str>,
    /// What follows the terms.
    pub modifiers: &'a str,
}

/// Events that are scheduled together. One outside braces is a group of its own.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct WrittenGroup<'a> {
    pub events: Vec<Written<'a>>,
    pub is_braced: bool,
    pub modifiers: &'a str,
}

type Parsed<T> = Result<T, &'static str>;

pub(super) fn parse_list(list: &str) -> Parsed<Vec<WrittenGroup<'_>>> {
    split_at_commas(list)?.into_iter().map(parse_group).collect()
}

fn split_at_commas(text: &str) -> Parsed<Vec<&str>> {
    let (mut parts, mut start, mut in_terms, mut in_group) = (Vec::new(), 0, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'/' if !in_terms && starts_length(text, at) => {}
            b'/' => in_terms = !in_terms,
            _ if in_terms => {}
            b'{' if in_group => return Err("groups cannot be nested"),
            b'}' if !in_group => return Err("a '}' has no '{'"),
            b'{' | b'}' => in_group = !in_group,
            b',' if !in_group => parts.push(text[std::mem::replace(&mut start, at + 1)..at].trim()),
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    match (in_terms, in_group) {
        (true, _) => Err("a '/' is missing after the terms"),
        (_, true) => Err("a '}' is missing"),
        _ => Ok(parts),
    }
}

fn parse_group(text: &str) -> Parsed<WrittenGroup<'_>> {
    let Some((_, rest)) = text.split_once('{').filter(|(name, _)| !name.contains('/')) else {
        return Ok(WrittenGroup {
            events: vec![parse_event(text)?],
            is_braced: false,
            modifiers: "",
        });
    };
    let (members, after) = rest.rsplit_once('}').ok_or("a '}' is missing")?;
    let modifiers = after.strip_prefix(':').or(after.is_empty().then_some(""));
    Ok(WrittenGroup {
        events: split_at_commas(members)?.into_iter().map(parse_event).collect::<Parsed<_>>()?,
        is_braced: true,
        modifiers: modifiers.ok_or("only ':' and modifiers may follow a '}'")?,
    })
}

fn parse_event(text: &str) -> Parsed<Written<'_>> {
    let slash = text.match_indices('/').map(|it| it.0).find(|&at| !starts_length(text, at));
    let head = &text[..slash.unwrap_or(text.len())];
    if head.is_empty() {
        return Err("an event's name is missing");
    }
    let mut parts = text[head.len()..].splitn(3, '/').skip(1);
    let (terms, modifiers) = (parts.next(), parts.next().unwrap_or(""));
    Ok(Written { text, head, terms, modifiers: modifiers.strip_prefix(':').unwrap_or(modifiers) })
}

/// What follows `mem:`, if the event is a breakpoint. No tracepoint's name starts with a digit.
pub(super) fn breakpoint(head: &str) -> Option<&str> {
    head.strip_prefix("mem:").filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

/// Whether the slash at `at` comes before the length of a breakpoint, and not before terms.
fn starts_length(text: &str, at: usize) -> bool {
    let address = text[..at].trim_end_matches(|it: char| it.is_ascii_alphanumeric());
    address.ends_with("mem:") && text[at + 1..].starts_with(|first: char| first.is_ascii_digit())
}

/// Each `name=value` or bare `name` of a list of terms.
pub(super) fn terms(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split(',').map(str::trim).filter(|term| !term.is_empty()).map(|term| {
        match term.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value.trim())),
            None => (term, None),
        }
    })
}

/// A decimal number, or a hexadecimal one after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The number in a raw event's name, such as `r1a8`.
pub(super) fn raw_number(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}
