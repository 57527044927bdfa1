//! Fills in the feature sections of a [`Metadata`].

use core::ops::Range;

use super::Encoder;
use crate::Result;
use crate::collections::Vec;
use crate::format::{Attr, Event, Feature, Metadata};

impl Metadata {
    /// Sets a feature section to what `write` encodes.
    #[doc(hidden)]
    pub fn encode_feature(
        &mut self,
        feature: Feature,
        write: &mut dyn FnMut(&Metadata, &mut Encoder<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut section = Vec::new(self.heap());
        write(self, &mut Encoder::new(&mut section, self.endian()))?;
        self.set_feature(feature, section)
    }

    /// Sets a feature that is one string, such as [`Feature::HOSTNAME`].
    #[doc(hidden)]
    pub fn set_text(&mut self, feature: Feature, text: &[u8]) -> Result<()> {
        self.encode_feature(feature, &mut |_, out| out.counted_string(text))
    }

    /// Sets the recorder's own arguments.
    #[doc(hidden)]
    pub fn set_command_line(&mut self, words: &[&[u8]]) -> Result<()> {
        self.encode_feature(Feature::CMDLINE, &mut |_, out| {
            out.count(words.len())?;
            words.iter().try_for_each(|word| out.counted_string(word))
        })
    }

    /// Sets the features that store the events' names and groups. Call it once those are final.
    #[doc(hidden)]
    pub fn describe_events(&mut self) -> Result<()> {
        self.encode_feature(Feature::EVENT_DESC, &mut |metadata, out| {
            let attr_size = stored_attr_size(metadata);
            out.count(metadata.events().len())?;
            out.count(attr_size)?;
            metadata.events().iter().try_for_each(|event| {
                out.attr(event, attr_size)?;
                out.count(event.ids().len())?;
                out.counted_string(event.name())?;
                out.words(event.ids().iter().copied())
            })
        })?;
        if groups(self).next().is_none() {
            return Ok(());
        }
        self.encode_feature(Feature::GROUP_DESC, &mut |metadata, out| {
            out.count(groups(metadata).count())?;
            groups(metadata).try_for_each(|members| {
                out.counted_string(b"{anon_group}")?;
                out.count(members.start)?;
                out.count(members.len())
            })
        })
    }
}

fn groups(metadata: &Metadata) -> impl Iterator<Item = Range<usize>> {
    metadata.groups().filter(|members| members.len() > 1)
}

/// The length with which all attributes are stored. It is no longer than their fields need,
/// because Linux perf refuses an attribute that is newer than itself.
pub(super) fn stored_attr_size(metadata: &Metadata) -> usize {
    let needed = |attr: &Attr| match attr {
        Attr { config3: 1.., .. } => Attr::KNOWN_SIZE,
        Attr { sig_data: 1.., .. } => 128,
        Attr { aux_sample_size: 1.., .. } => 120,
        _ => 112,
    };
    metadata.events().iter().map(|event| needed(event.attr())).max().unwrap_or(Attr::MIN_SIZE)
}

impl Encoder<'_> {
    pub(super) fn attr(&mut self, event: &Event, size: usize) -> Result<()> {
        let attr = Attr { size: size as u32, ..*event.attr() };
        self.bytes(&attr.to_bytes(self.endian())[..size])
    }
}
