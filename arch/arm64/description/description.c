#include <string.h>

#include "arch/arm64/core/numbers.h"
#include "arch/arm64/description/parts.h"
#include "arch/description/conventions.h"

#define BIT(name) (UINT64_C(1) << SAVED_##name)
/* x0 and those after it, so many in all */
#define FIRST(count) ((UINT64_C(1) << (count)) - 1)

static bool set_field(char *place, unsigned shift, unsigned bits, uint64_t value)
{
    uint32_t instruction;
    uint32_t mask = (uint32_t)FIRST(bits) << shift;
    memcpy(&instruction, place, sizeof instruction);
    instruction = (instruction & ~mask) | ((uint32_t)value << shift & mask);
    memcpy(place, &instruction, sizeof instruction);
    return true;
}

static bool relocate(uint32_t type, char *place, uint64_t at, uint64_t target)
{
    uint64_t pages = (target >> 12) - (at >> 12);
    uint64_t low = target & 0xfff;
    switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return set_field(place, 0, 26, (target - at) >> 2);
    case R_AARCH64_PREL32:
        return set_field(place, 0, 32, target - at);
    case R_AARCH64_ADR_PREL_PG_HI21:
        return set_field(place, 29, 2, pages) && set_field(place, 5, 19, pages >> 2);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
        return set_field(place, 10, 12, low);
    case R_AARCH64_LDST16_ABS_LO12_NC:
        return set_field(place, 10, 12, low >> 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
        return set_field(place, 10, 12, low >> 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
        return set_field(place, 10, 12, low >> 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return set_field(place, 10, 12, low >> 4);
    default:
        return false;
    }
}

/* Of an image that unpacks itself under EFI. Other images are plain, or compressed as a whole. */
static size_t payload_offset(const char *bytes, size_t size)
{
    struct {
        char magic[8];
        uint32_t offset;
    } header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    return memcmp(header.magic, "MZ\0\0zimg", sizeof header.magic) == 0 && header.offset < size
               ? header.offset
               : 0;
}

static const char *const C_OPTIONS[] = {
    "-mgeneral-regs-only", "-mno-outline-atomics", "-ffixed-x9",  "-ffixed-x10", "-ffixed-x11", "-ffixed-x12",
    "-ffixed-x13",         "-ffixed-x14",          "-ffixed-x15", "-ffixed-x18", NULL};
static const char *const ENTRY_ATTRIBUTES[] = {NULL};

/* A kernel's shadow call stack asks only that x18 be left alone, which it always is. */
static const struct arch_mitigation MITIGATIONS[] = {
    {"ARM64_PTR_AUTH_KERNEL", .attribute = "sign-return-address", .value = "non-leaf"},
    {"ARM64_BTI_KERNEL", .attribute = "branch-target-enforcement", .value = ""},
    {0},
};

static const uint8_t SAVED_BY_NUMBER[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                          17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};

#define SYSCALL(number, name, kinds, names) {number, #name, kinds, names},
static const struct syscall SYSCALLS[] = {
#include "arch/arm64/syscall_table.h"
    {0},
};

static const struct named_number NUMBERS[] = {
    {"THREAD_MODULES_AT", THREAD_MODULES_AT},
    {"MUSL_THREAD_MODULES_AT", MUSL_THREAD_MODULES_AT},
    {"THREAD_DISTANCE_LIMIT", THREAD_DISTANCE_LIMIT},
    {0},
};

static const struct named_number MACROS[] = {
    {"O_DIRECT", ARCH_O_DIRECT},
    {"O_DIRECTORY", ARCH_O_DIRECTORY},
    {"O_LARGEFILE", ARCH_O_LARGEFILE},
    {"O_NOFOLLOW", ARCH_O_NOFOLLOW},
    {"O_TMPFILE", 0x400000 | ARCH_O_DIRECTORY},
    {"PROT_BTI", 0x10},
    {"PROT_MTE", 0x20},
    {0},
};

static const struct event_prefix EVENT_PREFIXES[] = {
    {0},
};

/* They follow the two words at the thread pointer, as soon as their alignment allows. */
static int64_t thread_block(const GElf_Phdr *segment)
{
    uint64_t mask = segment->p_align ? segment->p_align - 1 : 0;
    uint64_t header = 2 * sizeof(uint64_t);
    return (int64_t)(header + ((segment->p_vaddr - header) & mask));
}

const struct arch arch_arm64 = {
    .name = "arm64",
    .uname = "aarch64",
    .title = "arm64",
    .elf =
        {
            .machine = EM_AARCH64,
            .jump_slot = R_AARCH64_JUMP_SLOT,
            .global_data = R_AARCH64_GLOB_DAT,
            .copy = R_AARCH64_COPY,
            .thread_module = R_AARCH64_TLS_DTPMOD,
            .thread_distance = R_AARCH64_TLS_TPREL,
            .thread_descriptor = R_AARCH64_TLSDESC,
            .thread_block = thread_block,
            .library_folders =
                "/usr/local/lib:/usr/lib/aarch64-linux-gnu:/lib/aarch64-linux-gnu:/usr/lib64:/lib64:/usr/lib",
            .relocate = relocate,
        },
    .llvm =
        {
            .cpu = "generic",
            .features = "",
            .entry_attributes = ENTRY_ATTRIBUTES,
            .light =
                {
                    .features = "+reserve-x4,+reserve-x5,+reserve-x6,+reserve-x7",
                    .cold_call = "str x30, [sp, #-16]!; bl agent_call_cold; ldr x30, [sp], #16",
                    .cold_call_constraints = "={x16},{x0},~{memory},~{cc}",
                    .return_constraints = "{x0}",
                    .block_register = "x15",
                },
            .c_options = C_OPTIONS,
            .stack_alignment = 16,
        },
    .kernel =
        {
            .option = "CONFIG_ARM64",
            .source_folder = "arm64",
            .llvm_features = "-fp-armv8,-neon,+reserve-x18",
            .thread_pointer = "uw",
            .mitigations = MITIGATIONS,
            .later_arguments = 2,
            .later_register = SAVED_ARGUMENT(6),
            .watches_before = true,
            .payload_offset = payload_offset,
        },
    .registers =
        {
            .pc = SAVED_PC,
            .sp = SAVED_SP,
            .arguments = FIRST(REGISTER_ARGUMENTS) | BIT(X8),
            .go_arguments = FIRST(GO_REGISTER_ARGUMENTS),
            .result = BIT(X0),
            .unwinding = BIT(PC) | BIT(SP) | BIT(X29) | BIT(X30),
            .kept = FIRST(SAVED_X30 + 1) - FIRST(SAVED_X19),
            .named = FIRST(SAVED_WORDS),
            .dwarf_sp = SAVED_SP,
            .dwarf_frame_pointer = SAVED_X29,
            .dwarf_goroutine = SAVED_X28,
            .dwarf_result_address = SAVED_X8,
            .dwarf_first_vector = DWARF_V0,
            .saved_by_dwarf = SAVED_BY_NUMBER,
            .dwarf_count = COUNT_OF(SAVED_BY_NUMBER),
            .saved_by_operand = SAVED_BY_NUMBER,
            .operand_count = REGISTER_COUNT,
        },
    .calls =
        {
            .first_argument = "8@x0",
            .vector_arguments = "d0 d1 d2 d3 d4 d5 d6 d7",
            .parameter = arm64_parameter,
            .go_parameter = convention_go_parameter,
            .go_integers = SAVED_BY_NUMBER,
            .go_integer_count = GO_REGISTER_ARGUMENTS,
            .go_vector_count = 16,
            .has_quadruple_floats = true,
            .result = arm64_result,
            .result_is_read = arm64_result_is_read,
            .read_prologue = arm64_read_prologue,
        },
    .code =
        {
            .find_exits = arm64_find_exits,
            .resolver_choices = arm64_resolver_choices,
            .linkage_slot = arm64_linkage_slot,
            .linkage_table = arm64_linkage_table,
            .read_branch = arm64_read_branch,
            .go_site = arm64_go_site,
        },
    .read_operand = arm64_read_operand,
    .unwind_rule = arm64_unwind_rule,
    .frame_rule = arm64_frame_rule,
    .known_rules = arm64_known_rules,
    .bare_rule = arm64_bare_rule,
    .syscalls = SYSCALLS,
    .numbers = NUMBERS,
    .macros = MACROS,
    .event_prefixes = EVENT_PREFIXES,
};
