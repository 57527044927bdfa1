# UNTESTED: no BitBake has read this. docs/installing.md says how to use it.
SUMMARY = "Counts, records and reports Linux perf events"
LICENSE = "MIT | Apache-2.0"
LIC_FILES_CHKSUM = "file://LICENSE-MIT;md5=2303af33daf5e3c670ae6c0727d495b5 \
                    file://LICENSE-APACHE;md5=3b83ef96387f14655fc854ddc3c6bd57"

# Set these two in local.conf: git://HOST/PATH;protocol=https;branch=BRANCH, and a commit.
SRC_URI = "${PERFCORE_GIT}"
SRCREV = "${PERFCORE_COMMIT}"

inherit cargo cargo-update-recipe-crates

# `bitbake -c update_crates perfcore` writes this from Cargo.lock.
include ${BPN}-crates.inc

CARGO_BUILD_FLAGS += "--package perfcore --no-default-features --features portable"
