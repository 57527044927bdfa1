# UNTESTED: no OpenWrt has built this. docs/installing.md says how to use it.
include $(TOPDIR)/rules.mk

PKG_NAME:=perfcore
# The checkout that holds this file.
PERFCORE_CHECKOUT:=$(abspath $(dir $(realpath $(CURDIR)/Makefile))../..)
PKG_VERSION:=$(shell sed -n 's/^version = "\(.*\)"/\1/p' $(PERFCORE_CHECKOUT)/Cargo.toml)
PKG_RELEASE:=1
PKG_LICENSE:=MIT OR Apache-2.0
PKG_LICENSE_FILES:=LICENSE-MIT LICENSE-APACHE
PKG_BUILD_DEPENDS:=rust/host

include $(INCLUDE_DIR)/package.mk
include $(TOPDIR)/feeds/packages/lang/rust/rust-package.mk

define Package/perfcore
  SECTION:=devel
  CATEGORY:=Development
  TITLE:=Counts, records and reports Linux perf events
  DEPENDS:=$(RUST_ARCH_DEPENDS) +@KERNEL_PERF_EVENTS
endef

# .cargo chooses linkers for the static binaries, and OpenWrt has its own.
define Build/Prepare
	git -C $(PERFCORE_CHECKOUT) archive HEAD | $(TAR) -x -C $(PKG_BUILD_DIR)
	rm -r $(PKG_BUILD_DIR)/.cargo
endef

# A router has little flash, so the optional features are left out.
define Build/Compile
	$(call Build/Compile/Cargo,cli,--no-default-features)
endef

define Package/perfcore/install
	$(INSTALL_DIR) $(1)/usr/bin
	$(INSTALL_BIN) $(PKG_INSTALL_DIR)/bin/perfcore $(1)/usr/bin/
endef

$(eval $(call BuildPackage,perfcore))
