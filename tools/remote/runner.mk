# The runner, which is built into tscript and sent to the hosts of --remote. Part of build.mk.

PACKED_RUNNER := $(BUILD)/remote/packed/tscript-run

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

$(PACKED_RUNNER): tools/remote/unpacker/main.c $(BUILD)/remote/files.o $(STARTER_NEEDS)
	@echo "LINK $@"
	@mkdir -p $(@D)
	@$(LINK_STARTER) $< $(STARTER_SOURCES) $(BUILD)/remote/files.o -lz
