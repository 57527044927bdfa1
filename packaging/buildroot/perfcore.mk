# UNTESTED: no Buildroot has built this. docs/installing.md says how to use it.

# The checkout that holds this file, with its crates vendored.
PERFCORE_SITE := $(abspath $(dir $(realpath $(lastword $(MAKEFILE_LIST))))../..)
PERFCORE_SITE_METHOD = local
PERFCORE_OVERRIDE_SRCDIR_RSYNC_EXCLUSIONS = --exclude /target --exclude /dist
PERFCORE_LICENSE = MIT or Apache-2.0
PERFCORE_LICENSE_FILES = LICENSE-MIT LICENSE-APACHE

PERFCORE_CARGO_BUILD_OPTS = --package perfcore --no-default-features --features portable

# Cargo cannot install from the top of a workspace.
define PERFCORE_INSTALL_TARGET_CMDS
	$(INSTALL) -D -m 755 $(@D)/target/$(RUSTC_TARGET_NAME)/$(if $(BR2_ENABLE_DEBUG),debug,release)/perfcore \
		$(TARGET_DIR)/usr/bin/perfcore
endef

define PERFCORE_LINUX_CONFIG_FIXUPS
	$(call KCONFIG_ENABLE_OPT,CONFIG_PERF_EVENTS)
endef

$(eval $(cargo-package))
