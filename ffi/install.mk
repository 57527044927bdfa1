# libperfcore and `make install`. docs/c-library.md describes the variables.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
LIBRARY ?= full
TARGET ?=
CROSS_COMPILE ?=
OBJCOPY ?= $(CROSS_COMPILE)objcopy
NM ?= $(OBJCOPY:objcopy=nm)
CBINDGEN ?= cbindgen
HEADER ?= include/perfcore.h
RUSTC ?= rustc
PERFCORE ?= $(CARGO_TARGET_DIR)/release/perfcore
# A program that runs on this machine, to write the manual pages and the completions.
HOST_PERFCORE ?= $(PERFCORE)
PKG_CONFIG_PREFIX ?= $(PREFIX)
ifeq ($(origin CC),default)
CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif
ifeq ($(origin LD),default)
LD = $(CROSS_COMPILE)ld
endif
ifeq ($(origin AR),default)
AR = $(CROSS_COMPILE)ar
endif

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# The ABI only grows, so this never changes.
SONAME = libperfcore.so.1

TRIPLE = $(or $(TARGET),$(shell $(RUSTC) --print host-tuple))
OUT = $(CARGO_TARGET_DIR)/library/$(TRIPLE)-$(LIBRARY)
# Without an operating system there is no shared library, and size matters most.
SHARED ?= $(if $(findstring -none,$(TRIPLE)),no,yes)
OPT_LEVEL ?= $(if $(findstring -none,$(TRIPLE)),s,3)

full.features = default
strict.features = strict
LIBRARY_FEATURES ?= $(or $($(LIBRARY).features),$(error LIBRARY must be full or strict))

# musl has no unwinder, which Rust's standard library refers to. Rust brings one.
ifneq ($(findstring -musl,$(TRIPLE)),)
full.bundled = $(shell $(RUSTC) --print target-libdir --target $(TRIPLE))/self-contained/libunwind.a
else ifneq ($(findstring -android,$(TRIPLE)),)
full.system = -ldl
else
full.system = -lpthread -ldl
endif

SYSTEM_LIBS = $($(LIBRARY).system)
SHARED_FLAGS = -Wl,--gc-sections,-z,defs,-z,relro,-z,now
# Android 15 may have pages of 16 KiB, and older NDKs align for 4.
ifneq ($(findstring -android,$(TRIPLE)),)
SHARED_FLAGS += -Wl,-z,max-page-size=16384,-z,common-page-size=16384
endif
# lld knows this only since version 19.
UNGROUP = $(shell $(LD) --help | grep -om1 -e --force-group-allocation)
# On MIPS and RISC-V, GNU ld 2.40 spoils relocations when it drops sections from an object, and the
# sections of attributes must be merged. There it is the program's link that drops what is unused.
SECTIONS = $(if $(filter mips% riscv%,$(TRIPLE)),$(foreach kind,text rodata data,'--unique=.$(kind).*'),--gc-sections --unique)
# MIPS reaches local symbols by other relocations than global ones, so there they get a prefix instead.
HIDE = $(if $(filter mips%,$(TRIPLE)),--redefine-syms "$(OUT)/renamed",--keep-global-symbols "$(OUT)/exports")

FILL = sed -e 's|@VERSION@|$(VERSION)|g' -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@PKG_CONFIG_PREFIX@|$(PKG_CONFIG_PREFIX)|g' \
	-e 's|@PREFIX_TO_LIBDIR@|$(shell realpath -ms --relative-to="$(PREFIX)" "$(LIBDIR)")|g' \
	-e 's|@SONAME@|$(SONAME)|g' -e 's|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|g' \
	-e 's|@LIBDIR_TO_PREFIX@|$(shell realpath -ms --relative-to="$(LIBDIR)" "$(PREFIX)")|g'

.PHONY: library-object library header install install-library install-program

# For CMakeLists.txt.
print-%:
	@echo '$($*)'

# The library is one object, in which only perfcore_* is global. So no symbol of Rust's clashes
# with those of another Rust library, and nothing unused is carried along. A libunwind that gcc
# built has "unique" symbols, which can be made local only once they are weak.
library-object:
	CARGO_PROFILE_DIST_OPT_LEVEL=$(OPT_LEVEL) $(CARGO) rustc --locked --profile dist \
		--package perfcore-ffi --crate-type staticlib --target-dir "$(CARGO_TARGET_DIR)" \
		$(if $(TARGET),--target $(TARGET)) --no-default-features --features "$(LIBRARY_FEATURES)" \
		$(if $(IS_RELEASE),$(call rust_flags,$(TRIPLE)))
	mkdir -p "$(OUT)"
	cp "$(CARGO_TARGET_DIR)/$(TARGET)/dist/libperfcore_ffi.a" "$(OUT)/rust.a"
	grep -o 'perfcore_[a-z_]*(' include/perfcore.h | tr -d '(' >"$(OUT)/declared"
	LC_ALL=C grep -aowFf "$(OUT)/declared" "$(OUT)/rust.a" | sort -u >"$(OUT)/exports"
	$(LD) -r $(SECTIONS) $(UNGROUP) -S $$(sed 's/^/-u /' "$(OUT)/exports") \
		-o "$(OUT)/linked.o" "$(OUT)/rust.a" $($(LIBRARY).bundled)
	$(OBJCOPY) --wildcard --weaken-symbol '_ZN9libunwind*' "$(OUT)/linked.o"
ifneq ($(filter mips%,$(TRIPLE)),)
	$(OBJCOPY) -R .llvmbc "$(OUT)/linked.o"
	$(NM) -g --defined-only -P "$(OUT)/linked.o" | cut -d' ' -f1 | grep -vxFf "$(OUT)/exports" | \
		sed 's/.*/& __perfcore.&/' >"$(OUT)/renamed"
endif
	$(OBJCOPY) -R .llvmbc -R .llvmcmd -R .llvm_addrsig $(HIDE) "$(OUT)/linked.o" "$(OUT)/perfcore.o"
	rm "$(OUT)/rust.a" "$(OUT)/linked.o"

library: library-object
	rm -f $(OUT)/libperfcore.a
	$(AR) rcsD $(OUT)/libperfcore.a $(OUT)/perfcore.o
ifeq ($(SHARED),yes)
	$(CC) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script=ffi/install/exports.map \
		$(SHARED_FLAGS) -o $(OUT)/$(SONAME) $(OUT)/perfcore.o $(SYSTEM_LIBS)
endif

header:
	$(CBINDGEN) --quiet --config ffi/cbindgen.toml --output $(HEADER) ffi/src/lib.rs

install: install-library install-program

install-library: library
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(LIBDIR)/cmake/perfcore" \
		"$(DESTDIR)$(PREFIX)/include" "$(DESTDIR)$(PREFIX)/share/man/man3"
	install -m 644 include/perfcore.h include/perfcore.hpp "$(DESTDIR)$(PREFIX)/include"
	install -m 644 $(OUT)/libperfcore.a "$(DESTDIR)$(LIBDIR)"
ifeq ($(SHARED),yes)
	install -m 755 $(OUT)/$(SONAME) "$(DESTDIR)$(LIBDIR)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libperfcore.so"
endif
	for name in perfcore.pc perfcore-config.cmake perfcore-config-version.cmake perfcore.3; do \
		$(FILL) ffi/install/$$name.in >$(OUT)/$$name || exit; done
	install -m 644 $(OUT)/perfcore.pc "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 $(OUT)/*.cmake "$(DESTDIR)$(LIBDIR)/cmake/perfcore"
	install -m 644 $(OUT)/perfcore.3 "$(DESTDIR)$(PREFIX)/share/man/man3"

MANUAL = $(CARGO_TARGET_DIR)/manual/$(TRIPLE)
SHARE = $(DESTDIR)$(PREFIX)/share

install-program:
ifeq ($(origin PERFCORE),file)
	$(CARGO) build --locked --release --package perfcore
endif
	install -D $(PERFCORE) "$(DESTDIR)$(PREFIX)/bin/perfcore"
	rm -rf $(MANUAL)
	$(HOST_PERFCORE) help --man $(MANUAL)
	$(HOST_PERFCORE) help --completions $(MANUAL)
	install -D -m 644 -t "$(SHARE)/man/man1" $(MANUAL)/*.1
	install -D -m 644 $(MANUAL)/perfcore.bash "$(SHARE)/bash-completion/completions/perfcore"
	install -D -m 644 -t "$(SHARE)/zsh/site-functions" $(MANUAL)/_perfcore
	install -D -m 644 -t "$(SHARE)/fish/vendor_completions.d" $(MANUAL)/perfcore.fish
