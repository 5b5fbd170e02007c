#include "codegen/export/metrics.h"

#include "codegen/emitter.h"

void describe_metrics(struct build *build)
{
    vector_each(metric, &build->program->metrics) {
        const struct shape *shape = &build->layout.globals[metric->global->number].shape;
        /* The text of an info metric is its last label. */
        uint64_t text = (uint64_t)(metric->kind == METRIC_INFO) << shape->key_count;
        vector_push(build->arena, &build->bundle->metrics,
                    (struct bundle_metric){.name = metric->name,
                                           .global = metric->global->name,
                                           .kind = metric->kind,
                                           .is_float = shape->value_kind == VALUE_FLOAT,
                                           .labels = metric->labels,
                                           .string_labels = shape->string_keys | text,
                                           .float_labels = shape->float_keys});
    }
}

void emit_scrape(struct module *module)
{
    const struct build *build = module->build;
    LLVMTypeRef types[] = {module->pointer, module->pointer, module->word};
    LLVMValueRef function = module_add_function(
        module, SCRAPE_SYMBOL,
        LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), types, COUNT_OF(types), false),
        LLVMExternalLinkage);
    struct emitter state;
    struct emitter *emitter = &state;
    emitter_start(emitter, module, function, NULL);
    for (size_t i = 0; i < build->program->metrics.count; i++) {
        const struct variable *global = build->program->metrics.items[i].global;
        const struct global_layout *layout = &build->layout.globals[global->number];
        LLVMBasicBlockRef next = emit_new_block(emitter, "next");
        LLVMValueRef is_wanted = LLVMBuildICmp(emitter->builder, LLVMIntEQ, LLVMGetParam(function, 2),
                                               emit_number(emitter, (int64_t)i), "");
        emit_require(emitter, emit_word_of(emitter, is_wanted), next);
        CALL_ON(emitter, global, "scrape_global", emitter->context, LLVMGetParam(function, 1),
                emit_home(emitter, global), emit_shape(emitter, global),
                emit_number(emitter, (int64_t)layout->lock),
                emit_number(emitter, layout->is_striped ? STRIPES : global->storage == STORAGE_LOCKED));
        emit_enter(emitter, next);
    }
    LLVMBuildRetVoid(emitter->builder);
}
