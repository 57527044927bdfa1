# A tag such as v0.2.0 becomes a draft release with the archives of `make dist`. A run by hand only builds them.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # tools/add-rust-target needs root on Debian. Equal archives need this same Rust.
    container: rust:1.95.0-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Trust the checkout, whose last commit dates the archives
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Compare the tag with the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(make -s print-VERSION)"
      - name: Install the tools and the targets
        run: |
          apt-get -qq update
          apt-get -qq install -y --no-install-recommends jq musl dpkg-dev debian-archive-keyring \
            binutils-aarch64-linux-gnu binutils-arm-linux-gnueabihf binutils-arm-linux-gnueabi \
            binutils-i686-linux-gnu binutils-riscv64-linux-gnu binutils-mipsel-linux-gnu
          # rustup has no library for MIPS, so add-rust-target builds one from these sources.
          rustup component add rust-src
          make -s print-TARGETS | xargs tools/add-rust-target
      - name: Build
        run: |
          make dist
          dist/x86_64-unknown-linux-musl/perfcore --version
      - uses: actions/upload-artifact@v4
        with:
          name: archives
          path: |
            dist/*.tar.gz
            dist/SHA256SUMS
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archives
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum --check SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "perfcore ${GITHUB_REF_NAME#v}" \
            --notes "CHANGELOG.md has the changes, and docs/installing.md says which file to take." ./*.tar.gz SHA256SUMS
