# The C unit tests. Part of scripts/build.mk. Each test_NAME.c is a program.

CORE_TESTS := $(patsubst testsuite/unit/core/%.c,$(BUILD)/unit/%,$(wildcard testsuite/unit/core/test_*.c))
MACHINE_TESTS := $(patsubst testsuite/unit/x86_64/%.c,$(BUILD)/unit/%,$(wildcard testsuite/unit/x86_64/test_*.c))
UNIT_PROGRAMS := $(CORE_TESTS) $(MACHINE_TESTS)

.PHONY: unit-tests
unit-tests: $(UNIT_PROGRAMS)
	@:

$(CORE_TESTS): $(BUILD)/unit/%: $(BUILD)/unit/objects/testsuite/unit/core/%.o \
    $(patsubst %.c,$(BUILD)/unit/objects/%.o,testsuite/unit/core/region.c $(wildcard runtime/core/*.c))
$(MACHINE_TESTS): $(BUILD)/unit/%: $(BUILD)/testsuite/unit/x86_64/%.o $(RUNTIME_ARCHIVE)
$(BUILD)/unit/test_relocation: $(BUILD)/testsuite/unit/x86_64/samples.o

# What a test does not reach is dropped, so it need not supply a whole platform. Without a build-id, the patcher caches nothing.
$(UNIT_PROGRAMS): $(BUILD)/testsuite/unit/unit.o
	@echo "LINK $@"
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -pie -Wl,--gc-sections,--build-id=none -o $@ $(filter %.o,$^) $(filter %.a,$^) $(RUNTIME_LIBRARIES)

# Only clang compiles the core.
$(BUILD)/unit/objects/%.o: %.c
	@mkdir -p $(@D)
	@$(LLVM)/clang $(CORE_FLAGS) $(WARNINGS) -O1 -g -fPIE -ffunction-sections -fsanitize=undefined -fsanitize-trap=all -MMD -MP -c -o $@ $<
