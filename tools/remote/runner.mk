# The runner, which is built into tscript and sent to the hosts of --remote. Part of build.mk.

PACKED_RUNNER := $(BUILD)/remote/packed/tscript-run

# A tscript for another machine has no runner for this one inside it, and finds it through a link.
.PHONY: runner
runner: $(PACKED_RUNNER)
ifneq ($(CROSS),)
	@ln -sfr $< $(IMAGES)/runner-$(MACHINE)
	@ln -sfr $(IMAGES)/remote/packed/tscript-run $(BUILD)/runner-$(BUILDER)
else
	@:
endif

# It tells a runner that was built apart, and from other sources than those of what it shares with tscript.
$(BUILD)/remote/stamp.h: $(BUILD)/abi/checksum.h support/system/host.h support/version.h runtime/runtime.h tools/live/host_dump.c \
    $(addprefix tools/remote/,wire.h wire.c client.c run.c) $(sort $(wildcard tools/remote/server/*))
	@mkdir -p $(@D)
	@cat $^ | cksum | sed 's/^\([0-9]*\).*/#define RUNNER_STAMP "the runner of build \1"/' >$@

$(BUILD)/tools/remote/runners.o $(addprefix $(BUILD)/tidy/tools/remote/,runners.ok unpacker/main.ok): $(BUILD)/remote/stamp.h

# The sanitizers' reports need the symbols.
$(BUILD)/remote/tscript-run: $(call objects_in,tools/remote/server) $(ALWAYS_LINKED) $(COMPILER_ARCHIVE) $(RUNTIME_ARCHIVE)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $(if $(REPORT_PREFIX),,-s) -Wl,--gc-sections -o $@ $^ $(RUNTIME_LIBRARIES)

$(BUILD)/remote/own-libraries.so: packaging/portable/own_libraries.c
	@mkdir -p $(@D)
	@$(LINK_AUDITOR) -DONLY_AT_START=true $<

# `origins` lists the files of this machine that are inside, for their licences.
$(BUILD)/remote/files.o: $(BUILD)/remote/tscript-run $(BUILD)/remote/own-libraries.so packaging/portable/gather scripts/embed
	@rm -rf $(@D)/files
	@SYSROOT=$(SYSROOT) packaging/portable/gather $(@D)/files $(filter $(BUILD)/%,$^) >$(@D)/origins
	@for file in $(@D)/files/*; do gzip -n "$$file" && mv "$$file.gz" "$$file" || exit; done
	@scripts/embed embedded_files $(@D)/files/* | $(CC) -x assembler -c -o $@ -

$(PACKED_RUNNER): tools/remote/unpacker/main.c $(BUILD)/remote/stamp.h $(BUILD)/remote/files.o $(STARTER_NEEDS)
	@echo "LINK $@"
	@mkdir -p $(@D)
	@$(LINK_STARTER) $< $(STARTER_SOURCES) $(BUILD)/remote/files.o -lz
