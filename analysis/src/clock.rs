//! From the times in a recording to the time of day.

use perfcore_core::format::{Feature, Metadata};

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

/// One instant, as the wall clock and the clock of the samples showed it.
#[derive(Clone, Copy)]
pub struct ReferenceTime {
    /// The `clockid_t` of the samples.
    pub clock_id: u32,
    /// Nanoseconds since 1970, in UTC.
    pub wall: u64,
    /// Nanoseconds on the clock of the samples.
    pub clock: u64,
}

impl ReferenceTime {
    /// From perf's CLOCK_DATA feature.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let mut bytes = metadata.feature_bytes(Feature::CLOCK_DATA);
        bytes.u32().filter(|&version| version == 1)?;
        Some(ReferenceTime { clock_id: bytes.u32()?, wall: bytes.u64()?, clock: bytes.u64()? })
    }

    /// A sample's time in nanoseconds since 1970.
    pub fn wall_time(&self, time: u64) -> Option<u64> {
        (i128::from(self.wall) + i128::from(time) - i128::from(self.clock)).try_into().ok()
    }
}

/// A time zone.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Zone {
    Utc,
    Local,
}

/// Nanoseconds since 1970 as `["2026-03-01", "23:59:58"]`, if the C library can hold them.
pub fn date_and_time(wall: u64, zone: Zone) -> Option<[String; 2]> {
    let seconds = (wall / SECOND).try_into().ok()?;
    let convert = match zone {
        Zone::Utc => libc::gmtime_r,
        Zone::Local => libc::localtime_r,
    };
    // SAFETY: a `tm` may be all zeros, and the call returns null or the `tm` that it has filled in.
    let parts = unsafe {
        let mut parts = std::mem::zeroed();
        *convert(&raw const seconds, &raw mut parts).as_ref()?
    };
    Some([
        format!("{}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday),
        format!("{:02}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec),
    ])
}
