#include "compiler/constants.h"

#include <inttypes.h>

#include "abi/builtin_numbers.h"
#include "abi/recorded.h"
#include "abi/script_frames.h"
#include "abi/syscalls.h"
#include "abi/user_maps.h"
#include "probes/kernel/syscall_table.h"
#include "support/buffer.h"

#define NAMED(name) {#name, name}

/* clang-format off */
static const struct named_number NUMBERS[] = {
    NAMED(HOST_PID), NAMED(HOST_USER), NAMED(HOST_TICK_RATE), NAMED(HOST_STRING_LIMIT), NAMED(HOST_PAGE_SHIFT),
    NAMED(SITE_NAME), NAMED(SIGNATURE_FLOATS), NAMED(SIGNATURE_WHOLE),
    NAMED(NAMESPACE_CGROUP), NAMED(NAMESPACE_IPC), NAMED(NAMESPACE_MNT), NAMED(NAMESPACE_NET), NAMED(NAMESPACE_PID),
    NAMED(NAMESPACE_TIME), NAMED(NAMESPACE_USER), NAMED(NAMESPACE_UTS),
    NAMED(PLACEMENT_CGROUP), NAMED(PLACEMENT_PID), NAMED(PLACEMENT_TID),
    NAMED(ROUND_TO_ZERO),

    NAMED(SHOW_NAME), NAMED(SHOW_OFFSET), NAMED(SHOW_SIZE), NAMED(SHOW_FILE), NAMED(SHOW_LINE), NAMED(SHOW_PATH),
    NAMED(SHOW_BASE_NAME), NAMED(SHOW_STAND_IN), NAMED(IS_RETURN_ADDRESS),
    NAMED(STACK_WHOLE), NAMED(STACK_WHOLE_WITH_CUT), NAMED(MAPS_TAG_SHIFT),
    NAMED(NATIVE_NONE), NAMED(NATIVE_ALL), NAMED(NATIVE_FOLDED), NAMED(FRAME_NATIVE), NAMED(FRAME_PYTHON),
    NAMED(CUT_BY_FAILURE), NAMED(ORIGIN_ADDRESS), NAMED(ORIGIN_CHECKSUM),

    NAMED(VISIT_LOOK), NAMED(VISIT_LOOK_IF_MOVED), NAMED(VISIT_LOOK_CLOSER), NAMED(VISIT_TURNS), NAMED(VISIT_IS_SAME),
    NAMED(VISIT_STATE), NAMED(VISIT_CALL), NAMED(VISIT_CPU_TIME),

    NAMED(KIND_ERROR), NAMED(KIND_FAMILY), NAMED(KIND_PROTOCOL_KEYWORD), NAMED(KIND_RESOURCE), NAMED(KIND_SIGNAL),
    NAMED(KIND_SOCKET_TYPE), NAMED(KIND_TCP_OPTION), NAMED(KIND_TCP_STATE), NAMED(KIND_TIMESPEC), NAMED(KIND_WHENCE),
    NAMED(KIND_OPEN_FLAGS),
    NAMED(KIND_ALLOCATION_FLAGS), NAMED(KIND_INTERRUPT_FLAGS),

    {"RECORDED_TID_OFFSET", offsetof(struct recorded_task, tid)},
    {"RECORDED_PID_OFFSET", offsetof(struct recorded_task, pid)},
    {"RECORDED_NAME_OFFSET", offsetof(struct recorded_task, name)},
    {"RECORDED_NAME_BYTES", sizeof(((struct recorded_task *)0)->name)},
    {0},
};
/* clang-format on */

/* The system calls whose numbers are @__SYS_NAME. Every machine has them. */
static const char *const CALLS[] = {"brk", "mmap", "mremap", "shmat", "umask"};

static void define(struct buffer *text, const char *prefix, const char *name, int64_t value)
{
    buffer_printf(text, "@define __%s%s %%( %" PRId64 " %%)\n", prefix, name, value);
}

static void define_all(struct buffer *text, const struct named_number *number)
{
    for (; number->name; number++)
        define(text, "", number->name, number->value);
}

const struct source *constants_source(struct arena *arena, const struct arch *arch)
{
    struct buffer text = {0};
    define_all(&text, NUMBERS);
    define_all(&text, arch->numbers);
    for (size_t i = 0; i < COUNT_OF(CALLS); i++)
        define(&text, "SYS_", CALLS[i], syscall_by_name(arch, CALLS[i])->number);
    size_t length = text.length;
    return source_new(arena, "tapsets/constants.tpm", buffer_finish(&text, arena), length, SOURCE_BUILTIN);
}
