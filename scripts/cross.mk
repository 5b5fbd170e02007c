# Building for another machine, with Debian's cross compiler and that machine's packages unpacked. Part of build.mk.

override BUILD := $(BUILD)/$(MACHINE)
SYSROOT := $(IMAGES)/sysroot-$(MACHINE)
LLVM_ROOT := $(SYSROOT)$(abspath $(LLVM_ROOT))
TRIPLE := $($(MACHINE)_TRIPLE)
# Without -B, the compiler would link its own copy of the C library, which gets no security updates.
CROSS_FLAGS := --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/$(TRIPLE)
CC := $(TRIPLE)-gcc $(CROSS_FLAGS)
CXX := $(TRIPLE)-g++ $(CROSS_FLAGS)
AR := $(TRIPLE)-ar

$(shell scripts/packages install cross-$(MACHINE) >&2 && scripts/sysroot $($(MACHINE)_PACKAGES) $(SYSROOT) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error cannot get the packages to build for $(MACHINE))
endif
