#include <string.h>

#include "arch/description/conventions.h"
#include "arch/x86_64/core/numbers.h"
#include "arch/x86_64/description/parts.h"

#define BIT(name) (UINT64_C(1) << SAVED_##name)

static bool relocate(uint32_t type, char *place, uint64_t at, uint64_t target)
{
    uint32_t field = (uint32_t)(target - at);
    if (type != R_X86_64_PC32 && type != R_X86_64_PLT32)
        return false;
    memcpy(place, &field, sizeof field);
    return true;
}

/* Of a bzImage, by the boot protocol. */
static size_t payload_offset(const char *bytes, size_t size)
{
    enum {
        SETUP_SECTORS = 0x1f1,
        MAGIC = 0x202,
        PAYLOAD_OFFSET = 0x248,
        SECTOR = 512
    };
    uint32_t offset;
    if (size < PAYLOAD_OFFSET + sizeof offset || memcmp(bytes + MAGIC, "HdrS", 4) != 0)
        return 0;
    memcpy(&offset, bytes + PAYLOAD_OFFSET, sizeof offset);
    size_t start = ((uint8_t)bytes[SETUP_SECTORS] + (size_t)1) * SECTOR + offset;
    return start < size ? start : 0;
}

/* Without the second, LLVM takes the word at %gs:0 for the gs base itself, as it is in thread-local storage.
 */
static const char *const C_OPTIONS[] = {"-mgeneral-regs-only", NULL};
static const char *const ENTRY_ATTRIBUTES[] = {"no_caller_saved_registers", "indirect-tls-seg-refs", NULL};

/* A script's code has no indirect branches, so retpolines do not arise. */
static const struct arch_mitigation MITIGATIONS[] = {
    {"RETHUNK", .attribute = "fn_ret_thunk_extern"},
    {"SLS", .feature = "+harden-sls-ret"},
    {0},
};

static const uint8_t SAVED_BY_DWARF[] = {SAVED_RAX, SAVED_RDX, SAVED_RCX, SAVED_RBX, SAVED_RSI, SAVED_RDI,
                                         SAVED_RBP, SAVED_RSP, SAVED_R8,  SAVED_R9,  SAVED_R10, SAVED_R11,
                                         SAVED_R12, SAVED_R13, SAVED_R14, SAVED_R15, SAVED_RIP};

static const uint8_t SAVED_BY_OPERAND[REGISTER_COUNT] = {
    SAVED_RAX, SAVED_RCX, SAVED_RDX, SAVED_RBX, SAVED_RSP, SAVED_RBP, SAVED_RSI, SAVED_RDI,
    SAVED_R8,  SAVED_R9,  SAVED_R10, SAVED_R11, SAVED_R12, SAVED_R13, SAVED_R14, SAVED_R15};

static const uint8_t GO_INTEGERS[] = {DWARF_RAX, DWARF_RBX, DWARF_RCX, DWARF_RDI, DWARF_RSI,
                                      DWARF_R8,  DWARF_R9,  DWARF_R10, DWARF_R11};

#define SYSCALL(number, name, kinds, names) {number, #name, kinds, names},
static const struct syscall SYSCALLS[] = {
#include "arch/x86_64/syscall_table.h"
    {0},
};

static const struct named_number NUMBERS[] = {
    /* The saved registers with a 32-bit system call's arguments, in four bits each */
    {"32_BIT_ARGUMENTS",
     SAVED_RBX | SAVED_RCX << 4 | SAVED_RDX << 8 | SAVED_RSI << 12 | SAVED_RDI << 16 | SAVED_RBP << 20},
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
    {"MAP_32BIT", 0x40},
    {"MAP_ABOVE4G", 0x80},
    {0},
};

static const struct event_prefix EVENT_PREFIXES[] = {
    {"page_fault_*", "x86_exceptions_"},
    {"local_timer_*", "x86_irq_vectors_"},
    {"reschedule_*", "x86_irq_vectors_"},
    {"call_function_*", "x86_irq_vectors_"},
    {0},
};

/* They end at the thread pointer, or as near to it as their alignment allows. */
static int64_t thread_block(const GElf_Phdr *segment)
{
    uint64_t mask = segment->p_align ? segment->p_align - 1 : 0;
    return -(int64_t)(segment->p_memsz + (-(segment->p_vaddr + segment->p_memsz) & mask));
}

const struct arch arch_x86_64 = {
    .name = "x86_64",
    .uname = "x86_64",
    .title = "x86-64",
    .keeps_order = true,
    .elf =
        {
            .machine = EM_X86_64,
            .jump_slot = R_X86_64_JUMP_SLOT,
            .global_data = R_X86_64_GLOB_DAT,
            .copy = R_X86_64_COPY,
            .thread_module = R_X86_64_DTPMOD64,
            .thread_distance = R_X86_64_TPOFF64,
            .thread_descriptor = R_X86_64_TLSDESC,
            .thread_block = thread_block,
            .library_folders =
                "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:/usr/lib64:/lib64:/usr/lib",
            .relocate = relocate,
        },
    .llvm =
        {
            .cpu = "x86-64",
            .features = "",
            .block_address_space = 256, /* %gs */
            .entry_attributes = ENTRY_ATTRIBUTES,
            .c_options = C_OPTIONS,
            .stack_alignment = 8,
        },
    .kernel =
        {
            .option = "CONFIG_X86",
            .source_folder = "x86",
            .llvm_features = "-sse,-sse2,-mmx,-x87",
            .thread_pointer = "fsbase",
            .has_code_model = true,
            .mitigations = MITIGATIONS,
            .payload_offset = payload_offset,
        },
    .registers =
        {
            .pc = SAVED_RIP,
            .sp = SAVED_RSP,
            .arguments = BIT(RDI) | BIT(RSI) | BIT(RDX) | BIT(RCX) | BIT(R8) | BIT(R9),
            .go_arguments = BIT(RAX) | BIT(RBX) | BIT(RCX) | BIT(RDI) | BIT(RSI) | BIT(R8) | BIT(R9) |
                            BIT(R10) | BIT(R11),
            .result = BIT(RAX),
            .unwinding = BIT(RIP) | BIT(RSP) | BIT(RBP),
            .kept = BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15),
            .named = 2 * BIT(RSP) - BIT(R15) - BIT(ORIG_RAX) - BIT(CS),
            .dwarf_sp = DWARF_RSP,
            .dwarf_frame_pointer = DWARF_RBP,
            .dwarf_goroutine = DWARF_R14,
            .dwarf_result_address = DWARF_RDI,
            .dwarf_first_vector = DWARF_XMM0,
            .saved_by_dwarf = SAVED_BY_DWARF,
            .dwarf_count = COUNT_OF(SAVED_BY_DWARF),
            .saved_by_operand = SAVED_BY_OPERAND,
            .operand_count = REGISTER_COUNT,
        },
    .calls =
        {
            .pushed_bytes = sizeof(uint64_t),
            .first_argument = "8@%rdi",
            .vector_arguments = "%xmm0 %xmm1 %xmm2 %xmm3 %xmm4 %xmm5 %xmm6 %xmm7",
            .parameter = x86_64_parameter,
            .go_parameter = convention_go_parameter,
            .go_integers = GO_INTEGERS,
            .go_integer_count = COUNT_OF(GO_INTEGERS),
            .go_vector_count = 15,
            .returns_result_address = true,
            .result = x86_64_result,
            .result_is_read = x86_64_result_is_read,
            .read_prologue = x86_64_read_prologue,
        },
    .code =
        {
            .find_exits = x86_64_find_exits,
            .resolver_choices = x86_64_resolver_choices,
            .linkage_slot = x86_64_linkage_slot,
            .linkage_table = x86_64_linkage_table,
            .read_branch = x86_64_read_branch,
        },
    .read_operand = x86_64_read_operand,
    .unwind_rule = x86_64_unwind_rule,
    .frame_rule = x86_64_frame_rule,
    .syscalls = SYSCALLS,
    .numbers = NUMBERS,
    .macros = MACROS,
    .event_prefixes = EVENT_PREFIXES,
};
