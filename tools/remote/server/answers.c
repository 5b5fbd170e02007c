/* What the compiler needs to know of this machine. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/file_search.h"
#include "debuginfo/kernel.h"
#include "runtime/follow/obstacle.h"
#include "runtime/kernel/fitness.h"
#include "support/system/file.h"
#include "tools/live/host_dump.h"
#include "tools/live/plan.h"
#include "tools/remote/server/server.h"

enum {
    LARGEST_FILE = MAX_FRAME_BYTES - (1 << 20)
};

void take_processes(struct arena *arena, struct frame *request, struct run_options *run)
{
    run->processes = (pid_list){0};
    run->selection = (struct selection){0};
    for (int64_t count = frame_number(request); count > 0; count--)
        vector_push(arena, &run->processes, (pid_t)frame_number(request));
    text_list *lists[] = {&run->selection.names, &run->selection.cgroups, &run->selection.containers};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (int64_t count = frame_number(request); count > 0; count--)
            vector_push(arena, lists[i], arena_printf(arena, "%s", frame_text(request)));
}

void answer_target(struct server *server, struct frame *request)
{
    struct arena *arena = &server->arena;
    struct command *command = &server->command;
    struct problem problem;
    server->patience = frame_number(request);
    take_processes(arena, request, &server->target);
    server->target.command = frame_left(request) ? command : NULL;
    bool ok = (!frame_left(request) || command_parse(arena, frame_text(request), command, &problem)) &&
              (!frame_left(request) || command_set_user(arena, frame_text(request), command, &problem)) &&
              trace_find_processes(arena, &server->target, &problem);
    struct buffer content = {0};
    wire_add_text(&content, ok ? "" : problem.text);
    wire_add_text(&content, command->program ? command->program : "");
    for (size_t i = 0; run_selects(&server->target) && i < server->target.processes.count; i++)
        wire_add_number(&content, server->target.processes.items[i]);
    wire_put_buffer(&server->outbox, FRAME_ANSWER, &content);
}

static text_list one(struct arena *arena, const char *text)
{
    text_list answers = {0};
    if (text)
        vector_push(arena, &answers, arena_text(arena, text, strlen(text)));
    return answers;
}

static text_list find_answers(const struct run_options *target, struct arena *arena,
                              enum host_question question, const char *subject)
{
    struct file_search search = {
        .arena = arena,
        .process = target->processes.count ? *target->processes.items : 0,
        .command = target->command ? file_find_program(arena, target->command->arguments[0]) : NULL};
    struct problem problem;
    struct kernel kernel;
    kernel_init(&kernel, arena, NULL, NULL);
    switch (question) {
    case ASK_FILE:
        return one(arena, search_file_named(&search, subject));
    case ASK_PROGRAM:
        return one(arena, search_program_named(&search, subject));
    case ASK_MATCHES:
        return search_matches(&search, subject);
    case ASK_LIBRARIES:
        return search_libraries(&search, subject);
    case ASK_PROCESS_FILES:
        return search_process_files(&search);
    case ASK_DEBUG_FILES:
        return debug_file_companions(arena, subject);
    case ASK_MODULE_FILES:
        return kernel_module_files(&kernel, subject);
    case ASK_KERNEL_DEBUG:
        return kernel_debug_paths(&kernel, subject);
    case ASK_KERNEL_CONFIG:
        return one(arena, kernel_config_text(&kernel));
    case ASK_TRACEPOINTS:
        return one(arena, kernel_tracepoint_list(&kernel));
    case ASK_TRACE_FORMAT:
        return one(arena, kernel_tracepoint_format(&kernel, subject));
    case ASK_OBSTACLE:
        return one(arena,
                   fitness_obstacle(target, arena,
                                    strcmp(subject, runtime_name(RUNTIME_BPF)) ? RUNTIME_KMOD : RUNTIME_BPF));
    case ASK_UPROBE_REASON:
        return one(arena, fitness_obstacle_inside(target, arena));
    case ASK_SLOW_CLOCK:
        return one(arena, fitness_has_slow_clock(target, arena) ? "yes" : NULL);
    case ASK_FOREIGN:
        return one(arena, fitness_has_foreign_target(target, arena) ? "yes" : NULL);
    case ASK_COUNTER:
        return one(arena,
                   context_check(subject, DOMAIN_KERNEL, &problem) == CONTEXT_USABLE ? NULL : problem.text);
    case ASK_STATE_DUMP:
        return state_dump_answer(arena, subject);
    }
    return (text_list){0};
}

void answer_question(struct server *server, struct frame *request)
{
    struct arena arena = {0};
    struct buffer content = {0};
    enum host_question question = (enum host_question)frame_number(request);
    text_list answers = find_answers(&server->target, &arena, question, frame_text(request));
    vector_each(answer, &answers)
        wire_add_text(&content, *answer);
    wire_put_buffer(&server->outbox, FRAME_ANSWER, &content);
    arena_free(&arena);
}

/* Changes whenever the file may have. */
static const char *stamp_of(struct arena *arena, const struct stat *status)
{
    const char *boot = file_read_text(arena, "/proc/sys/kernel/random/boot_id");
    return boot ? arena_printf(arena, "%s %lu %lu %ld %ld.%09ld", boot, status->st_dev, status->st_ino,
                               status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec)
                : "";
}

/* Returns why it cannot, or NULL. */
static const char *add_file(struct arena *arena, const char *path, const char *known, struct buffer *content)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    const char *stamp = stamp_of(arena, &status);
    wire_add_text(content, stamp);
    if (*stamp && strcmp(stamp, known) == 0)
        return NULL;
    if (status.st_size > LARGEST_FILE)
        return "it is larger than 1 GiB";
    return file_read(path, LARGEST_FILE, content) ? NULL : strerror(errno);
}

void answer_fetch(struct server *server, struct frame *request)
{
    struct arena arena = {0};
    struct buffer content = {0};
    const char *path = frame_text(request);
    wire_add_text(&content, "");
    const char *refusal = add_file(&arena, path, frame_text(request), &content);
    if (refusal) {
        content.length = 0;
        wire_add_text(&content, refusal);
    }
    wire_put_buffer(&server->outbox, FRAME_FILE, &content);
    arena_free(&arena);
}
