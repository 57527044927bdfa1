//! What stands in for the codecs that a build leaves out.

#[cfg(not(feature = "gzip"))]
pub(super) mod deflate {
    use crate::collections::Vec;
    use crate::decompress::ByteSink;
    use crate::{Error, Heap, Result};

    pub use self::read_gzip as read_zlib;

    pub fn read_gzip(_: &Heap, _: &[u8], _: &mut ByteSink<'_>) -> Result<()> {
        Err(Error::NotBuilt("gzip"))
    }

    /// Fails, since this build lacks the `gzip` feature.
    pub fn gzip(_: &Heap, _: &[u8]) -> Result<Vec<u8>> {
        Err(Error::NotBuilt("gzip"))
    }
}

#[cfg(not(feature = "xz"))]
pub(super) mod xz {
    use crate::decompress::ByteSink;
    use crate::{Error, Heap, Result};

    pub fn read(_: &Heap, _: &[u8], _: &mut ByteSink<'_>) -> Result<()> {
        Err(Error::NotBuilt("xz"))
    }
}

#[cfg(not(feature = "zstd"))]
pub(super) mod zstd {
    use crate::decompress::ByteSink;
    use crate::{Error, Heap, Result};

    pub fn read(_: &Heap, _: &[u8], _: &mut ByteSink<'_>) -> Result<()> {
        Err(Error::NotBuilt("zstd"))
    }

    /// Reads nothing, since this build lacks the `zstd` feature.
    #[derive(Debug)]
    pub struct ZstdStream(());

    impl ZstdStream {
        /// A stream that refuses all input.
        pub fn new(_: &Heap) -> Self {
            ZstdStream(())
        }

        /// Fails.
        pub fn feed(&mut self, _: &[u8], _: &mut ByteSink<'_>) -> Result<()> {
            Err(Error::NotBuilt("zstd"))
        }

        /// Succeeds, since no input was taken.
        pub fn finish(&self) -> Result<()> {
            Ok(())
        }
    }

    /// Cannot be made, since this build lacks the `zstd` feature.
    #[derive(Debug)]
    pub struct ZstdCompressor(core::convert::Infallible);

    impl ZstdCompressor {
        /// Fails.
        pub fn new(_: &Heap) -> Result<Self> {
            Err(Error::NotBuilt("zstd"))
        }

        /// Cannot be called.
        pub fn compress(&mut self, _: &[u8], _: &mut ByteSink<'_>) -> Result<()> {
            match self.0 {}
        }
    }
}
