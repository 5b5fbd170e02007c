#include "codegen/export/exchange.h"

#include <string.h>

#include "abi/control/exchange.h"
#include "codegen/emitter.h"
#include "lang/check/builtins.h"
#include "probes/probes.h"

static bool is_end(const struct routine *handler)
{
    return site_of(handler)->attachment.kind == PROBE_END;
}

static bool names(const struct node *node, const struct variable *global)
{
    const struct node *base = node_base_variable(node);
    return base && base->variable == global;
}

static bool is_addition(const struct node *node)
{
    return node->operation == OP_ADD || node->operation == OP_SUBTRACT;
}

/* `n++`, `n += 2` and `n = n + 2` alike. */
static bool adds_to(const struct node *node, const void *global)
{
    if ((node->kind != NODE_ASSIGN && node->kind != NODE_POSTFIX) || !names(node_child(node, 0), global))
        return false;
    const struct node *value = node_child(node, 1);
    while (node->operation == OP_NONE && value->kind == NODE_BINARY && is_addition(value)) {
        if (names(node_child(value, 0), global) ||
            (value->operation == OP_ADD && names(node_child(value, 1), global)))
            return true;
        value = node_child(value, 0);
    }
    return is_addition(node);
}

static bool routine_adds_to(const struct routine *routine, const struct variable *global, bool *is_seen)
{
    if (is_seen[routine->number] || !(routine->effects.uses[global->number] & USE_CHANGE))
        return false;
    is_seen[routine->number] = true;
    bool adds = node_any(routine->body, adds_to, global);
    vector_each(callee, &routine->callees)
        adds = adds || routine_adds_to(*callee, global, is_seen);
    return adds;
}

static bool is_counter(const struct program *program, const struct variable *global)
{
    bool *is_seen = arena_array(program->arena, bool, program->routines.count);
    vector_each(handler, &program->handlers)
        if (!is_end(*handler) && routine_adds_to(*handler, global, is_seen))
            return true;
    return false;
}

/* Its number, or the number of handlers if there is none. */
static size_t first_end_using(const struct program *program, const struct variable *global)
{
    size_t number = 0;
    while (number < program->handlers.count &&
           !(is_end(program->handlers.items[number]) &&
             program->handlers.items[number]->effects.uses[global->number]))
        number++;
    return number;
}

static void check_ends(const struct program *program)
{
    enum {
        NEEDS_A_HOST = BUILTIN_KERNEL | BUILTIN_KERNEL_SYMBOLS | BUILTIN_USER_SYMBOLS | BUILTIN_USER_LINES |
                       BUILTIN_TARGET_SET
    };
    vector_each(handler, &program->handlers)
        if (is_end(*handler) && (*handler)->effects.builtin_flags & NEEDS_A_HOST)
            diagnose_error(program->diagnostics, (*handler)->span, TAG_UNSUPPORTED,
                           "with --merge, this probe runs here, so it cannot look at a host's kernel, "
                           "processes or symbols")
                ->hint = "an address means something else on each host; turn it into a name in the handler "
                         "that stores it";
}

static bool numbers_a_call(const struct node *node, const void *data)
{
    (void)data;
    return node->kind == NODE_BUILTIN && (strcmp(node->builtin->name, "syscall_name") == 0 ||
                                          strcmp(node->builtin->name, "syscall_number") == 0);
}

static bool uses_call_numbers(const struct routine *routine, bool *is_seen)
{
    if (is_seen[routine->number])
        return false;
    is_seen[routine->number] = true;
    bool uses = node_any(routine->body, numbers_a_call, NULL);
    vector_each(callee, &routine->callees)
        uses = uses || uses_call_numbers(*callee, is_seen);
    return uses;
}

void emit_exchange(struct module *module)
{
    struct build *build = module->build;
    const struct program *program = build->program;
    LLVMTypeRef types[] = {module->pointer, module->pointer};
    LLVMValueRef function = module_add_function(
        module, EXCHANGE_SYMBOL,
        LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), types, COUNT_OF(types), false),
        LLVMExternalLinkage);
    struct emitter state;
    struct emitter *emitter = &state;
    check_ends(program);
    bool *is_seen = arena_array(program->arena, bool, program->routines.count);
    vector_each(handler, &program->handlers)
        if (is_end(*handler) && uses_call_numbers(*handler, is_seen))
            build->bundle->needs |= NEEDS_ONE_MACHINE;
    emitter_start(emitter, module, function, NULL);
    vector_each(item, &program->globals) {
        const struct variable *global = *item;
        size_t number = first_end_using(program, global);
        if (number == program->handlers.count)
            continue;
        LLVMValueRef probe = emit_number(emitter, (int64_t)number);
        emit_location(emitter, &global->span);
        if (build->layout.globals[global->number].is_striped)
            CALL_ON(emitter, global, "stripes_gather", emitter->context, emit_home(emitter, global),
                    emit_shape(emitter, global), probe);
        CALL_ON(emitter, global, "exchange_global", emitter->context, LLVMGetParam(function, 1),
                emit_home(emitter, global), emit_shape(emitter, global),
                emit_number(emitter, is_counter(program, global)), probe);
    }
    LLVMBuildRetVoid(emitter->builder);
}
