# `make dist`: the archives of a release. docs/installing.md describes them.

# The C library is put together by each machine's GNU binutils.
x86_64-unknown-linux-musl.binutils = x86_64-linux-gnu-
aarch64-unknown-linux-musl.binutils = aarch64-linux-gnu-
armv7-unknown-linux-musleabihf.binutils = arm-linux-gnueabihf-
armv5te-unknown-linux-musleabi.binutils = arm-linux-gnueabi-
i686-unknown-linux-musl.binutils = i686-linux-gnu-
riscv64gc-unknown-linux-musl.binutils = riscv64-linux-gnu-
mipsel-unknown-linux-musl.binutils = mipsel-linux-gnu-

SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),0)
STAGE = $(CARGO_TARGET_DIR)/stage
# The folders in the two archives of the target `$*`.
PROGRAM_FOLDER = perfcore-$(VERSION)-$*
LIBRARY_FOLDER = libperfcore-$(VERSION)-$*
ARCHIVES = $(foreach target,$(sort $(TARGETS)),$(addsuffix -$(VERSION)-$(target).tar.gz,perfcore libperfcore))

.PHONY: dist dist-writer $(TARGETS:%=dist-%) $(TARGETS:%=can-dist-%)

dist: $(TARGETS:%=can-dist-%) $(TARGETS:%=dist-%)
	cd $(DIST) && sha256sum $(ARCHIVES) >SHA256SUMS

# Fails at once, and not after minutes of building.
$(TARGETS:%=can-dist-%): can-dist-%:
	@libraries=$$($(RUSTC) --print target-libdir --target $*) && \
		{ grep -qsF "$(STD_SOURCES)" "$$libraries"/libcore-*.rlib; [ $$? = 1 ]; } || \
		{ echo "Rust's library for $* is missing, or holds this machine's paths; run tools/add-rust-target $*" >&2; exit 1; }
	@for program in $($*.binutils)ld jq; do command -v $$program >/dev/null || \
		{ echo "$$program is missing; on Debian, install jq and binutils-$(subst _,-,$($*.binutils:-=))" >&2; exit 1; }; done

# The targets' binaries may not run here, so another writes their manual.
dist-writer:
	$(CARGO) build --locked --package perfcore --target-dir $(STAGE)/writer --no-default-features \
		--features "$(FEATURES) upkeep" --config 'profile.dev.package."*".opt-level=0'

# Nothing of the builder goes in: not its time, users, umask or order of files.
archive = tar -c -C $(STAGE) -f $(STAGE)/$(1).tar --format=ustar --sort=name --mtime=@$(SOURCE_DATE_EPOCH) \
	--owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s $(1) && gzip -9n <$(STAGE)/$(1).tar >$(DIST)/$(1).tar.gz

$(TARGETS:%=dist-%): dist-%: can-dist-% % dist-writer
	rm -rf $(DIST)/SHA256SUMS $(STAGE)/$(PROGRAM_FOLDER) $(STAGE)/$(LIBRARY_FOLDER)
	$(MAKE) install-program TARGET=$* DESTDIR=$(STAGE)/$(PROGRAM_FOLDER) PREFIX=/ \
		PERFCORE=$(DIST)/$*/perfcore HOST_PERFCORE=$(STAGE)/writer/debug/perfcore
	env -u RUSTFLAGS $(MAKE) install-library TARGET=$* DESTDIR=$(STAGE)/$(LIBRARY_FOLDER)/ PREFIX=. LIBDIR=./lib \
		IS_RELEASE=yes SHARED=no CROSS_COMPILE=$($*.binutils) 'PKG_CONFIG_PREFIX=$$$${pcfiledir}/../..'
	packaging/gather-licences $(STAGE)/$(PROGRAM_FOLDER)/share/licenses/perfcore $* perfcore "$(call features_of,$*)"
	packaging/gather-licences $(STAGE)/$(LIBRARY_FOLDER)/share/licenses/libperfcore $* perfcore-ffi "$(LIBRARY_FEATURES)"
	$(call archive,$(PROGRAM_FOLDER))
	$(call archive,$(LIBRARY_FOLDER))
