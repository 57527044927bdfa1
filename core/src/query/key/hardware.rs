//! What the keys about branches and about accesses to memory share.

use super::{Code, Definition, Key, KeySource, KeyValue, NAME, Texts};
use crate::Result;
use crate::format::{DataSource, DataSourcePart};
use crate::module::Frame;
use crate::profile::{ReadTag, TagSource, View};

/// A key whose value is a number in each sample.
pub(super) const fn number(heading: &'static str, read: ReadTag) -> Definition {
    Definition {
        heading,
        source: KeySource::Sample(read, Texts::number),
        is_number: true,
        show: |field, f| write!(f, "{}", field.number()),
        ..NAME
    }
}

/// A key whose value is a word about each branch.
pub(super) const fn of_branch(heading: &'static str, read: ReadTag) -> Definition {
    let source =
        KeySource::Sample(read, |texts, view, tag| texts.named(view.profile.tags.text(tag)));
    Definition { heading, source, is_of_branch: true, ..NAME }
}

/// A key whose value is a part of each sample's data source.
pub(super) const fn of_access(
    heading: &'static str,
    name: fn(&mut Texts, &mut View<'_>, u64) -> Result<KeyValue>,
) -> Definition {
    Definition { heading, source: KeySource::Sample(read_data_source, name), ..NAME }
}

pub(super) fn read_source(source: &mut TagSource<'_, '_>) -> Result<Option<u64>> {
    source.branch().map_or(Ok(None), |branch| source.frame(source.frame_at(branch.from)))
}

/// The same where only the module counts, which takes one tag for each module and not each address.
pub(super) fn read_module(
    source: &mut TagSource<'_, '_>,
    address: Option<u64>,
) -> Result<Option<u64>> {
    address
        .map_or(Ok(None), |address| source.frame(Frame { offset: 0, ..source.frame_at(address) }))
}

fn read_data_source(source: &mut TagSource<'_, '_>) -> Result<Option<u64>> {
    Ok(Some(source.sample.fields.data_source.unwrap_or(DataSource::UNKNOWN.0)))
}

impl Texts {
    /// The value that a key about code has at the place in a tag.
    pub(super) fn at_place(&mut self, view: &mut View<'_>, tag: u64, key: Key) -> Result<KeyValue> {
        let (Some(frame), KeySource::Code(extract)) =
            (view.profile.tags.place(tag), key.definition().source)
        else {
            return self.named(view.profile.tags.text(tag));
        };
        let mut code = Code { frame, site: None, host: None };
        if key != Key::Module {
            let [innermost, host] = view.sites.ends(&mut view.namer, frame)?;
            (code.site, code.host) =
                (Some(if key == Key::SourceLine { innermost } else { host }), Some(host));
        }
        extract(self, view, code)
    }

    pub(super) fn of_data_source(&mut self, tag: u64, part: DataSourcePart) -> Result<KeyValue> {
        let value = self.joined(b"", format_args!("{}", DataSource(tag).part(part)), 0)?;
        Ok(KeyValue { suffix_len: 0, ..value })
    }
}
