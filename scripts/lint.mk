# The linters and formatters. Part of build.mk.

files_named = $(sort $(patsubst ./%,%,$(shell find . -name '$(1)' -not -path './$(BUILD)/*' -not -path './build*' $(2))))
C_FILES := $(call files_named,*.[ch]) $(call files_named,*.cc)
# The module's own sources build only under kbuild, whose warnings the tests treat as errors.
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call files_named,*.c,-not -path '*/module/*'))
# How far the static analyser follows each function's paths. Its own default, 225000, takes five times as long.
ANALYZER_STEPS ?= 20000
DESCRIBE_LIBRARY := $(PYTHON) -B scripts/describe_library.py $(BUILD)/tscript $(TAPSETS)
DESCRIBE_DIAGNOSTICS := $(PYTHON) -B scripts/describe_diagnostics.py lang/syntax/tags.h

# The product's own, without its tests, benchmarks and examples
OF_PRODUCT := -not -path './testsuite/*' -not -path './bench/*' -not -path './examples/*'
PRODUCT_SOURCES := $(call files_named,*.[chSyl],$(OF_PRODUCT))

.PHONY: lint-layers lint-machine
lint-layers:
	@$(PYTHON) -B scripts/check_layers.py scripts/layers.txt $(PRODUCT_SOURCES)

lint-machine:
	@$(PYTHON) -B scripts/check_machine.py $(PRODUCT_SOURCES) \
	    $(foreach name,*.s *.tp *.tpm *.tp.in *.ld *.mk,$(call files_named,$(name),$(OF_PRODUCT)))

lint: lint-layers lint-machine $(TIDY_STAMPS) programs
	$(LLVM)/clang-format --dry-run --Werror $(C_FILES:%=./%) >/dev/null
	shellcheck .ci/run scripts/embed scripts/macros scripts/packages scripts/sysroot testsuite/in-debian testsuite/lib/guest-init \
	    $(addprefix packaging/,install deb maintainer-script dist image notices portable/gather man-page completion.bash) $(call files_named,*.sh)
	$(PYTHON) -m flake8 bench docs scripts testsuite $(wildcard $(MACHINES:%=testsuite/in-%))
	$(PYTHON) -m mypy --strict --cache-dir=$(BUILD)/mypy bench scripts $(wildcard docs/*.py)
	tsc -p tools/profile
	NODE_PATH=/usr/share/nodejs eslint --format unix tools/profile/flame.js
	@$(DESCRIBE_LIBRARY) | cmp -s - docs/library.md || { echo "docs/library.md is stale; run 'make format'"; exit 1; }
	@$(DESCRIBE_DIAGNOSTICS) | cmp -s - docs/diagnostics.md || { echo "docs/diagnostics.md is stale; run 'make format'"; exit 1; }
	rubocop --cache false --format quiet

# Code that only another machine compiles is read as that one would, with the headers of its C library.
other_machine_of = $(firstword $(foreach machine,$(OTHER_MACHINES), \
    $(if $(filter $(addprefix arch/$(machine)/,threads/% patch/% image/%) testsuite/targets/%_$(machine).c,$(1)),$(machine))))
tidy_target = $(if $(1),--target=$($(1)_TRIPLE) -isystem /usr/$($(1)_TRIPLE)/include)

$(BUILD)/tidy/%.ok: %.c $(filter %.h,$(C_FILES)) .clang-tidy | $(PARSER).h
	@echo "TIDY $<"
	@mkdir -p $(@D)
	@$(LLVM)/clang-tidy --quiet $< -- $(HOST_FLAGS) $(if $(filter testsuite/targets/lttng/%,$<),-I$(<D)) -fno-caret-diagnostics $(call tidy_target,$(call other_machine_of,$<)) \
	    -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS) \
	    $(if $(filter runtime/inprocess/agent/%,$<),$($(MACHINE)_NATIVE_FLAGS)) \
	    $(if $(filter runtime/kernel/bpf/image/%,$<),--target=bpfel -ffreestanding $($(MACHINE)_BPF_FLAGS))
	@touch $@

format: programs
	@$(LLVM)/clang-format -i $(C_FILES)
	@$(DESCRIBE_LIBRARY) >$(BUILD)/library.md && cp $(BUILD)/library.md docs/library.md
	@$(DESCRIBE_DIAGNOSTICS) >$(BUILD)/diagnostics.md && cp $(BUILD)/diagnostics.md docs/diagnostics.md
