//! What Android's simpleperf stores about a recording in its own feature section.

use crate::bytes::Bytes;

/// The keys and values, such as `simpleperf_version` and `product_props`.
pub fn meta_info(mut section: Bytes<'_>) -> impl Iterator<Item = (&[u8], &[u8])> {
    core::iter::from_fn(move || Some((section.c_string()?, section.c_string()?)))
}

/// The name, `kind` and `config` of each event.
pub(super) fn event_names(section: Bytes<'_>) -> impl Iterator<Item = (&[u8], u32, u64)> {
    fn number<T: core::str::FromStr>(field: &[u8]) -> Option<T> {
        str::from_utf8(field).ok()?.parse().ok()
    }
    let lists = meta_info(section).filter(|&(key, _)| key == b"event_type_info");
    lists.flat_map(|(_, list)| list.split(|&byte| byte == b'\n')).filter_map(|line| {
        let mut fields = line.rsplitn(3, |&byte| byte == b',');
        let (config, kind) = (number(fields.next()?)?, number(fields.next()?)?);
        Some((fields.next()?, kind, config))
    })
}
