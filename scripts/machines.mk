# All the machines that tscript knows, the one that builds, and the one to build for. Part of the Makefile and of build.mk.

MACHINES := $(patsubst arch/%/arch.mk,%,$(wildcard arch/*/arch.mk))
include $(MACHINES:%=arch/%/arch.mk)
# By its folder's name, that of `uname -m`, or Debian's
machine_named = $(firstword $(foreach machine,$(MACHINES), \
    $(if $(filter $(1) $(1)-%,$(machine) $($(machine)_TRIPLE) $($(machine)_PACKAGES)),$(machine))))
BUILDER := $(call machine_named,$(shell uname -m))
MACHINE := $(if $(ARCH),$(call machine_named,$(ARCH)),$(BUILDER))
ifeq ($(MACHINE),)
$(error tscript builds for $(MACHINES), and not for $(or $(ARCH),$(shell uname -m)))
endif
OTHER_MACHINES := $(filter-out $(MACHINE),$(MACHINES))
# Empty unless that takes a cross compiler
CROSS := $(filter-out $(BUILDER),$(MACHINE))
