#include "probes/kernel/syscall_variables.h"

#include <string.h>

struct offer {
    struct arena *arena;
    syscall_variable_list variables;
    const struct syscall *call; /* NULL for those that all calls have */
};

/* Documented variables that follow no rule. */
static const struct {
    const char *call;
    struct syscall_variable variable;
} EXTRAS[] = {
    {"pipe", {"pipe0", "user_int(__operand(0))", false, true}},
    {"pipe", {"pipe1", "user_int(__operand(0) + 4)", false, true}},
    {"pipe2", {"pipe0", "user_int(__operand(0))", false, true}},
    {"pipe2", {"pipe1", "user_int(__operand(0) + 4)", false, true}},
    {"semctl", {"cmdstr", "sprint(__operand(2) & 0xffffffff)", true, true}},
    {"io_getevents", {"timestr", "__syscall_argument(@__KIND_TIMESPEC, 4)", true, true}},
    {"utime", {"actime", "user_long(__operand(1))", false, true}},
    {"utime", {"modtime", "user_long(__operand(1) + 8)", false, true}},
};

/* Documented variables that SystemTap reads as an int, whatever the kernel takes them for. */
static const struct {
    const char *call, *name;
} INTS[] = {{"ioctl", "request"}, {"futex", "val"},  {"futex", "val3"}, {"msgget", "key"},
            {"semget", "key"},    {"shmget", "key"}, {"quotactl", "id"}};

static void add(struct offer *offer, const char *base, const char *suffix, const char *value, bool is_string,
                bool is_listed)
{
    vector_push(offer->arena, &offer->variables,
                (struct syscall_variable){arena_printf(offer->arena, "%s%s", base, suffix), value, is_string,
                                          is_listed});
}

static const char *number_of(struct arena *arena, enum argument_kind kind, size_t index)
{
    if (kind_is_wide((int)kind))
        return arena_printf(arena, "__operand(%zu)", index);
    return arena_printf(arena, "(__operand(%zu) << 32 %s 32)", index,
                        kind_is_signed((int)kind) ? ">>" : ">>>");
}

static bool is_int(const struct syscall *call, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(INTS); i++)
        if (strcmp(INTS[i].call, call->name) == 0 && strcmp(INTS[i].name, name) == 0)
            return true;
    return false;
}

static void add_socket_address(struct offer *offer, size_t index)
{
    static const char *const PARTS[] = {"af", "ip", "ip_port", "ipv6_flowinfo", "ipv6_scope_id"};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        add(offer, "uaddr_", PARTS[i],
            arena_printf(offer->arena, "__user_address_%s(__operand(%zu))", PARTS[i], index), true, true);
}

/* SystemTap's names end in ways that depend on the kind. Scripts get every ending that makes sense. */
static void add_argument(struct offer *offer, const char *base, enum argument_kind kind, size_t index,
                         bool is_listed)
{
    struct arena *arena = offer->arena;
    const char *number = number_of(arena, is_int(offer->call, base) ? KIND_INT : kind, index);
    const char *text = arena_printf(arena, "__syscall_argument(%d, %zu)", kind, index);
    bool is_plain = strchr("dulzxmop", (int)kind);
    bool is_text = kind == KIND_STRING || kind == KIND_BUFFER || kind == KIND_RESULT_BUFFER;
    bool base_is_text = is_text && *base != '&';
    base += *base == '&';
    add(offer, base, "", base_is_text ? text : number, base_is_text,
        is_listed && (kind == KIND_STRING || !kind_is_address((int)kind)));
    add(offer, base, "_str", text, true, is_listed && !is_plain && (kind != KIND_STRING || !base_is_text));
    if (kind_is_address((int)kind)) {
        add(offer, base, "_uaddr", number, false, is_listed);
        add(offer, base, "_uaddr_str", text, true, false);
    }
    if (is_text) {
        const char *raw = arena_printf(arena, "user_string_nofault(__operand(%zu))", index);
        add(offer, base, "_unquoted", raw, true, is_listed && kind == KIND_STRING);
        add(offer, base, "_str_unquoted", raw, true, false);
    }
    if (kind == KIND_SIGNAL)
        add(offer, base, "_name", arena_printf(arena, "__signal_name(%s)", number), true, false);
}

syscall_variable_list syscall_own_variables(struct arena *arena, const struct syscall *call)
{
    struct offer offer = {.arena = arena, .call = call};
    struct syscall_argument arguments[FUNCTION_ARGUMENTS];
    size_t count = syscall_arguments(arena, call, arguments);
    for (size_t i = 0; i < count; i++) {
        enum argument_kind kind = arguments[i].kind;
        add(&offer, "$", arguments[i].name, number_of(arena, kind, i), false, true);
        vector_each(base, &arguments[i].documented)
            add_argument(&offer, *base, kind, i, true);
        if (kind == KIND_STRINGS || kind == KIND_ENVIRONMENT)
            add(&offer, kind == KIND_STRINGS ? "args" : "env_str", "",
                arena_printf(arena, "__syscall_argument(%d, %zu)", kind, i), true, true);
        if (kind == KIND_SOCKET_ADDRESS)
            add_socket_address(&offer, i);
    }
    for (size_t i = 0; i < count; i++)
        add_argument(&offer, arguments[i].name, arguments[i].kind, i, !arguments[i].documented.count);
    for (size_t i = 0; i < COUNT_OF(EXTRAS); i++)
        if (strcmp(EXTRAS[i].call, call->name) == 0)
            vector_push(arena, &offer.variables, EXTRAS[i].variable);
    return offer.variables;
}

syscall_variable_list syscall_common_variables(struct arena *arena, bool is_any, bool has_returned)
{
    struct offer offer = {.arena = arena};
    const char *own = arena_printf(arena, "__operand(%d)", SYSCALL_NUMBER_OPERAND);
    const char *number =
        is_any ? arena_printf(arena, "(%s + __is_32_bit_call() * %d)", own, SYSCALL_32_BIT) : own;
    const char *registers = arena_printf(arena, "__operand(%d)", SYSCALL_REGISTERS_OPERAND);
    const char *result = arena_printf(arena, "__operand(%d)", RETURN_OPERAND);
    const char *name = arena_printf(arena, "__syscall_name(%s)", number);
    add(&offer, "name", "", name, true, true);
    add(&offer, "$$name", "", name, true, false);
    add(&offer, "syscall_nr", "", number, false, is_any);
    add(&offer, "$id", "", number, false, false);
    add(&offer, "$regs", "", registers, false, false);
    add(&offer, "$syscall", "", own, false, false);
    for (int i = 0; is_any && i < FUNCTION_ARGUMENTS; i++) {
        const char *value = arena_printf(
            arena, "(__is_32_bit_call() ? __32_bit_argument(%s, %d) : __operand(%d))", registers, i, i);
        add(&offer, arena_printf(arena, "arg%d", i + 1), "", value, false, true);
        add(&offer, arena_printf(arena, "$arg%d", i + 1), "", value, false, false);
    }
    static const char *const SUMMARIES[] = {"argstr", "$$parms", "$$vars"};
    for (size_t i = 0; i < COUNT_OF(SUMMARIES) && !is_any; i++)
        add(&offer, SUMMARIES[i], "", "__syscall_arguments()", true, i == 0);
    if (has_returned) {
        add(&offer, "retval", "", result, false, true);
        add(&offer, "retstr", "", arena_printf(arena, "__syscall_result(%s, %s)", number, result), true,
            true);
        add(&offer, "$return", "", result, false, !is_any);
        add(&offer, "$ret", "", result, false, false);
        add(&offer, "$$return", "", arena_printf(arena, "sprintf(\"return=%%p\", %s)", result), true, false);
    }
    return offer.variables;
}
