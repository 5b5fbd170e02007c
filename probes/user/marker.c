/* Markers that a program declares with <sys/sdt.h>.
 *
 * A handler is compiled once for all the sites that its point will match, and those are found only as the
 * target maps files. Where the point names a file, it is checked here as well, so that mistakes show before
 * the run. */
#include <stdlib.h>
#include <string.h>

#include "abi/builtin_numbers.h"
#include "debuginfo/operand.h"
#include "lang/syntax/unparse.h"
#include "probes/user/files.h"
#include "probes/user/provided.h"
#include "runtime/programs/absence.h"
#include "support/system/file.h"

struct marker_site {
    struct site site;
    size_t operand_count;
    uint64_t floats;  /* a bit for each operand that is one at every site that has it */
    bool asks_target; /* the point names no file, so its program says which those are, once that matters */
};

/* What the markers that a point matches have in common. */
struct signatures {
    size_t most_operands;
    uint64_t floats, others;
};

static void add_signature(struct signatures *all, const struct marker *marker)
{
    uint64_t signature = marker_signature(marker);
    size_t count = signature_field(signature, 0);
    all->most_operands = count > all->most_operands ? count : all->most_operands;
    all->others |= ~(signature >> SIGNATURE_FLOATS_SHIFT) & ((UINT64_C(1) << count) - 1);
    all->floats = (all->floats | signature >> SIGNATURE_FLOATS_SHIFT) & ~all->others;
}

/* What a point asks for. */
struct request {
    struct probes *probes;
    const char *path, *library, *provider, *name;
    bool shows_provider;
    binding_list *found;
};

static struct marker_site *add_site(const struct request *request, const char *text,
                                    struct signatures signatures, bool known)
{
    struct arena *arena = request->probes->arena;
    struct marker_site *marker = (struct marker_site *)site_add(
        request->probes, &marker_family, sizeof *marker, text, PROBE_MARKER, request->found);
    marker->operand_count = signatures.most_operands;
    marker->floats = signatures.floats;
    marker->site.attachment.marker = (struct marker_payload){.pattern = {request->provider, request->name},
                                                             .file = request->path ? request->path : "",
                                                             .library = request->library};
    marker->site.variables_known = known;
    marker->site.binding.is_provisional = !known && !*request->library;
    for (size_t i = 0; i < marker->operand_count; i++)
        vector_push(arena, &marker->site.variables,
                    (struct probe_variable){arena_printf(arena, "$arg%zu", i + 1),
                                            marker->floats >> i & 1 ? TYPE_FLOAT : TYPE_LONG, NULL});
    return marker;
}

static const char *describe(const struct request *request, const char *path, const char *provider,
                            const char *name)
{
    struct buffer text = {0};
    buffer_add_text(&text, "process(");
    unparse_string(&text, path);
    if (request->shows_provider) {
        buffer_add_text(&text, ").provider(");
        unparse_string(&text, provider);
    }
    buffer_add_text(&text, ").mark(");
    unparse_string(&text, name);
    buffer_add_text(&text, ")");
    return buffer_finish(&text, request->probes->arena);
}

/* Returns whether any of the file's markers matches. With `adds`, they get one site for all, or for a
 * listing, one for each name. */
static bool search_file(const struct request *request, const char *path, bool adds, struct problem *problem)
{
    struct arena *arena = request->probes->arena;
    struct elf_file *file = probes_open_file(request->probes, path, problem);
    if (!file)
        return false;
    text_list listed = {0};
    struct signatures all = {0};
    vector_each(marker, &file->markers) {
        if (!marker_matches(marker, request->provider, request->name))
            continue;
        const char *text = describe(request, path, marker->provider, marker->name);
        struct signatures own = {0};
        add_signature(&own, marker);
        if (adds && request->probes->is_listing && !text_list_has(&listed, text)) {
            probe_variable_list *variables = &add_site(request, text, own, true)->site.variables;
            if (marker->provided) {
                variables->count = 0;
                provided_add_variables(arena, marker->provided, variables);
            }
        }
        text_list_add(arena, &listed, text);
        add_signature(&all, marker);
    }
    if (adds && !request->probes->is_listing && listed.count)
        add_site(request, describe(request, path, request->provider, request->name), all, true);
    elf_file_close(file);
    return listed.count;
}

static void consider_file(const struct request *request, const char *path, struct absence *absence)
{
    struct problem ignored;
    struct elf_file *file = probes_open_file(request->probes, path, &ignored);
    if (file)
        absence_consider(absence, file, path);
    elf_file_close(file);
}

static void explain_absence(const struct request *request, struct problem *problem)
{
    struct arena *arena = request->probes->arena;
    struct problem ignored;
    struct absence absence = absence_begin(arena, request->provider, request->name, "");
    absence.is_file_named = true;
    consider_file(request, request->path, &absence);
    absence.is_file_named = false;
    /* Someone who asks for all of PHP's markers does not mean those of its C++ library. */
    bool is_explained = absence.finding == FOUND_BARE_BUILD && text_is_glob(request->name);
    text_list files = probes_libraries(request->probes, request->path);
    for (size_t i = 1; i < files.count && !is_explained; i++) {
        if (search_file(request, files.items[i], false, &ignored)) {
            problem_describe(
                problem,
                "%s has no marker \"%s\", but its library %s has; name that file, or none, as in "
                "process.mark(\"%s\")",
                request->path, request->name, files.items[i], request->name);
            return;
        }
        consider_file(request, files.items[i], &absence);
    }
    problem_describe(problem, "%s", absence_text(&absence));
}

/* For a listing, which has searched a program and its libraries. */
static void explain_absence_among(const struct request *request, const text_list *files,
                                  struct problem *problem)
{
    struct arena *arena = request->probes->arena;
    const char *summary = arena_printf(arena, "neither %s nor its libraries have a marker \"%s\"",
                                       files->items[0], request->name);
    struct absence absence = absence_begin(arena, request->provider, request->name, summary);
    absence.is_file_named = *request->library;
    vector_each(path, files)
        if (!*request->library || file_has_library_name(*path, request->library))
            consider_file(request, *path, &absence);
    if (absence.finding < FOUND_BARE_BUILD && !request->probes->process)
        absence.remedy =
            "a listing does not run the command, so for a file that it loads later, use -x PID or "
            "process(\"PATH\")";
    problem_describe(problem, "%s", absence_text(&absence));
}

/* The marker is looked for in whichever files the target comes to map. A listing makes do with those that are
 * known now. */
static void resolve_at_run_time(const struct request *request, const struct point *point, const char *program,
                                struct problem *problem)
{
    struct probes *probes = request->probes;
    text_list files = {0};
    if (probes->is_listing)
        files = program && !probes->process ? probes_libraries(probes, program) : probes_target_files(probes);
    if (probes->is_listing && !files.count && text_is_glob(request->name) &&
        point->span.source->kind == SOURCE_SCRIPT) {
        problem_describe(problem,
                         "there is no file to list markers from; add -c COMMAND, or write process(\"PATH\")");
        return;
    }
    if (!files.count) {
        add_site(request, point_text(probes->arena, point),
                 (struct signatures){.most_operands = MAX_OPERANDS}, false)
            ->asks_target =
            !*request->library && !text_is_glob(request->name) && point->span.source->kind != SOURCE_BUILTIN;
        return;
    }
    bool is_found = false;
    vector_each(path, &files)
        if (!*request->library || file_has_library_name(*path, request->library))
            is_found |= search_file(request, *path, true, problem);
    if (!is_found)
        explain_absence_among(request, &files, problem);
}

static void find_sites(struct probes *probes, const struct point *point, const char *shape,
                       binding_list *found, struct problem *problem)
{
    if (!point_has_texts(point, shape, problem))
        return;
    const struct node *file = point_argument(point, "process");
    const struct node *provider = point_argument(point, "provider");
    const struct node *library = point_argument(point, "library");
    struct request request = {.probes = probes,
                              .library = library ? library->text : "",
                              .provider = provider ? provider->text : "*",
                              .name = point_argument(point, "mark")->text,
                              .shows_provider = provider,
                              .found = found};
    const char *path = file ? probes_find_file(probes, file->text, problem) : NULL;
    if (file && !path)
        return;
    if (!file || library) {
        resolve_at_run_time(&request, point, path, problem);
        return;
    }
    request.path = path;
    if (!search_file(&request, request.path, true, problem) && !problem->text[0])
        explain_absence(&request, problem);
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    const struct node *rules = point_argument(point, PROVIDED_RULES);
    find_sites(probes, point, shape, found, problem);
    for (size_t i = 0; rules && i < found->count; i++)
        provided_read_rules(probes->arena, rules->text, &((struct site *)found->items[i])->attachment.marker);
}

static void find_floats_in_target(struct probes *probes, struct marker_site *site)
{
    const struct marker_pattern *pattern = &site->site.attachment.marker.pattern;
    const char *program = user_file_target(probes);
    struct elf_file *file = program ? probes_open_file(probes, program, &(struct problem){0}) : NULL;
    site->asks_target = false;
    if (!file)
        return;
    struct signatures all = {0};
    vector_each(marker, &file->markers)
        if (marker_matches(marker, pattern->provider, pattern->name))
            add_signature(&all, marker);
    site->floats = all.floats;
    elf_file_close(file);
}

/* $argN, or $$bitsN, which is for the recorder: it is a long even where the argument is a float, and leaves
 * LTTng's events to another probe. */
static struct node *read_argument(struct probes *probes, struct marker_site *site,
                                  const struct node *variable)
{
    for (size_t i = 0; i < site->operand_count; i++) {
        bool is_typed = strcmp(variable->text, arena_printf(probes->arena, "$arg%zu", i + 1)) == 0;
        if (!is_typed && strcmp(variable->text, arena_printf(probes->arena, "$$bits%zu", i + 1)) != 0)
            continue;
        if (is_typed && site->asks_target)
            find_floats_in_target(probes, site);
        if (!is_typed)
            site->site.attachment.marker.sorts = MARKERS_NOTED;
        site->site.attachment.operands |= UINT64_C(1) << i;
        return builtin_call(probes, variable->span,
                            is_typed && site->floats >> i & 1 ? "__float_operand" : "__operand",
                            node_number(probes->arena, variable->span, (int64_t)i), NULL);
    }
    return NULL;
}

static struct node *read_variable(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem)
{
    struct span span = expression->span;
    if (expression->kind != NODE_CONTEXT) {
        problem_describe(
            problem, "a marker's arguments are plain numbers; read what they point to with user_long_error() "
                     "or user_string()");
        return provided_read(probes, site, expression, problem);
    }
    bool is_provider = strcmp(expression->text, "$$provider") == 0;
    if (is_provider || strcmp(expression->text, "$$name") == 0)
        return builtin_call(probes, span, "__site",
                            node_number(probes->arena, span, is_provider ? SITE_PROVIDER : SITE_NAME), NULL);
    for (int field = 0; field <= MAX_OPERANDS; field++) {
        const char *name = field ? arena_printf(probes->arena, "$$size%d", field) : "$$argc";
        if (strcmp(expression->text, name) == 0) {
            /* A handler that asks is written for several versions, and may name arguments that this lacks. */
            ((struct marker_site *)site)->operand_count = MAX_OPERANDS;
            return builtin_call(probes, span, "__signature", node_number(probes->arena, span, field), NULL);
        }
    }
    if (strcmp(expression->text, "$$parms") == 0 || strcmp(expression->text, "$$vars") == 0) {
        site->attachment.operands |= (UINT64_C(1) << ((struct marker_site *)site)->operand_count) - 1;
        return builtin_call(probes, span, "__describe_operands", NULL);
    }
    struct node *argument = read_argument(probes, (struct marker_site *)site, expression);
    return argument ? argument : provided_read(probes, site, expression, problem);
}

static const char *const SHAPES[] = {"process.mark(...)",
                                     "process.provider(...).mark(...)",
                                     "process(...).mark(...)",
                                     "process(...).provider(...).mark(...)",
                                     "process.library(...).mark(...)",
                                     "process.library(...).provider(...).mark(...)",
                                     "process(...).library(...).mark(...)",
                                     "process(...).library(...).provider(...).mark(...)",
                                     ("process*.mark(...)." PROVIDED_RULES "(...)"),
                                     NULL};

const struct family marker_family = {SHAPES, resolve, read_variable};
