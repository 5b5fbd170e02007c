/* Whatever differs from one site to the next is in its name and operands, so that one handler can serve them
 * all.
 *
 * A return probe sits on the function's exits, and leaves its return address alone. Where some exits are
 * jumps, the handler starts with a gate from runtime/core/context/tail_calls.c. */
#include "probes/user/code.h"

#include <inttypes.h>
#include <string.h>

#include "abi/kernel.h"
#include "debuginfo/code/callees.h"

struct user_site {
    struct dwarf_site dwarf;
    struct user_request request;
    user_place_list places;
    code_site_list code;
    bool has_gate;
    uint64_t tested;     /* by any of its exits */
    text_list undecoded; /* functions whose exits cannot be found */
};

static void add_code(struct probes *probes, struct user_site *site, const struct user_place *place,
                     const struct function_outline *outline, const struct function_exit *exit)
{
    const char *vectors =
        site->places.count == 1 ? site->request.file->elf->arch->calls.vector_arguments : "";
    enum code_turn turn = exit->kind == EXIT_LOOP ? TURN_EXIT : site->request.moment;
    bool is_in_go = outline->convention != CONVENTION_C && turn != TURN_EXIT;
    site->has_gate |= exit->kind != EXIT_RETURN;
    site->tested |= exit->tested;
    vector_push(probes->arena, &site->code,
                (struct code_site){
                    is_in_go ? exits_go_site(site->request.file->elf, exit->address) : exit->address,
                    turn == TURN_EXIT && exit->kind != EXIT_LOOP && exit->target ? TURN_TAIL_CALL : turn,
                    place->place.name, place->point, exits_operands(probes->arena, outline, exit, vectors)});
}

static bool never_returns(struct arena *arena, const struct elf_file *elf, uint64_t entry)
{
    struct callees callees = callees_start(arena, elf);
    callees_add(&callees, entry, false);
    callees_end(&callees);
    return callees.found.count == 1 && callees.found.items[0]->exits.is_decoded &&
           !callees.found.items[0]->exits.exits.count;
}

/* A site is only one exit. So a last instruction that also branches away must lead to no return that way. */
static void add_overrun(struct probes *probes, const struct user_file *file, struct function_exits *found)
{
    if (found->exits.count && vector_last(&found->exits).address == found->overrun.address)
        found->is_decoded =
            never_returns(probes->arena, file->elf, found->exits.items[--found->exits.count].destination);
    vector_push(probes->arena, &found->exits, found->overrun);
    found->exits.count *= found->is_decoded;
}

/* An entry of the linkage table is one tail call. What follows that is only for binding it. */
static void add_linkage_exit(struct probes *probes, struct user_site *site, const struct user_place *place)
{
    const struct user_file *file = site->request.file;
    struct function_outline outline = {.entry = place->place.address};
    struct function_exits found = {0};
    struct branch step = {.next = outline.entry};
    while (!found.exits.count && exits_read_branch(file->elf, step.next, &step)) {
        outline.ranges.count = 0;
        vector_push(probes->arena, &outline.ranges, (struct code_range){outline.entry, step.next});
        found = exits_find(probes->arena, file->elf, &outline);
    }
    if (found.exits.count)
        add_code(probes, site, place, &outline, found.exits.items);
}

static void add_place(struct probes *probes, struct user_site *site, const struct user_place *place)
{
    struct instance *function = place->place.function;
    const struct user_file *file = site->request.file;
    struct function_exit own = {.address = place->place.address};
    if (site->request.moment == TURN_EXIT && !function) {
        add_linkage_exit(probes, site, place);
        return;
    }
    if (site->request.moment == TURN_STATEMENT || !function || instance_is_inlined(function)) {
        add_code(probes, site, place, &(struct function_outline){.convention = site->dwarf.convention}, &own);
        return;
    }
    bool is_return = site->request.moment == TURN_EXIT;
    struct function_outline outline =
        is_return ? place->outline : exits_outline(file->debug, file->elf, function);
    outline.only_loops_matter = !is_return;
    struct function_exits found = place->has_no_loop && outline.convention == CONVENTION_C
                                      ? (struct function_exits){.entry = outline.entry}
                                      : exits_find(probes->arena, file->elf, &outline);
    if (is_return && found.overrun.address)
        add_overrun(probes, file, &found);
    vector_each(exit, &found.exits) {
        if ((exit->kind == EXIT_LOOP) == is_return)
            continue;
        add_code(probes, site, place, &outline, exit);
        own.kind = EXIT_LOOP_HEAD;
    }
    own.address = site->dwarf.place.address = found.entry;
    site->dwarf.is_entry = true;
    if (!is_return)
        add_code(probes, site, place, &outline, &own);
    else if (!found.is_decoded)
        vector_push(probes->arena, &site->undecoded, place->place.name);
}

/* Only the names that no other site of the file has given. */
static text_list find_callees(const struct user_site *site)
{
    struct user_file *file = site->request.file;
    if (!file->callees.arena)
        file->callees = callees_start_in(file->debug, file->elf);
    vector_each(code, &site->code)
        if (code->turn == TURN_TAIL_CALL)
            callees_add(&file->callees, code->address, true);
    return callees_take_imports(&file->callees);
}

/* A program that also has setjmp() may switch with that, which tapsets/coroutines.tp would miss. */
static bool makes_coroutines(const struct user_file *file)
{
    return elf_file_import_slot(file->elf, "makecontext") && !elf_file_import_slot(file->elf, "_setjmp") &&
           !elf_file_import_slot(file->elf, "__sigsetjmp");
}

/* Whether it is Python or an extension, or has Python in a library. Any of them can load greenlet later. */
static bool runs_python(const struct user_file *file)
{
    static const char *const SIGNS[] = {"_Py_Dealloc", "Py_BytesMain", "PyModule_Create2",
                                        "PyModuleDef_Init"};
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (elf_file_export(file->elf, SIGNS[i]) || elf_file_import_slot(file->elf, SIGNS[i]))
            return true;
    return false;
}

/* The same value, but with the probes that a call's identity needs in this program. */
static struct node *among_coroutines(struct probes *probes, struct user_file *file, struct node *value)
{
    if (!file->is_examined) {
        const char *target = user_file_target(probes);
        const struct user_file *program =
            target ? user_file_open(probes, target, &(struct problem){0}) : NULL;
        file->has_coroutines = makes_coroutines(file) || (program && makes_coroutines(program));
        file->may_have_greenlets = runs_python(file) || (program && runs_python(program));
        file->is_examined = true;
    }
    if (file->may_have_greenlets)
        value = builtin_call(probes, value->span, "__among_greenlets", value, NULL);
    return file->has_coroutines ? builtin_call(probes, value->span, "__among_coroutines", value, NULL)
                                : value;
}

static void prepend(struct arena *arena, struct routine *handler, struct node *first)
{
    struct node *body = node_add(arena, node_new(arena, NODE_BLOCK, handler->body->span), first);
    vector_each(statement, &handler->body->children)
        node_add(arena, body, *statement);
    handler->body = body;
}

/* A handler that uses @entry runs only for the calls that came through the function's entry. */
static struct node *require_entry(struct arena *arena, struct span span)
{
    return node_next_unless(
        arena, span,
        node_add(arena, node_named(arena, NODE_AT, span, "@entry"), node_number(arena, span, 1)));
}

static void add_prologue(struct probes *probes, struct program *program, struct routine *handler)
{
    struct user_site *site = (struct user_site *)site_of(handler);
    struct arena *arena = probes->arena;
    struct span span = handler->span;
    vector_each(name, &site->undecoded)
        diagnose_warning(program->diagnostics, span, TAG_UNDECODED,
                         "the returns of %s are not probed, because not all of its code can be decoded",
                         *name);
    if (probes->is_listing)
        return;
    enum exit_sharing sharing = site->request.moment == TURN_EXIT ? site->places.items[0].sharing : EXITS_OWN;
    /* Its calls must not be taken for those of the function whose exits it borrows. */
    if (sharing == EXITS_BORROWED)
        handler->group = ++program->expansion_steps;
    if (sharing)
        prepend(arena, handler, require_entry(arena, span));
    if (!site->has_gate)
        return;
    struct attachment *attachment = &site->dwarf.typed.site.attachment;
    attachment->operands |= exits_wanted(site->request.file->elf->arch, site->tested);
    if (site->request.moment == TURN_EXIT)
        attachment->code.callees = find_callees(site);
    else
        site->dwarf.typed.site.marks_loops = true;
    struct node *gate =
        builtin_call(probes, span, site->request.moment == TURN_EXIT ? "__call_ends" : "__call_starts",
                     node_number(arena, span, (int64_t)handler->group), NULL);
    if (site->request.moment == TURN_EXIT)
        gate = among_coroutines(probes, site->request.file, gate);
    prepend(arena, handler, node_next_unless(arena, span, gate));
    handler->gate_count = 1;
}

static struct node *relocate_here(struct probes *probes, struct dwarf_site *dwarf, uint64_t address,
                                  struct span span)
{
    struct node *number = node_number(probes->arena, span, (int64_t)address);
    if (!((struct user_site *)dwarf)->request.file->elf->is_position_independent)
        return number;
    dwarf->typed.site.attachment.operands |= 1 << USER_BIAS_OPERAND;
    return node_operation(
        probes->arena, NODE_BINARY, OP_ADD,
        builtin_call(probes, span, "__operand", node_number(probes->arena, span, USER_BIAS_OPERAND), NULL),
        number);
}

/* The runtime says where the current process has mapped the file. */
static struct node *relocate_in(struct probes *probes, const struct elf_file *elf, uint64_t address,
                                struct span span)
{
    return node_operation(probes->arena, NODE_BINARY, OP_ADD,
                          builtin_call(probes, span, "__user_file_bias",
                                       node_number(probes->arena, span, (int64_t)elf_file_code_checksum(elf)),
                                       NULL),
                          node_number(probes->arena, span, (int64_t)address));
}

/* The loader may have put another file's variable in the place of one that a library exports. */
static struct node *relocate(struct probes *probes, struct dwarf_site *dwarf, uint64_t address,
                             struct span span)
{
    const struct user_site *site = (struct user_site *)dwarf;
    struct variable_home home = user_file_find_home(probes, site->request.file, address);
    struct node *place = home.file == site->request.file && site->places.count
                             ? relocate_here(probes, dwarf, home.address, span)
                             : relocate_in(probes, home.file->elf, home.address, span);
    return home.is_slot ? builtin_call(probes, span, "__user_integer", place,
                                       node_number(probes->arena, span, sizeof(uint64_t)), NULL)
                        : place;
}

static void pair(struct probes *probes, struct site *base, struct span span, struct pairing *pairing);

static enum convention convention_at(const struct user_file *file, const struct code_place *place)
{
    return place->function ? instance_convention(file->debug, place->function->host) : CONVENTION_C;
}

static const char *guard_for_callers(struct probes *probes, struct user_site *site,
                                     const address_list *callers)
{
    const struct arch_registers *registers = &site->request.file->elf->arch->registers;
    struct buffer text = {0};
    site->dwarf.typed.site.attachment.operands |=
        registers->unwinding << FIRST_REGISTER_BIT | 1 << USER_BIAS_OPERAND;
    buffer_printf(&text, "_caller = __return_address() - __operand(%d); if (1", USER_BIAS_OPERAND);
    vector_each(address, callers)
        buffer_printf(&text, " && _caller != %" PRIu64, *address);
    buffer_add_text(&text, ") next;");
    return buffer_finish(&text, probes->arena);
}

static struct user_site *new_site(struct probes *probes, const struct user_request *request,
                                  user_place_list places, bool has_variables, binding_list *found)
{
    const char *text = probes->is_listing ? places.items[0].point : request->text;
    struct user_site *site = (struct user_site *)site_add(probes, &user_function_family, sizeof *site, text,
                                                          PROBE_USER_CODE, found);
    struct user_file *file = request->file;
    struct code_place *first = &places.items[0].place;
    site->request = *request;
    site->places = places;
    site->dwarf.convention = convention_at(file, first);
    site->dwarf.file = file->debug;
    site->dwarf.elf = file->elf;
    site->dwarf.place = *first;
    site->dwarf.relocate = relocate;
    site->dwarf.first_vector = USER_VECTORS_OPERAND;
    site->dwarf.has_entry_values = site->dwarf.convention == CONVENTION_C;
    vector_each(place, &places)
        add_place(probes, site, place);
    if (!has_variables)
        site->dwarf.place.function = NULL;
    location_offer_variables(probes, &site->dwarf, request->moment == TURN_EXIT);

    struct site *base = &site->dwarf.typed.site;
    base->name = first->name;
    base->is_one_of_many = true;
    base->is_go = site->dwarf.convention != CONVENTION_C;
    base->attachment.code = (struct user_code_payload){.file = file->debug->path,
                                                       .library = request->library ? request->library : "",
                                                       .checksum = elf_file_code_checksum(file->elf),
                                                       .sites = site->code};
    base->from_wildcard = request->from_wildcard;
    base->guard =
        places.items[0].callers.count ? guard_for_callers(probes, site, &places.items[0].callers) : NULL;
    base->add_prologue = add_prologue;
    base->pair = pair;
    /* A function that never returns gives a return probe nothing to sit on. */
    found->count -= !site->code.count && !site->undecoded.count;
    return site;
}

/* A call is known by the stack pointer at its entry, which is the same again at its exit. That holds wherever
 * the stack's thread or fiber has been meanwhile. Go moves whole stacks, so there it counts from the stack's
 * top. Only its entry and its exits show a call's identity. */
static void name_call(struct probes *probes, struct user_site *site, bool has_identity, struct span span,
                      struct node **key)
{
    struct arena *arena = probes->arena;
    const struct arch *arch = site->request.file->elf->arch;
    bool is_inside = site->request.moment == TURN_STATEMENT ||
                     (site->dwarf.place.function && instance_is_inlined(site->dwarf.place.function));
    key[0] = builtin_call(probes, span, "__pid", NULL);
    key[1] = is_inside
                 ? location_frame_address(probes, &site->dwarf, span)
                 : node_operation(arena, NODE_BINARY, OP_ADD,
                                  location_register(probes, &site->dwarf, arch->registers.dwarf_sp, span),
                                  node_number(arena, span, (int64_t)arch->calls.pushed_bytes));
    key[2] = has_identity ? builtin_call(probes, span, "__call_identity",
                                         node_number(arena, span, site->dwarf.convention), NULL)
                          : node_number(arena, span, 0);
    if (has_identity) {
        key[2] = among_coroutines(probes, site->request.file, key[2]);
        site->dwarf.typed.site.attachment.operands |= arch->registers.kept << FIRST_REGISTER_BIT;
    }
    if (site->dwarf.convention == CONVENTION_C || !key[1])
        return;
    struct node *goroutine = location_register(probes, &site->dwarf, arch->registers.dwarf_goroutine, span);
    key[1] = builtin_call(probes, span, "__go_frame", goroutine, key[1], NULL);
}

static void pair(struct probes *probes, struct site *base, struct span span, struct pairing *pairing)
{
    struct user_site *site = (struct user_site *)base;
    struct user_request request = site->request;
    const struct code_place *place = &site->dwarf.place;
    user_place_list places = site->places;
    request.moment = TURN_ENTRY;
    pairing->continues = site->request.moment != TURN_EXIT;
    if (pairing->continues && !place->function)
        return;
    if (pairing->continues) {
        struct user_place host = {
            .place = {place->function->host, place->name, place->function->host->entry, NULL, 0, NULL},
            .point = places.items[0].point};
        places = (user_place_list){arena_copy(probes->arena, &host, sizeof host), 1, 1};
    }
    name_call(probes, site, !pairing->continues, span, pairing->key);
    if (!pairing->key[1])
        return;
    struct user_site *entry = new_site(probes, &request, places, place->function, &(binding_list){0});
    name_call(probes, entry, !pairing->continues, span, pairing->entry_key);
    if (pairing->continues)
        entry->dwarf.typed.site.attachment.operands |= request.file->elf->arch->registers.arguments
                                                       << FIRST_REGISTER_BIT;
    entry->dwarf.typed.site.attachment.operands |= site->dwarf.entry_operands;
    pairing->entry = &entry->dwarf.typed.site.binding;
}

/* Such a function's entry needs a gate, which would slow the sites of all the others. */
static bool loops_to_entry(struct probes *probes, const struct user_request *request,
                           const struct code_place *place)
{
    const struct user_file *file = request->file;
    if (request->moment != TURN_ENTRY || !place->function || instance_is_inlined(place->function))
        return false;
    struct function_outline outline = exits_outline(file->debug, file->elf, place->function);
    outline.only_loops_matter = true;
    struct function_exits found = exits_find(probes->arena, file->elf, &outline);
    vector_each(exit, &found.exits)
        if (exit->kind == EXIT_LOOP)
            return true;
    return false;
}

static void find_ends(struct user_file *file, struct user_place *place)
{
    struct instance *function = place->place.function;
    if (!function || instance_is_inlined(function))
        return;
    place->outline = exits_outline(file->debug, file->elf, function);
    if (place->outline.convention == CONVENTION_C)
        place->sharing = sharing_complete(&file->sharing, file->elf, &place->outline);
}

void user_code_bind(struct probes *probes, const struct user_request *request, const user_place_list *places,
                    binding_list *found)
{
    user_place_list groups[2 * CONVENTIONS] = {0};
    vector_each(place, places) {
        if (request->moment == TURN_EXIT)
            find_ends(request->file, place);
        if (probes->is_listing || probes->provider.reads_variables || place->callers.count ||
            place->sharing == EXITS_BORROWED) {
            new_site(probes, request, (user_place_list){place, 1, 1}, true, found);
            continue;
        }
        bool loops = loops_to_entry(probes, request, &place->place);
        size_t group = 2 * convention_at(request->file, &place->place) + (loops || place->sharing);
        place->has_no_loop = request->moment == TURN_ENTRY && !loops;
        vector_push(probes->arena, &groups[group], *place);
    }
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (groups[i].count)
            new_site(probes, request, groups[i], false, found);
}

/* Whether an expression in a return probe is about the parameters, which are gone by then. */
static bool needs_entry(const struct user_site *site, const char *name)
{
    size_t length = strcspn(name + 2, "$") + 2;
    if (name[1] == '$')
        return strncmp(name, "$$parms", length) == 0 || strncmp(name, "$$vars", length) == 0;
    vector_each(variable, &site->dwarf.typed.variables)
        if (variable->role == ROLE_PARAMETER && strlen(variable->name) == length &&
            strncmp(variable->name, name, length) == 0)
            return true;
    return false;
}

static void explain_absence(struct probes *probes, const struct user_site *site, const char *name,
                            struct problem *problem)
{
    const struct instance *function = site->dwarf.place.function;
    const probe_variable_list *others = &site->dwarf.typed.site.variables;
    const char *point = site->places.items[0].point;
    if (!debug_file_dwarf(site->dwarf.file))
        problem_describe(
            problem,
            "no variable '%s' in probe %s: %s. Without it, use int_arg(), pointer_arg() or returnval()", name,
            point, user_file_advice(probes, site->request.file));
    else if (!function || !function->die.addr)
        problem_describe(
            problem, "no variable '%s' in probe %s, which has no debuginfo; use int_arg() or pointer_arg()",
            name, point);
    else
        problem_describe(problem, "no variable '%s' in probe %s, which has %s", name, point,
                         probe_variables_text(probes->arena, others, "none"));
}

struct node *user_code_read_variable(struct probes *probes, struct site *base, struct node *expression,
                                     struct problem *problem)
{
    struct user_site *site = (struct user_site *)base;
    struct arena *arena = probes->arena;
    struct span span = expression->span;
    const char *name = typed_root(expression)->text;
    explain_absence(probes, site, name, problem);
    if (expression->kind == NODE_CONTEXT && strcmp(name, "$$name") == 0)
        return builtin_call(probes, span, "__site", node_number(arena, span, SITE_NAME), NULL);
    bool is_return = site->request.moment == TURN_EXIT;
    if (is_return && needs_entry(site, name)) {
        problem_describe(problem, "%s can be changed only at the function's entry", name);
        return expression->kind == NODE_ASSIGN ? NULL
                                               : node_add(arena, node_named(arena, NODE_AT, span, "@entry"),
                                                          node_copy(arena, expression));
    }
    return typed_read(probes, base, expression, problem);
}

struct typed_value user_code_find_global(struct probes *probes, struct user_file *file, const char *name,
                                         struct span span, struct problem *problem)
{
    struct user_site site = {.dwarf = {.file = file->debug, .elf = file->elf, .relocate = relocate},
                             .request.file = file};
    return location_find_global(probes, &site.dwarf.typed, name, span, problem);
}
