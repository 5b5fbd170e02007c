#include "tools/live/rules/contexts.h"

#include <ctype.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/user_maps.h"
#include "trace/lttng_names.h"

#define NAMESPACE(kind) {"__task_namespace(@__NAMESPACE_" kind ")", "__namespace(@__NAMESPACE_" kind ")"}

static const struct known_context {
    const char *name;
    enum field_kind kind;
    uint8_t size;
    const char *expressions[DOMAINS]; /* the kernel's, and then that of programs */
} CONTEXTS[] = {
    {"pid", FIELD_SIGNED, 4, {"pid()", "pid()"}},
    {"tid", FIELD_SIGNED, 4, {"tid()", "tid()"}},
    {"ppid", FIELD_SIGNED, 4, {"ppid()", "ppid()"}},
    {"procname", FIELD_STRING, 4, {"execname()", "execname()"}},
    {"vpid", FIELD_SIGNED, 4, {"ns_pid()", "pid()"}},
    {"vtid", FIELD_SIGNED, 4, {"ns_tid()", "tid()"}},
    {"vppid", FIELD_SIGNED, 4, {"ns_ppid()", "ppid()"}},
    {"uid", FIELD_UNSIGNED, 4, {"uid()", "uid()"}},
    {"gid", FIELD_UNSIGNED, 4, {"gid()", "gid()"}},
    {"euid", FIELD_UNSIGNED, 4, {"euid()", "euid()"}},
    {"egid", FIELD_UNSIGNED, 4, {"egid()", "egid()"}},
    {"vuid", FIELD_UNSIGNED, 4, {"ns_uid()", "uid()"}},
    {"vgid", FIELD_UNSIGNED, 4, {"ns_gid()", "gid()"}},
    {"veuid", FIELD_UNSIGNED, 4, {"ns_euid()", "euid()"}},
    {"vegid", FIELD_UNSIGNED, 4, {"ns_egid()", "egid()"}},
    {"suid", FIELD_UNSIGNED, 4, {"__task_suid()"}},
    {"sgid", FIELD_UNSIGNED, 4, {"__task_sgid()"}},
    {"prio", FIELD_SIGNED, 4, {"task_prio(task_current())"}},
    {"nice", FIELD_SIGNED, 4, {"task_nice(task_current())"}},
    {"hostname", FIELD_STRING, 4, {"__task_hostname()"}},
    {"cgroup", FIELD_UNSIGNED, 8, {"__task_cgroup()"}},
    {"cgroup_ns", FIELD_UNSIGNED, 4, NAMESPACE("CGROUP")},
    {"ipc_ns", FIELD_UNSIGNED, 4, NAMESPACE("IPC")},
    {"mnt_ns", FIELD_UNSIGNED, 4, NAMESPACE("MNT")},
    {"net_ns", FIELD_UNSIGNED, 4, NAMESPACE("NET")},
    {"pid_ns", FIELD_UNSIGNED, 4, NAMESPACE("PID")},
    {"time_ns", FIELD_UNSIGNED, 4, NAMESPACE("TIME")},
    {"user_ns", FIELD_UNSIGNED, 4, NAMESPACE("USER")},
    {"uts_ns", FIELD_UNSIGNED, 4, NAMESPACE("UTS")},
    {"callstack-kernel", FIELD_ENCODED, 0, {"backtrace()"}},
    {"callstack-user", FIELD_ENCODED, 0, {"ubacktrace()", "ubacktrace()"}},
};

/* LTTng's others, and what comes nearest. */
static const char *const NOT_OFFERED[][2] = {
    {"pthread_id", "vtid tells threads apart"},
    {"ip", "callstack-user starts with that address"},
    {"vsuid", "there are suid and veuid"},
    {"vsgid", "there are sgid and vegid"},
    {"interruptible", "the events irq_* show interrupts"},
    {"preemptible", "the event sched_switch shows preemption"},
    {"need_reschedule", "the event sched_waking shows its causes"},
    {"migratable", "the event sched_migrate_task shows migration"},
    {"cpu_id", "every event has it already"},
};

static const struct known_context *find_context(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(CONTEXTS); i++)
        if (strcmp(CONTEXTS[i].name, name) == 0)
            return &CONTEXTS[i];
    return NULL;
}

const char *context_expression(const char *name, enum domain domain)
{
    const struct known_context *context = find_context(name);
    return context ? context->expressions[domain] : NULL;
}

bool context_is_counter(const char *name)
{
    return lttng_counter(name, &(uint32_t){0}, &(uint64_t){0});
}

text_list context_names(struct arena *arena, enum domain domain)
{
    text_list names = {0};
    for (size_t i = 0; i < COUNT_OF(CONTEXTS); i++)
        if (CONTEXTS[i].expressions[domain])
            vector_push(arena, &names, CONTEXTS[i].name);
    return names;
}

static enum context_state check_counter(const char *name, enum domain domain, struct problem *problem)
{
    if (domain != DOMAIN_KERNEL || strstr(name, ":thread:")) {
        problem_describe(problem, "%s is left out: counters are kept per CPU, and only for kernel events",
                         name);
        return CONTEXT_LACKING;
    }
    uint64_t config = 0;
    uint32_t type = 0;
    lttng_counter(name, &type, &config);
    struct perf_event_attr counter = {
        .type = type, .size = sizeof counter, .config = config, .disabled = true};
    long descriptor = syscall(SYS_perf_event_open, &counter, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor >= 0) {
        close((int)descriptor);
        return CONTEXT_USABLE;
    }
    problem_describe(problem, "%s is left out: %s", name,
                     errno == EACCES || errno == EPERM ? "reading counters needs root or CAP_PERFMON"
                                                       : "this machine has no such counter");
    return CONTEXT_LACKING;
}

enum context_state context_check(const char *name, enum domain domain, struct problem *problem)
{
    if (context_expression(name, domain))
        return CONTEXT_USABLE;
    if (context_is_counter(name))
        return check_counter(name, domain, problem);
    const char *advice = find_context(name) ? "only kernel events have it" : NULL;
    if (strncmp(name, "$app.", strlen("$app.")) == 0)
        advice = "an application's own contexts are not offered, so give the value as a field";
    if (advice) {
        problem_describe(problem, "%s is left out: %s", name, advice);
        return CONTEXT_LACKING;
    }
    for (size_t i = 0; i < COUNT_OF(NOT_OFFERED); i++) {
        if (strcmp(name, NOT_OFFERED[i][0]) == 0) {
            problem_describe(problem, "%s is left out: it is not offered, but %s", name, NOT_OFFERED[i][1]);
            return CONTEXT_LACKING;
        }
    }
    problem_describe(problem, "there is no context '%s'; 'tscript add-context --list' shows them", name);
    return CONTEXT_UNKNOWN;
}

struct field context_field(struct arena *arena, const char *name)
{
    char *word = arena_text(arena, name, strlen(name));
    for (char *next = word; *next; next++)
        *next = isalnum((unsigned char)*next) ? *next : '_';
    const struct known_context *context = find_context(name);
    struct field field = {.name = word,
                          .kind = context ? context->kind : FIELD_UNSIGNED,
                          .size = context ? context->size : sizeof(uint64_t)};
    if (field.kind == FIELD_ENCODED)
        field.declaration =
            arena_printf(arena,
                         "integer { size = 32; align = 8; signed = 0; } __%s_length; "
                         "integer { size = 64; align = 8; signed = 0; base = 16; } _%s[__%s_length];",
                         word, word, word);
    return field;
}

struct field_value context_encode_stack(const char *addresses, struct encoded_stack *room)
{
    char *end;
    for (room->count = 0; room->count < MAX_STACK_FRAMES; addresses = end) {
        uint64_t address = strtoull(addresses, &end, 16);
        if (end == addresses)
            break;
        /* A program's address may have a tag. The kernel's have their highest bit set. */
        room->addresses[room->count++] =
            (int64_t)address < 0 ? address : address % (UINT64_C(1) << MAPS_TAG_SHIFT);
    }
    return (struct field_value){(int64_t)(sizeof room->count + room->count * sizeof(uint64_t)),
                                (const char *)room};
}
