# The build proper. The top Makefile runs it, once the packages are there.

include scripts/machines.mk

SYSROOT :=
LLVM_ROOT := $(LLVM)/..
# The images of the core are the same whatever tscript runs on, so a build for another machine shares them.
IMAGES := $(BUILD)
ifneq ($(CROSS),)
include scripts/cross.mk
endif

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wconversion -Wvla
HOST_FLAGS := -std=c17 -D_GNU_SOURCE -I. -Itools/tracef -I$(BUILD) -isystem $(LLVM_ROOT)/include \
    -DLOADER_NAME='"$($(MACHINE)_LOADER)"'
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# Each allocation from an arena gets a block of its own, so that ASan sees its bounds.
SANITIZED_FLAGS := -O1 -g -fno-omit-frame-pointer $(SANITIZERS) -DARENA_BLOCK_SIZE=1

# ---- The programs ----

ADAPTED := ruby python heap lttng
# What runs a bundle. Only this is linked into tscript-run.
RUNTIME_FOLDERS := support support/http support/proc support/system abi debuginfo debuginfo/code debuginfo/types kmod runtime \
    arch arch/description arch/patch $(MACHINES:%=arch/%/description) $(addprefix arch/$(MACHINE)/,patch threads) \
    $(addprefix runtime/,control control/metrics control/visits follow follow/reporting follow/succession inprocess inprocess/calls inprocess/injection inprocess/planning kernel kernel/attach kernel/bpf maps programs replay select watch) \
    $(addprefix runtime/programs/,$(ADAPTED))
# What compiles a script, and the features that are built on both.
COMPILER_FOLDERS := arch/llvm $(MACHINES:%=arch/%/llvm) \
    lang/syntax lang/check lang/check/unread probes $(addprefix probes/,control kernel typed user) codegen $(addprefix codegen/,bpf embedded export kernel split) compiler \
    trace $(addprefix trace/,ctf direct flight perfetto relay rtt stored) $(addprefix tools/,doctor live live/filter live/handlers live/rules profile profile/readers profile/sampler profile/serving record record/output remote replay rtt top top/screen) \
    cli cli/recording cli/subcommands

objects_of = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))
objects_in = $(call objects_of,$(wildcard $(1:%=%/*.[cS])))
PARSER := $(BUILD)/lang/syntax/parser.tab
LEXER := $(BUILD)/lang/syntax/lexer
RUNTIME_ARCHIVE := $(BUILD)/runtime.a
COMPILER_ARCHIVE := $(BUILD)/compiler.a
# Objects that every program gets, though nothing refers to them
ALWAYS_LINKED :=

RUNTIME_LIBRARIES := -l:libbpf.a -ldw -lelf $(ARCH_LIBRARIES) -lz -lzstd -l:libsupc++.a -l:libiberty.a
TERMINAL_LIBRARIES := -l:libncursesw.a -l:libtinfo.a
# Linked statically and at a fixed address, LLVM needs no relocation at start-up.
LLVM_LIBRARIES = -L$(LLVM_ROOT)/lib $(shell $(LLVM)/llvm-config --link-static --libs $(ARCH_LLVM_COMPONENTS) bpfcodegen \
    bpfasmparser passes linker bitreader) -lm

# With REPORT_PREFIX, the build has ASan and UBSan, which report to files whose names start with it.
ifdef REPORT_PREFIX
override CFLAGS := $(SANITIZED_FLAGS) -static-libasan -static-libubsan -Wno-error
ALWAYS_LINKED += $(BUILD)/testsuite/sanitizers/options.o
$(BUILD)/testsuite/sanitizers/options.o: HOST_FLAGS += -DREPORT_PREFIX='"$(REPORT_PREFIX)"'
# Programs that are not ours link this without the sanitizers' libraries.
$(BUILD)/lib/%.o: override CFLAGS := -O1 -g -fsanitize=undefined -fsanitize-undefined-trap-on-error
endif

.PHONY: programs fuzzers lint format
.DELETE_ON_ERROR:
.SECONDARY:

programs: $(BUILD)/tscript $(BUILD)/tscript-run $(BUILD)/lib/libtscript-tracef.a \
    $(BUILD)/lib/pkgconfig/tscript-tracef.pc $(BUILD)/include/lttng/tracef.h \
    $(BUILD)/portable/launcher $(BUILD)/portable/own-libraries.so runner
	@:

$(RUNTIME_ARCHIVE): $(call objects_in,$(RUNTIME_FOLDERS)) $(call objects_of,runtime/core/format.c runtime/core/histogram.c runtime/core/floats/decimal.c) \
    $(BUILD)/adapters.o $(RUNTIME_FOLDERS)
$(COMPILER_ARCHIVE): $(call objects_in,$(COMPILER_FOLDERS)) $(PARSER).o $(LEXER).o $(BUILD)/tools/tracef/announce.o \
    $(COMPILER_FOLDERS)

# The folders are prerequisites so that a source file's removal is noticed.
$(RUNTIME_ARCHIVE) $(COMPILER_ARCHIVE): scripts/build.mk
	@rm -f $@ && $(AR) rcs --thin $@ $(filter %.o,$^)

$(BUILD)/tscript-run: $(call objects_of,$(addprefix cli/,main/tscript_run.c common.c options.c parser.c script_options.c service.c systemtap_options.c)) \
    $(ALWAYS_LINKED) $(RUNTIME_ARCHIVE)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(RUNTIME_LIBRARIES)

$(BUILD)/tscript: $(BUILD)/cli/main/tscript.o $(BUILD)/embedded.o $(ALWAYS_LINKED) $(COMPILER_ARCHIVE) $(RUNTIME_ARCHIVE)
	@echo "LINK $@"
	@$(CXX) $(CFLAGS) $(LDFLAGS) -no-pie -static-libstdc++ -Wl,--gc-sections,--export-dynamic-symbol=g_array_new -o $@ $^ \
	    $(LLVM_LIBRARIES) $(TERMINAL_LIBRARIES) $(RUNTIME_LIBRARIES)

$(BUILD)/%.o: %.c | $(PARSER).h
	@echo "CC   $<"
	@mkdir -p $(@D)
	@$(CC) $(HOST_FLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/probes/library_macros.h: scripts/macros
	@mkdir -p $(@D)
	@scripts/macros "$(CC)" >$@

$(BUILD)/probes/typed/macros.o $(BUILD)/fuzz/objects/probes/typed/macros.o $(BUILD)/tidy/probes/typed/macros.ok: $(BUILD)/probes/library_macros.h

# A bundle runs only with the abi/ that it was compiled against.
$(BUILD)/abi/checksum.h: $(sort $(wildcard abi/*.[ch] abi/*/*.h arch/*/registers.h arch/*/unwind_rules.h arch/*/image/agent.S))
	@mkdir -p $(@D)
	@cat $^ | cksum | sed 's/^\([0-9]*\).*/#define ABI_CHECKSUM \1/' >$@

$(BUILD)/abi/bundle_file.o $(BUILD)/fuzz/objects/abi/bundle_file.o $(BUILD)/tidy/abi/bundle_file.ok: $(BUILD)/abi/checksum.h

$(BUILD)/%.o: %.S
	@mkdir -p $(@D)
	@$(CC) -I. -MMD -MP -c -o $@ $<

$(BUILD)/lang/syntax/%.o: $(BUILD)/lang/syntax/%.c | $(PARSER).h
	@$(CC) $(HOST_FLAGS) -Wall -Wextra -Werror -Wno-unused-parameter $(CFLAGS) -MMD -MP -c -o $@ $<

$(PARSER).c $(PARSER).h &: lang/syntax/parser.y
	@mkdir -p $(@D)
	@bison -Wall -Werror -d -o $(PARSER).c $<

$(LEXER).c: lang/syntax/lexer.l
	@mkdir -p $(@D)
	@flex -o $@ $<

# ---- The tracef library, for users' programs ----

$(BUILD)/lib/%.o: tools/tracef/%.c
	@mkdir -p $(@D)
	@$(CC) $(HOST_FLAGS) $(WARNINGS) $(CFLAGS) -fPIC -MMD -MP -c -o $@ $<

$(BUILD)/lib/libtscript-tracef.a: $(patsubst tools/tracef/%.c,$(BUILD)/lib/%.o,$(wildcard tools/tracef/*.c))
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/lib/pkgconfig/%.pc: tools/tracef/%.pc
	@install -D -m 644 $< $@

$(BUILD)/include/%.h: tools/tracef/%.h
	@install -D -m 644 $< $@

# ---- The core: bitcode to inline into scripts, and an object for the rest, once per target and machine ----

CORE_SOURCES := $(wildcard runtime/core/*.c runtime/core/context/*.c runtime/core/embedded/*.c runtime/core/floats/*.c runtime/core/stacks/*.c)
CORE_FLAGS := -std=c17 -I. -ffreestanding -fno-builtin -fno-stack-protector -fno-strict-aliasing -fwrapv \
    -fvisibility=hidden -fno-asynchronous-unwind-tables -fno-jump-tables
NATIVE_FLAGS = --target=$($(1)_TRIPLE) -fPIE -fomit-frame-pointer $($(1)_NATIVE_FLAGS)

# A target's flags are a function of the machine.
NATIVE_TARGETS := control user
TARGETS := $(NATIVE_TARGETS) bpf kmod
control_SOURCES := $(wildcard runtime/control/image/*.c)
control_FLAGS = $(NATIVE_FLAGS)
user_SOURCES := $(wildcard runtime/inprocess/agent/*.c)
user_FLAGS = $(NATIVE_FLAGS) $($(1)_AGENT_FLAGS)
user_OBJECTS = $(IMAGES)/core-user-$(1)/agent.o
bpf_SOURCES := $(wildcard runtime/kernel/image/*.c runtime/kernel/bpf/image/*.c)
bpf_FLAGS = --target=bpfel -mcpu=v2 $($(1)_BPF_FLAGS)
kmod_SOURCES := $(wildcard runtime/kernel/image/*.c kmod/image/*.c)
kmod_FLAGS = --target=$($(1)_TRIPLE) -fno-pic -fomit-frame-pointer $($(1)_KMOD_FLAGS)
images_of = $(foreach machine,$(MACHINES),$(patsubst %,$(IMAGES)/$(1)-%-$(machine).$(2),$(3)))

define core_rules
$(IMAGES)/core-$(1)-$(2)/%.bc: %.c
	@mkdir -p $$(@D)
	@$(LLVM)/clang $(CORE_FLAGS) $(call $(1)_FLAGS,$(2)) $(WARNINGS) -O2 -Xclang -disable-llvm-passes -MMD -MP -emit-llvm -c -o $$@ $$<

$(IMAGES)/core-$(1)-$(2)/%.o: arch/$(2)/image/%.S
	@mkdir -p $$(@D)
	@$(LLVM)/clang --target=$($(2)_TRIPLE) -I. -MMD -MP -c -o $$@ $$<

$(IMAGES)/core-$(1)-$(2).bc: $(patsubst %.c,$(IMAGES)/core-$(1)-$(2)/%.bc,$(CORE_SOURCES) $(wildcard arch/$(2)/image/*.c) $($(1)_SOURCES))
	@echo "CORE $(1) $(2)"
	@$(LLVM)/llvm-link $$^ | $(LLVM)/opt -passes='default<O2>' -disable-loop-unrolling \
	    -bpf-disable-serialize-icmp -bpf-disable-avoid-speculation -o $$@

$(IMAGES)/core-$(1)-$(2).o: $(IMAGES)/core-$(1)-$(2).bc $(call $(1)_OBJECTS,$(2)) scripts/build.mk
	@$(LLVM)/llc -O2 -relocation-model=pic -function-sections -data-sections -filetype=obj -o $(IMAGES)/core-$(1)-$(2)/core.o $$<
	@$(LLVM)/ld.lld -r -o $$@ $(IMAGES)/core-$(1)-$(2)/core.o $(call $(1)_OBJECTS,$(2))
endef
$(foreach machine,$(MACHINES),$(foreach target,$(TARGETS),$(eval $(call core_rules,$(target),$(machine)))))

# The part of the core that names system calls and flags, with another machine's numbers and for this one's controller.
# A trace from that machine needs it, and so do the end probes of --merge.
NAMING_SOURCES := runtime/core/context/names.c runtime/core/context/syscalls.c runtime/control/image/recorded.c

$(MACHINES:%=$(BUILD)/names-%.o): $(BUILD)/names-%.o: $(NAMING_SOURCES)
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $(NAMING_SOURCES) | $(LLVM)/clang $(CORE_FLAGS) $(call control_FLAGS,$(MACHINE)) $(WARNINGS) -O2 \
	    -DFOREIGN_NUMBERS='"arch/$*/core/numbers.h"' -MMD -MP -c -o $@ -x c -

# A script whose code is in the cache needs only the core's declarations, and the machine options of one function.
$(IMAGES)/exports-%.bc: $(IMAGES)/core-%.bc scripts/build.mk
	@$(LLVM)/llvm-dis -o $@.ll $<
	@sed -En '/^(target |attributes |%)/p; /^define internal/d; /@hit_enter[(]/!s/ #[0-9]+//; s/^define (weak )?(.*) [{]$$/declare \2/p' \
	    $@.ll | $(LLVM)/llvm-as -o $@

# ---- The adapters, which the runtime maps into interpreters ----

ADAPTERS := $(addprefix $(BUILD)/adapters/,$(ADAPTED))
ADAPTER_SCRIPT := runtime/programs/image/adapter.ld
# Debuggers and ubacktrace() unwind through an adapter.
ADAPTER_FLAGS := --target=$($(MACHINE)_TRIPLE) $(SYSROOT:%=--sysroot=%) $($(MACHINE)_ADAPTER_FLAGS) -std=c17 -I. -O2 -fPIE -ffreestanding -fno-stack-protector -fno-strict-aliasing -fno-jump-tables \
    -fvisibility=hidden -fasynchronous-unwind-tables
# The page size is MAPPING_ALIGNMENT.
ADAPTER_LINK_FLAGS := -nostdlib -static-pie -Wl,-T,$(ADAPTER_SCRIPT),--build-id,--eh-frame-hdr,-z,max-page-size=65536

# Each is compiled as one file, so that a hit makes no calls within it.
$(BUILD)/adapters/%: $(wildcard runtime/programs/image/* runtime/programs/*/image/* runtime/programs/*/interface.h) \
    runtime/programs/adapter_abi.h abi/inprocess/agent.h abi/common.h arch/order.h
	@echo "LINK $@"
	@mkdir -p $(@D)
	@printf '#include "%s"\n' runtime/programs/image/*.c runtime/programs/$*/image/*.c | \
	    $(LLVM)/clang $(ADAPTER_FLAGS) $(WARNINGS) $(ADAPTER_LINK_FLAGS) -o $@ -x c -

$(BUILD)/adapters.o: $(ADAPTERS) scripts/embed
	@scripts/embed embedded_adapters $(ADAPTERS) | $(CC) -x assembler -c -o $@ -

include packaging/portable/portable.mk tools/remote/runner.mk

TAPSETS := $(sort $(wildcard tapsets/*.tp tapsets/*/*.tp))
EMBEDDED := $(TAPSETS) $(wildcard tapsets/*.tpm tapsets/*/*.tpm) $(wildcard arch/*/tapsets/* arch/*/kmod/* kmod/module/*) abi/module_interface.h \
    abi/embedded_call.h $(wildcard codegen/embedded/image/*) \
    $(addprefix tools/profile/,flame.html flame.js run_dtrace.sh run_pmcstat.sh) $(wildcard tools/profile/sampler/*.tp.in) \
    $(call images_of,core,bc,$(TARGETS)) $(call images_of,exports,bc,$(TARGETS)) $(call images_of,core,o,$(NATIVE_TARGETS)) \
    $(OTHER_MACHINES:%=$(BUILD)/names-%.o) $(PACKED_RUNNER)

$(BUILD)/embedded.o: $(EMBEDDED) tapsets $(wildcard tapsets/*/ arch/*/tapsets/) scripts/embed
	@scripts/embed embedded_files $(EMBEDDED) | $(CC) -x assembler -c -o $@ -

# ---- The fuzzers ----

FUZZERS := front_end bundle dwarf filter flight frames markers metrics profiles programs rtt texts traces variables
fuzzed = $(patsubst %.c,$(BUILD)/fuzz/objects/%.o,$(wildcard $(1)))

fuzzers: $(FUZZERS:%=$(BUILD)/fuzz/%)
	@:

$(BUILD)/fuzz/front_end: $(call fuzzed,lang/*/*.c lang/*/*/*.c) $(addprefix $(BUILD)/fuzz/objects/,$(PARSER).o $(LEXER).o)
$(BUILD)/fuzz/bundle: $(call fuzzed,abi/*.c runtime/control/output.c runtime/control/json.c runtime/core/format.c \
    runtime/core/histogram.c runtime/core/floats/decimal.c)
$(BUILD)/fuzz/filter: $(call fuzzed,tools/live/filter/*.c)
$(BUILD)/fuzz/markers: $(call fuzzed,debuginfo/elf_file.c debuginfo/code/function_index.c debuginfo/code/go_table.c debuginfo/operand.c arch/description/operand_text.c \
    arch/*/description/operand.c)
$(BUILD)/fuzz/markers: private override LDFLAGS += -Wl,--wrap=elf_begin
$(BUILD)/fuzz/metrics: $(call fuzzed,runtime/control/metrics/exposition.c support/printable.c support/utf8.c)
$(BUILD)/fuzz/profiles: $(call fuzzed,$(addprefix tools/profile/,readers/*.c flame.c folded.c pprof.c profile.c table.c))
$(BUILD)/fuzz/rtt: $(call fuzzed,$(addprefix trace/,rtt/channel.c rtt/phoenix.c rtt/reader.c rtt/tsdl.c perfetto/*.c \
    event.c number_map.c stored/reader.c threads.c))
$(BUILD)/fuzz/dwarf: $(call fuzzed,$(addprefix debuginfo/,debug_file.c places.c code/source_frames.c code/spills.c code/thread_locals.c \
    types/dwarf_types.c types/views.c) $(addprefix arch/description/,convention*.c tracking.c) arch/*/description/prologue.c)
$(BUILD)/fuzz/flight: $(call fuzzed,trace/flight/ring.c trace/flight/snapshot.c)
$(BUILD)/fuzz/frames: $(call fuzzed,$(addprefix runtime/core/,format.c heap.c string.c stacks/excerpt.c stacks/*_frames.c stacks/ruby_*.c))
$(BUILD)/fuzz/objects/runtime/core/%.o: HOST_FLAGS += -fwrapv -fno-strict-aliasing
$(BUILD)/fuzz/programs: $(call fuzzed,$(addprefix debuginfo/,elf_file.c dwarf_package.c zstd_sections.c) \
    $(addprefix debuginfo/code/,callees.c exits.c frames.c function_index.c go_table.c thread_locals.c) arch/*/description/exits.c arch/*/description/linkage.c \
    $(addprefix runtime/programs/lttng/,event.c providers.c static_data.c) tools/live/provided.c)
$(BUILD)/fuzz/programs: private override LDFLAGS += -Wl,--wrap=script_add_type
$(BUILD)/fuzz/texts: $(call fuzzed,$(addprefix cli/,lttng_words.c parser.c recording/values.c script_options.c) $(addprefix debuginfo/,libraries.c symbol_names.c trace_format.c) \
    runtime/core/floats/decimal.c runtime/select/placement.c runtime/select/selection.c support/http/address.c support/proc/cgroups.c \
    $(addprefix tools/live/rules/,levels.c lines.c locations.c tracking.c) tools/profile/sampler/jit.c tools/record/store.c \
    tools/record/output/settings.c tools/remote/hosts.c trace/relay/address.c support/utf8.c)
$(BUILD)/fuzz/texts: private override LDFLAGS += -Wl,--wrap=getaddrinfo,--wrap=file_read_text,--wrap=cli_fail
$(BUILD)/fuzz/traces: $(call fuzzed,trace/direct/*.c)
$(BUILD)/fuzz/variables: $(call fuzzed,probes/typed/*.c probes/user/code.c probes/user/function.c)
$(BUILD)/fuzz/variables: private override LDFLAGS += -Wl,--wrap=codegen_build,--wrap=choose_runtime,--wrap=choose_to_split,--wrap=user_file_open
$(addprefix $(BUILD)/fuzz/,dwarf flight programs rtt texts traces variables): $(call fuzzed,testsuite/fuzz/files.c)

# Whatever else the fuzzed code calls comes from the ordinary objects.
$(FUZZERS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: $(BUILD)/fuzz/objects/testsuite/fuzz/%.o $(BUILD)/embedded.o $(COMPILER_ARCHIVE) $(RUNTIME_ARCHIVE) \
    $(call fuzzed,$(addprefix support/,memory.c vector.c buffer.c problem.c map.c))
	@echo "LINK $@"
	@$(LLVM)/clang $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(RUNTIME_LIBRARIES)

$(BUILD)/fuzz/objects/%.o: %.c | $(PARSER).h
	@mkdir -p $(@D)
	@$(LLVM)/clang $(HOST_FLAGS) $(SANITIZED_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

include testsuite/unit/unit.mk scripts/lint.mk
-include $(shell find $(BUILD) $(wildcard $(IMAGES)/core-*/) \( -path $(BUILD)/sanitize -o -path '$(BUILD)/debian-*' -o -path '$(BUILD)/sysroot-*' \
    -o -path $(BUILD)/guest -o -path $(BUILD)/releases $(MACHINES:%=-o -path $(BUILD)/%) \) -prune -o -type f -name '*.d' -print 2>/dev/null)
