#include "tools/replay/points.h"

#include <fnmatch.h>
#include <string.h>

#include "debuginfo/elf_file.h"
#include "lang/syntax/unparse.h"
#include "probes/kernel/syscall_table.h"
#include "support/system/file.h"
#include "trace/lttng_names.h"

enum {
    LIST_BYTES = 1200
};

/* A task is a struct recorded_task. */
static const char TAPSET[] =
    "function __is_32_bit_call:long() { return 0 }\n"
    "function __absent_argument:long(name:string) { __error(\"this marker has no readable \" . name) }\n"
    "function __recorded_element:long(name:string, elements:long, bytes:long, index:long) {\n"
    "    if (index < 0 || index >= bytes / 8)\n"
    "        __error(sprintf(\"%s has %d elements, so there is no %s[%d]\", name, bytes / 8, name, index))\n"
    "    return __kernel_integer(elements + 8 * index, 8)\n"
    "}\n"
    "function task_tid:long(task:long) { return __kernel_integer(task + @__RECORDED_TID_OFFSET, 8) }\n"
    "function task_pid:long(task:long) { return __kernel_integer(task + @__RECORDED_PID_OFFSET, 8) }\n"
    "function task_execname:string(task:long) {\n"
    "    return __kernel_string(task + @__RECORDED_NAME_OFFSET, @__RECORDED_NAME_BYTES - 1)\n"
    "}\n";

struct request {
    struct replay_probes *replay;
    struct arena *arena;
    const struct point *point;
    binding_list *found;
    const struct search *search; /* or NULL */
};

/* A marker's event is named PROVIDER:NAME. NULL for any other. */
static const char *marker_name(const struct event_type *type)
{
    const char *colon =
        type->domain == DOMAIN_USER && !strchr(type->name, '(') ? strchr(type->name, ':') : NULL;
    return colon ? colon + 1 : NULL;
}

const char *recorded_short_name(const struct event_source *source, const struct event_type *type)
{
    bool is_exit;
    const char *call = lttng_call_of(source, type, &is_exit);
    if (call)
        return lttng_linux_call_name(call);
    return marker_name(type) ? marker_name(type) : lttng_kernel_name(type->name);
}

static struct recorded_site *add_site(const struct request *request, const char *text,
                                      const struct event_type *type, bool is_general)
{
    struct recorded_site *site = (struct recorded_site *)site_add(
        &request->replay->probes, &recorded_family, sizeof *site, text, PROBE_RECORDED, request->found);
    site->site.attachment.recorded = (struct recorded_payload){RECORDED_ONE_TYPE, type ? type->number : 0};
    site->site.from_wildcard = true;
    site->type = type;
    site->search = request->search;
    site->is_general = is_general;
    site->is_marker = type && !is_general && marker_name(type);
    recorded_list_variables(request->arena, site);
    return site;
}

static const char *with_text(struct arena *arena, const char *before, const char *text, const char *after)
{
    struct buffer out = {0};
    buffer_add_text(&out, before);
    unparse_string(&out, text);
    buffer_add_text(&out, after);
    return buffer_finish(&out, arena);
}

static const char *text_of(const struct point *point, const char *component)
{
    const struct node *argument = point_argument(point, component);
    return argument && argument->kind == NODE_STRING ? argument->text : NULL;
}

static void begin_search(struct request *request, struct search search)
{
    request->search = arena_copy(request->arena, &search, sizeof search);
    vector_push(request->arena, &request->replay->searches, request->search);
}

static bool finds(const struct request *request, const struct event_type *type)
{
    return request->search->fits(request->arena, request->replay->source, request->point, type);
}

static bool fits_general(struct arena *arena, const struct event_source *source, const struct point *point,
                         const struct event_type *type)
{
    (void)arena, (void)source;
    const char *glob = text_of(point, "event");
    return fnmatch(glob, type->name, 0) == 0 || strcmp(glob, type->name) == 0;
}

static void find_general(struct request *request)
{
    begin_search(request, (struct search){request->point, fits_general});
    vector_each(type, &request->replay->source->types)
        if (finds(request, *type))
            add_site(request, with_text(request->arena, "event(", (*type)->name, ")"), *type, true);
}

/* Whether the trace has this side of a call that the glob matches. */
static bool has_call(const struct event_source *source, const char *glob, bool wants_exit)
{
    bool has_entry = false;
    bool has_nameless_exit = false;
    vector_each(type, &source->types) {
        bool is_exit;
        const char *name = lttng_call_of(source, *type, &is_exit);
        if (!name)
            continue;
        const struct syscall *call = syscall_by_name(source->machine, lttng_linux_call_name(name));
        bool matches = fnmatch(glob, name, 0) == 0 || (call && syscall_matches(call, glob));
        if (matches && is_exit == wants_exit)
            return true;
        has_entry |= matches;
        has_nameless_exit |= !*name;
    }
    return wants_exit && has_entry && has_nameless_exit;
}

/* Returns the glob for a tracepoint's name. Only the kernel knows a tracepoint's system, and most names start
 * with it, so `system` becomes another glob for that name. */
static const char *split_tracepoint(struct arena *arena, const struct point *point, const char **system)
{
    const char *text = text_of(point, "trace");
    const char *glob = strchr(text, ':') ? strchr(text, ':') + 1 : text;
    *system = glob > text && strcmp(glob, "*") == 0 && *text != '*'
                  ? arena_printf(arena, "%.*s_*", (int)(glob - text - 1), text)
                  : "*";
    return glob;
}

static bool fits_tracepoint(struct arena *arena, const struct event_source *source, const struct point *point,
                            const struct event_type *type)
{
    const char *system;
    const char *glob = split_tracepoint(arena, point, &system);
    const char *name = lttng_kernel_name(type->name);
    bool is_exit;
    return type->domain == DOMAIN_KERNEL && fnmatch(glob, name, 0) == 0 &&
           fnmatch(system, type->name, 0) == 0 &&
           fnmatch("@(lttng_*|compat_syscall_*|*.*)", name, FNM_EXTMATCH) != 0 &&
           !lttng_call_of(source, type, &is_exit);
}

static void find_tracepoints(struct request *request)
{
    const struct event_source *source = request->replay->source;
    const char *system;
    const char *glob = split_tracepoint(request->arena, request->point, &system);
    begin_search(request, (struct search){request->point, fits_tracepoint});
    vector_each(type, &source->types)
        if (finds(request, *type))
            add_site(request,
                     with_text(request->arena, "kernel.trace(", lttng_kernel_name((*type)->name), ")"), *type,
                     false);
    for (int is_exit = 0; is_exit <= 1; is_exit++) {
        const char *name = is_exit ? "sys_exit" : "sys_enter";
        if (fnmatch(glob, name, 0) == 0 && *system == '*' && !events_find_type(source, name) &&
            has_call(source, "*", is_exit))
            add_site(request, with_text(request->arena, "kernel.trace(", name, ")"), NULL, false)
                ->site.attachment.recorded.events = is_exit ? RECORDED_CALL_EXITS : RECORDED_CALL_ENTRIES;
    }
}

static const char *provider_of(struct arena *arena, const struct event_type *type)
{
    return arena_text(arena, type->name, strcspn(type->name, ":"));
}

static bool fits_marker(struct arena *arena, const struct event_source *source, const struct point *point,
                        const struct event_type *type)
{
    (void)source;
    const char *provider = text_of(point, "provider");
    return marker_name(type) &&
           marker_matches(&(struct marker){.name = marker_name(type), .provider = provider_of(arena, type)},
                          provider ? provider : "*", text_of(point, "mark"));
}

static void find_markers(struct request *request)
{
    begin_search(request, (struct search){request->point, fits_marker});
    vector_each(type, &request->replay->source->types) {
        if (!finds(request, *type))
            continue;
        const char *provider = provider_of(request->arena, *type);
        const char *start = with_text(request->arena, "process.provider(", provider, ").mark(");
        add_site(request, with_text(request->arena, start, marker_name(*type), ")"), *type, false)->provider =
            provider;
    }
}

/* The fields of a recorded alias are its variables. */
static void add_alias_variables(struct probes *probes, struct program *program, struct routine *handler)
{
    struct arena *arena = probes->arena;
    const struct event_type *type = ((const struct recorded_site *)site_of(handler))->type;
    struct node *body = node_new(arena, NODE_BLOCK, handler->body->span);
    for (size_t i = type->context_count; i < type->fields.count; i++) {
        const char *name = type->fields.items[i].name;
        if (map_get(&program->script->global_names, name))
            continue;
        struct node *statement =
            node_operation(arena, NODE_ASSIGN, OP_NONE, node_named(arena, NODE_VARIABLE, handler->span, name),
                           recorded_field(arena, handler->span, type, (int)i));
        statement->from_alias = true;
        node_add(arena, body, statement);
    }
    vector_each(statement, &handler->body->children)
        node_add(arena, body, *statement);
    handler->body->children = body->children;
}

static size_t count_of(const char *text, char letter)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == letter;
    return count;
}

/* A function is recorded as "NAME@FILE:LINE", and is also known by its name alone. */
static const char *without_source(struct arena *arena, const char *name)
{
    const char *at = strrchr(name, '@');
    return at ? arena_printf(arena, "%.*s%s", (int)(at - name), name, strchrnul(at, '"')) : name;
}

/* The part of a point's text that follows its file, or NULL if it names no place in a program. */
static const char *place_in_file(const char *text)
{
    static const char *const STARTS[] = {".function(", ".statement(", ".plt("};
    for (size_t i = 0; i < COUNT_OF(STARTS) && fnmatch("process[.(]*", text, 0) == 0; i++)
        if (strstr(text, STARTS[i]))
            return strstr(text, STARTS[i]);
    return NULL;
}

/* A place is recorded with whole paths. A script may leave out the program, and the folders of both the
 * program and the source, as it may live. */
static bool names_place(const struct request *request, const char *glob, const char *name)
{
    struct arena *arena = request->arena;
    const char *wanted = place_in_file(glob);
    const char *place = place_in_file(name);
    if (!wanted || !place)
        return false;
    char *owner = arena_text(arena, name, (size_t)(place - name));
    char *last_quote = strrchr(owner, '"');
    if (last_quote)
        *last_quote = '\0';
    const char *path = strrchr(owner, '"') ? strrchr(owner, '"') + 1 : "";
    const char *file =
        text_of(request->point, point_argument(request->point, "library") ? "library" : "process");
    if (file && !file_has_library_name(path, *file == '/' ? file : file_base_name(file)))
        return false;
    const char *at = strrchr(wanted, '@');
    if (!at)
        return fnmatch(wanted, without_source(arena, place), 0) == 0;
    const char *end = strchrnul(at, '"');
    const char *with_folders = arena_printf(arena, "%.*s@?(*/)%.*s?(:*)%s", (int)(at - wanted), wanted,
                                            (int)(end - at - 1), at + 1, end);
    return fnmatch(with_folders, place, FNM_EXTMATCH) == 0;
}

/* Any other point is found by its text. */
static void find_by_text(const struct request *request)
{
    const char *glob = point_text(request->arena, request->point);
    vector_each(item, &request->replay->source->types) {
        const char *name = (*item)->name;
        bool is_point = strchr(name, '(');
        bool has_its_shape = is_point || strstr(glob, "**") || count_of(name, '.') == count_of(glob, '.');
        if (strchr(name, '.') && has_its_shape &&
            (fnmatch(glob, name, 0) == 0 || strcmp(glob, name) == 0 ||
             fnmatch(glob, without_source(request->arena, name), 0) == 0 || names_place(request, glob, name)))
            add_site(request, name, *item, false)->site.add_prologue = is_point ? NULL : add_alias_variables;
    }
}

/* The family of system calls works on operands, which a replay fills in. */
static void adopt(struct binding *binding)
{
    struct site *site = (struct site *)binding;
    bool is_exit = strcmp(site->attachment.tracepoint, "sys_exit") == 0;
    site->attachment.recorded =
        (struct recorded_payload){.events = is_exit ? RECORDED_CALL_EXITS : RECORDED_CALL_ENTRIES};
    site->attachment.kind = PROBE_RECORDED;
    binding->phase = PHASE_ALONE;
}

static void find_calls(const struct request *request, struct problem *problem)
{
    const struct point *point = request->point;
    bool is_any = strcmp(point->components.items[0].name, "syscall_any") == 0 || point->components.count < 2;
    binding_list bindings = {0};
    request->replay->live.resolve(&request->replay->probes.provider, point, &bindings, problem);
    vector_each(binding, &bindings) {
        struct site *site = (struct site *)*binding;
        if (site->attachment.kind != PROBE_TRACEPOINT)
            continue;
        adopt(*binding);
        /* For a listing, each call has a site that is named after it. */
        const char *name = is_any ? "*" : strchr((*binding)->text, '.') + 1;
        if (has_call(request->replay->source, arena_text(request->arena, name, strcspn(name, ".")),
                     site->attachment.recorded.events == RECORDED_CALL_EXITS))
            vector_push(request->arena, request->found, *binding);
    }
}

static void explain_absence(const struct request *request, struct problem *problem)
{
    text_list names = {0};
    struct map seen = {0};
    vector_each(type, &request->replay->source->types) {
        if (!map_get(&seen, (*type)->name))
            vector_push(request->arena, &names, (*type)->name);
        map_put(request->arena, &seen, (*type)->name, *type);
    }
    text_list_sort(&names);
    size_t total = names.count;
    size_t length = 0;
    for (names.count = 0; names.count < total && length < LIST_BYTES; names.count++)
        length += strlen(names.items[names.count]) + 2;
    const char *rest =
        arena_printf(request->arena, " and %zu more, which -l 'event(\"*\")' lists", total - names.count);
    problem_describe(
        problem,
        request->replay->source->is_relayed ? "%s has not been declared; so far the session has %s%s"
                                            : "%s was not recorded; the trace has %s%s",
        point_text(request->arena, request->point),
        total ? text_list_join(request->arena, &names, ", ") : "no events", names.count < total ? rest : "");
}

static void resolve(struct provider *provider, const struct point *point, binding_list *found,
                    struct problem *problem)
{
    struct replay_probes *replay = (struct replay_probes *)provider;
    struct request request = {replay, replay->probes.arena, point, found, NULL};
    const char *first = point->components.items[0].name;
    if (fnmatch("@(begin|end|error|never|timer.!(profile*))?(\\(*)", point_text(request.arena, point),
                FNM_EXTMATCH) == 0) {
        replay->live.resolve(provider, point, found, problem);
        return;
    }
    if (text_of(point, "event") && point->components.count == 1)
        find_general(&request);
    else if (text_of(point, "trace"))
        find_tracepoints(&request);
    else if (text_of(point, "mark") && (text_of(point, "provider") || !point_argument(point, "provider")))
        find_markers(&request);
    else if (fnmatch("*syscall?(_any)", first, FNM_EXTMATCH) == 0)
        find_calls(&request, problem);
    else
        find_by_text(&request);
    replay->has_missed |= !found->count;
    if (!found->count)
        explain_absence(&request, problem);
}

/* The event that starts the call which `type` ends, or NULL. Only `.call` is free of inlined copies, which
 * never return. */
static const struct event_type *entry_of(const struct replay_probes *replay, const struct event_type *type)
{
    if (!type || fnmatch("*.return", type->name, 0) != 0)
        return NULL;
    struct arena *arena = replay->probes.arena;
    const char *start = arena_text(arena, type->name, strlen(type->name) - strlen(".return"));
    const struct event_type *call = events_find_type(replay->source, arena_printf(arena, "%s.call", start));
    return call ? call : events_find_type(replay->source, start);
}

static bool pair_recorded(struct replay_probes *replay, const struct recorded_site *site, struct span span,
                          struct pairing *pairing)
{
    const struct event_type *type = entry_of(replay, site->type);
    if (!type)
        return false;
    binding_list found = {0};
    struct request request = {replay, replay->probes.arena, NULL, &found, NULL};
    struct recorded_site *entry = add_site(&request, type->name, type, site->is_general);
    pair_by_thread(&replay->probes, &entry->site, true, span, pairing);
    return true;
}

static bool pair(struct provider *provider, struct binding *binding, struct span span,
                 struct pairing *pairing)
{
    if (((struct site *)binding)->family == &recorded_family)
        return pair_recorded((struct replay_probes *)provider, (struct recorded_site *)binding, span,
                             pairing);
    if (!((struct replay_probes *)provider)->live.pair(provider, binding, span, pairing))
        return false;
    adopt(pairing->entry);
    return true;
}

void replay_take_over(struct replay_probes *replay, struct library *library)
{
    replay->live = replay->probes.provider;
    replay->probes.provider.resolve = resolve;
    replay->probes.provider.pair = pair;
    replay->tapset = source_new(replay->probes.arena, "<replay>.tp", TAPSET, strlen(TAPSET), SOURCE_BUILTIN);
    library_add(library, replay->tapset);
}

void replay_hide_aliases(const struct replay_probes *replay, struct library *library)
{
    struct arena *arena = replay->probes.arena;
    vector_each(type, &replay->source->types) {
        const char *name = (*type)->name;
        if (!strchr(name, '.'))
            continue;
        unit_list units = library_find(library, DECLARES_ALIAS, arena_text(arena, name, strcspn(name, ".(")));
        vector_each(unit, &units) {
            vector_each(alias, &(*unit)->aliases) {
                size_t kept = 0;
                vector_each(spelling, &(*alias)->names)
                    if (strcmp(point_text(arena, *spelling), name) != 0)
                        (*alias)->names.items[kept++] = *spelling;
                (*alias)->names.count = kept;
            }
        }
    }
}

static const char *const SHAPES[] = {NULL};

const struct family recorded_family = {SHAPES, NULL, recorded_read_variable};
