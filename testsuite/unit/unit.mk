# The C unit tests. Part of scripts/build.mk. Each test_NAME.c is a program.

unit_tests_in = $(patsubst testsuite/unit/$(1)/%.c,$(BUILD)/unit/%,$(wildcard testsuite/unit/$(1)/test_*.c))
CORE_TESTS := $(call unit_tests_in,core)
# x86-64's run the code that they patch. arm64's only read a library, so any machine can run them.
X86_64_TESTS := $(if $(filter x86_64,$(MACHINE)),$(call unit_tests_in,x86_64))
ARM64_TESTS := $(call unit_tests_in,arm64)
UNIT_PROGRAMS := $(CORE_TESTS) $(X86_64_TESTS) $(ARM64_TESTS) $(BUILD)/unit/describe_arm64

.PHONY: unit-tests
unit-tests: $(UNIT_PROGRAMS)
	@:

$(CORE_TESTS): $(BUILD)/unit/%: $(BUILD)/unit/objects/testsuite/unit/core/%.o \
    $(patsubst %.c,$(BUILD)/unit/objects/%.o,testsuite/unit/core/region.c $(wildcard runtime/core/*.c))
$(X86_64_TESTS): $(BUILD)/unit/%: $(BUILD)/testsuite/unit/x86_64/%.o $(RUNTIME_ARCHIVE)
$(BUILD)/unit/test_relocation: $(BUILD)/testsuite/unit/x86_64/samples.o
$(filter-out %_frames,$(ARM64_TESTS)): $(BUILD)/unit/%: $(BUILD)/testsuite/unit/arm64/%.o
$(ARM64_TESTS): | $(BUILD)/unit/libarm64-samples.so
$(BUILD)/unit/describe_arm64: $(BUILD)/testsuite/unit/arm64/describe.o
$(ARM64_TESTS) $(BUILD)/unit/describe_arm64: $(BUILD)/testsuite/unit/arm64/samples.o $(RUNTIME_ARCHIVE)
$(BUILD)/unit/test_arm64_frames: $(patsubst %,$(BUILD)/unit/arm64/%.o,testsuite/unit/arm64/test_arm64_frames arch/arm64/image/calls arch/arm64/image/unwind)
$(CORE_TESTS) $(X86_64_TESTS) $(ARM64_TESTS): $(BUILD)/testsuite/unit/unit.o

$(BUILD)/unit/libarm64-samples.so: testsuite/unit/arm64/code.S testsuite/unit/arm64/signatures.c
	@mkdir -p $(@D)
	@$(LLVM)/clang --target=$(arm64_TRIPLE) -g -fPIC -shared -nostdlib -fuse-ld=lld -Wl,--no-relax -o $@ $^

# What a test does not reach is dropped, so it need not supply a whole platform. Without a build-id, the patcher caches nothing.
$(UNIT_PROGRAMS): $(BUILD)/testsuite/unit/checks.o
	@echo "LINK $@"
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -pie -Wl,--gc-sections,--build-id=none -o $@ $(filter %.o,$^) $(filter %.a,$^) $(RUNTIME_LIBRARIES)

# Only clang compiles the core.
UNIT_CLANG = $(LLVM)/clang --target=$($(MACHINE)_TRIPLE) $(if $(SYSROOT),--sysroot=$(SYSROOT)) $(WARNINGS) -O1 -g -fPIE -ffunction-sections \
    -fsanitize=undefined -fsanitize-trap=all -MMD -MP
$(BUILD)/unit/objects/%.o: %.c
	@mkdir -p $(@D)
	@$(UNIT_CLANG) $(CORE_FLAGS) -c -o $@ $<

# These parts of arm64's image need only its numbers, and none of its instructions.
$(BUILD)/unit/arm64/%.o: %.c
	@mkdir -p $(@D)
	@$(UNIT_CLANG) $(HOST_FLAGS) -DFOREIGN_NUMBERS='"arch/arm64/core/numbers.h"' -c -o $@ $<
