#include "codegen/split/carry.h"

#include "codegen/emitter.h"

static LLVMValueRef emit_region(struct emitter *emitter, bool of_programs)
{
    return emit_core_call(emitter, of_programs, "platform_region", NULL, 0);
}

static void emit_carry(struct emitter *emitter, const struct variable *global, LLVMValueRef from,
                       bool to_programs)
{
    struct module *module = emitter->module;
    emit_location(emitter, &global->span);
    emitter->frame_used = 0;
    LLVMValueRef arguments[] = {
        emitter->context,
        emit_home(emitter, global),
        emit_region(emitter, !to_programs),
        from,
        emit_shape(emitter, global),
        emit_scratch(emitter,
                     (uint64_t)global->key_count * string_buffer_size(module->settings.string_limit)),
        emit_number(emitter, (int64_t)first_event_using(emitter->build->program, global)),
    };
    emit_core_call(emitter, to_programs, "carry_global", arguments, COUNT_OF(arguments));
}

static void emit_end(struct emitter *emitter)
{
    struct module *module = emitter->module;
    uint64_t size =
        SCRATCH_STRINGS * scratch_string_size(module->settings.string_limit) + emitter->frame_size;
    module->scratch_size = size > module->scratch_size ? size : module->scratch_size;
    LLVMBuildRetVoid(emitter->builder);
}

static bool is_carried(const struct build *build, const struct variable *global, enum storage storage)
{
    return build->layout.globals[global->number].is_carried && global->storage == storage;
}

static void emit_sharer(struct module *module)
{
    struct emitter emitter;
    emitter_start(&emitter, module, emit_entry(module, SHARE_SYMBOL, 0), NULL);
    vector_each(global, &module->build->program->globals)
        if (is_carried(module->build, *global, STORAGE_PLAIN))
            emit_carry(&emitter, *global, emit_home(&emitter, *global), true);
    emit_end(&emitter);
}

static void emit_merger(struct module *module)
{
    struct emitter state;
    struct emitter *emitter = &state;
    LLVMValueRef function = emit_entry(module, MERGE_PROGRAMS_SYMBOL, 2);
    emitter_start(emitter, module, function, NULL);
    LLVMValueRef shard = CALL(emitter, "shard_offset", LLVMGetParam(function, 1), LLVMGetParam(function, 2));
    vector_each(item, &module->build->program->globals) {
        const struct variable *global = *item;
        if (!is_carried(module->build, global, STORAGE_SHARDED))
            continue;
        uint64_t offset = module->build->layout.globals[global->number].shard_offset;
        LLVMValueRef part = LLVMBuildAdd(emitter->builder, shard, emit_number(emitter, (int64_t)offset), "");
        emit_carry(emitter, global, part, false);
        emit_core_call(emitter, true, global->key_count ? "table_clear" : "value_clear",
                       (LLVMValueRef[]){part, emit_shape(emitter, global)}, 2);
    }
    emit_end(emitter);
}

void emit_carriers(struct module *module)
{
    emit_sharer(module);
    emit_merger(module);
}
