# Building for another machine, with Debian's cross compiler and that machine's packages unpacked. Part of build.mk.

override BUILD := $(BUILD)/$(MACHINE)
SYSROOT := $(abspath $(IMAGES))/sysroot-$(MACHINE)
TRIPLE := $($(MACHINE)_TRIPLE)
CC := $(TRIPLE)-gcc --sysroot=$(SYSROOT)
CXX := $(TRIPLE)-g++ --sysroot=$(SYSROOT)
AR := $(TRIPLE)-ar

$(shell scripts/packages install cross-$(MACHINE) >&2 && scripts/sysroot $($(MACHINE)_PACKAGES) $(SYSROOT) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error cannot get the packages to build for $(MACHINE))
endif
