//! A build says which feature it lacks. Run with `--no-default-features`, and with each feature.

use perfcore_core::decompress::decompress;
use perfcore_core::{Error, Heap};

#[test]
fn a_codec_is_missing_exactly_when_its_feature_is() {
    for (feature, is_built, magic) in [
        ("gzip", cfg!(feature = "gzip"), &b"\x1f\x8b"[..]),
        ("xz", cfg!(feature = "xz"), b"\xfd7zXZ\0"),
        ("zstd", cfg!(feature = "zstd"), b"\x28\xb5\x2f\xfd"),
    ] {
        let error = decompress(&Heap::global(), magic, 100).unwrap_err();
        assert_eq!(error == Error::NotBuilt(feature), !is_built, "{error}");
    }
}
