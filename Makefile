# docs/installing.md describes `make static` and `make dist`.
# Add each target first: rustup target add TARGET, or tools/add-rust-target TARGET
TARGETS ?= x86_64-unknown-linux-musl aarch64-unknown-linux-musl armv7-unknown-linux-musleabihf \
	armv5te-unknown-linux-musleabi i686-unknown-linux-musl riscv64gc-unknown-linux-musl mipsel-unknown-linux-musl
MINIMAL_TARGETS ?= $(TARGETS)
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

FEATURES ?= portable
PROFILE ?= dist
DIST ?= dist

# Each binary has its own machine's disassembler. Only the one for hosts has room for all the others.
x86_64-unknown-linux-musl.disassemblers = disasm-x86 disasm-riscv
i686-unknown-linux-musl.disassemblers = disasm-x86
riscv64gc-unknown-linux-musl.disassemblers = disasm-riscv
# FEATURES on the command line is the whole set.
features_of = $(FEATURES) $(if $(findstring command,$(origin FEATURES)),,$($(1).disassemblers))

# A stripped binary that aborts on panic has no use for unwind tables.
SMALL = -Cforce-unwind-tables=no -Clinker=rust-lld -Clink-arg=--icf=all -Clink-arg=-O2
SMALL += -Clink-arg=--script=cli/no-unwind-tables.ld
# cli/src/runtime/backtrace.rs replaces one function of libunwind, whose other parts the linker reads too.
SMALL += --cfg no_unwind_tables -Clink-arg=--allow-multiple-definition
# Only the core is built for speed. Its hot paths are marked `#[inline]`, and the rest need not be
# copied or unrolled: this saves 160 kB, and costs 2% of a report's time.
SMALL += -Cllvm-args=-inlinedefault-threshold=60 -Cllvm-args=-unroll-runtime=false
# Rust links the ARM targets at fixed addresses anyway. It saves 230 kB of relocations.
x86_64-unknown-linux-musl i686-unknown-linux-musl: SMALL += -Crelocation-model=static
# Every ARMv7 core runs Thumb-2, which is a quarter smaller. rustc warns that the flag is unstable.
armv7-unknown-linux-musleabihf: SMALL += -Ctarget-feature=+thumb-mode

# The messages of panics name source files. These flags give them the same names on every machine.
CRATE_SOURCES = $(or $(CARGO_HOME),$(HOME)/.cargo)/registry/src
STD_SOURCES = $(shell $(RUSTC) --print sysroot)/lib/rustlib/src/rust
REMAP = '--remap-path-prefix=$(CRATE_SOURCES)=/crates', \
	'--remap-path-prefix=$(STD_SOURCES)=/rustc/$(shell $(RUSTC) -vV | sed -n 's/^commit-hash: //p')'

# Unlike RUSTFLAGS, this adds to the flags in .cargo/config.toml, and allows a space in a path.
rust_flags = --config "target.$(1).rustflags=[$(foreach flag,$(2),'$(flag)',) $(REMAP)]"

.PHONY: static minimal bench bench-library $(TARGETS)

static: $(TARGETS)

# No optional feature, and size before speed. These flags turn repeated instructions, the saving
# of registers, and functions that differ only in constants into shared functions.
minimal: export RUSTFLAGS += -Cllvm-args=-enable-machine-outliner=always -Cllvm-args=-machine-outliner-reruns=4
minimal: export RUSTFLAGS += -Cllvm-args=-homogeneous-prolog-epilog -Cllvm-args=-enable-global-merge-func
minimal:
	$(MAKE) static FEATURES= PROFILE=minimal DIST=$(DIST)/minimal TARGETS="$(MINIMAL_TARGETS)"

$(TARGETS):
	env -u RUSTFLAGS $(CARGO) build --locked --profile $(PROFILE) --package perfcore --target $@ \
		--no-default-features --features "$(call features_of,$@)" $(call rust_flags,$@,$(SMALL) $(RUSTFLAGS))
	install -D $(CARGO_TARGET_DIR)/$@/$(PROFILE)/perfcore $(DIST)/$@/perfcore

RECORDINGS ?= $(CARGO_TARGET_DIR)/recordings

$(RECORDINGS)/dwarf.data:
	tools/make-recordings $(RECORDINGS)

BENCH_TARGET = x86_64-unknown-linux-musl

bench: $(RECORDINGS)/dwarf.data bench-library
	tools/add-rust-target $(BENCH_TARGET)
	$(MAKE) $(BENCH_TARGET)
	$(CARGO) build --locked --release --package perfcore
	$(CARGO) build --locked --release --manifest-path bench/ordering/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
	PATH="$$(tools/recent-perf --folder):$$PATH" \
		bench/run $(RECORDINGS) $(DIST)/$(BENCH_TARGET)/perfcore $(addprefix $(CARGO_TARGET_DIR)/release/,perfcore ordering) $(BENCH_FLAGS)
	bench/waiting $(DIST)/$(BENCH_TARGET)/perfcore

include ffi/install.mk
include packaging/dist.mk

# The C library beside libunwind and libbacktrace. It needs Debian's libunwind-dev and libc6-dbg.
BENCH_CC = $(CC) -O2 -g -Wall -Wextra -Iinclude
BENCH_LIBS = $(OUT)/$(SONAME) -Wl,-rpath,$(abspath $(OUT)) -pthread

bench-library: library
	$(BENCH_CC) -DPLUGIN -shared -fPIC bench/backtrace.c -o $(OUT)/plugin.so
	$(BENCH_CC) bench/backtrace.c $(BENCH_LIBS) -lunwind -o $(OUT)/backtrace
	@echo "a warm stack, in process"; $(OUT)/backtrace $(OUT)/plugin.so
	$(BENCH_CC) -static bench/naming.c $(OUT)/libperfcore.a $(SYSTEM_LIBS) -lbacktrace -o $(OUT)/naming
	$(CARGO) build --locked --package perfcore
	$(OUT)/naming $(OUT)/backtrace $$($(CC) -print-file-name=libc.so.6) $(CARGO_TARGET_DIR)/debug/perfcore
