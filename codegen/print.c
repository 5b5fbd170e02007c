/* printf sends its raw values to the controller, which formats them. sprintf has to format in the handler. */
#include "codegen/emitter.h"

#include <string.h>

static const struct variable *aggregate_of(const struct node *histogram)
{
    return node_base_variable(node_child(histogram, 0))->variable;
}

static uint64_t packed_size(const struct emitter *emitter, const struct node *value)
{
    if (value->kind == NODE_HISTOGRAM)
        return (uint64_t)aggregate_of(value)->buckets.count * sizeof(int64_t);
    return type_holding(value->type) == HELD_IN_BUFFER
               ? string_buffer_size(emitter->module->settings.string_limit)
               : sizeof(int64_t);
}

static LLVMValueRef emit_pack(struct emitter *emitter, const struct node *node, LLVMValueRef value,
                              LLVMValueRef words, LLVMValueRef count)
{
    if (node->kind == NODE_HISTOGRAM)
        return CHECKED_CALL_ON(emitter, aggregate_of(node), node, "pack_histogram", words, count, value,
                               emit_shape(emitter, aggregate_of(node)));
    return CALL(emitter, type_holding(node->type) == HELD_IN_BUFFER ? "pack_string" : "pack_long", words,
                count, value);
}

void emit_record(struct emitter *emitter, const struct node *node, uint64_t format)
{
    LLVMValueRef *values = emit_operands(emitter, node);
    uint64_t size = sizeof(struct record);
    vector_each(child, &node->children)
        size += packed_size(emitter, *child);
    LLVMValueRef record = emit_scratch(emitter, size);
    LLVMValueRef count = emit_number(emitter, RECORD_HEAD_WORDS);
    for (size_t i = 0; i < node->children.count; i++)
        count = emit_pack(emitter, node_child(node, i), values[i], record, count);
    CALL(emitter, "record_emit", emitter->context, record, emit_number(emitter, (int64_t)format), count);
}

void emit_print(struct emitter *emitter, const struct node *node)
{
    struct bundle *bundle = emitter->build->bundle;
    struct bundle_format format = {{node->print->directives.items, node->print->directives.count, 0}, "", 0};
    if (node->number) {
        const struct variable *global = emitter->build->program->globals.items[node->number - 1];
        format.global = global->name;
        format.key_count = (uint64_t)global->key_count;
    }
    vector_push(emitter->build->arena, &bundle->formats, format);
    emit_record(emitter, node, FORMAT_FIRST_OWN + bundle->formats.count - 1);
}

void emit_sprint(struct emitter *emitter, const struct node *node, LLVMValueRef buffer)
{
    struct module *module = emitter->module;
    LLVMValueRef *values = emit_operands(emitter, node);
    LLVMValueRef limit = emit_number(emitter, (int64_t)module->settings.string_limit);
    bool may_write_nul = false;
    size_t next = 0;
    emit_clear_string(emitter, buffer);
    vector_each(directive, &node->print->directives) {
        uint64_t letter = directive->style & STYLE_LETTER;
        may_write_nul |= letter == 'c' || letter == 'b' || directive->style & STYLE_BYTES;
        if (*directive->prefix)
            CALL(emitter, "format_text", buffer, limit,
                 module_add_constant(module, "text", directive->prefix, strlen(directive->prefix) + 1));
        if (letter == LETTER_HISTOGRAM) {
            const struct node *histogram = node_child(node, next);
            LLVMValueRef counts = emit_scratch(emitter, packed_size(emitter, histogram));
            emit_pack(emitter, histogram, values[next++], counts, emit_number(emitter, 0));
            CALL(emitter, "format_histogram", buffer, limit,
                 emit_offset(emitter, emit_shape(emitter, aggregate_of(histogram)),
                             offsetof(struct shape, buckets)),
                 counts);
        } else if (letter != LETTER_NONE) {
            LLVMValueRef width = directive->style & STYLE_WIDTH_ARGUMENT
                                     ? values[next++]
                                     : emit_number(emitter, directive->width);
            LLVMValueRef precision = directive->style & STYLE_PRECISION_ARGUMENT
                                         ? values[next++]
                                         : emit_number(emitter, directive->precision);
            LLVMValueRef value = values[next++];
            CALL(emitter,
                 letter == 's'                      ? "format_string"
                 : directive_takes_float(directive) ? "format_float"
                                                    : "format_long",
                 buffer, limit, emit_number(emitter, (int64_t)directive->style), width, precision, value);
        }
    }
    CALL(emitter, "string_finish", buffer);
    /* A string ends at its first NUL. */
    if (may_write_nul)
        CALL(emitter, "string_set_text", buffer, emit_offset(emitter, buffer, offsetof(struct string, bytes)),
             limit);
}
