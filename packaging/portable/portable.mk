# What starts a portable program: see support/system/portable.h. Part of build.mk.

# These run before any library is there, so they are static, and never have sanitizers.
STARTER_SOURCES := $(addprefix support/,system/portable.c system/file.c buffer.c vector.c memory.c)
STARTER_NEEDS := $(STARTER_SOURCES) $(wildcard support/*.h support/system/*.h)
LINK_STARTER = $(CC) $(HOST_FLAGS) $(WARNINGS) -O2 -ffunction-sections -Wl,--gc-sections -static -s -o $@
LINK_AUDITOR = $(CC) $(HOST_FLAGS) $(WARNINGS) -O2 -fPIC -fno-stack-protector -shared -nostdlib -s -o $@

$(BUILD)/portable/launcher: packaging/portable/launcher.c $(STARTER_NEEDS)
	@echo "LINK $@"
	@mkdir -p $(@D)
	@$(LINK_STARTER) $< $(STARTER_SOURCES)

$(BUILD)/portable/own-libraries.so: packaging/portable/own_libraries.c
	@mkdir -p $(@D)
	@$(LINK_AUDITOR) $<
