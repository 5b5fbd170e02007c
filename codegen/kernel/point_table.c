#include "codegen/kernel/point_table.h"

#include <string.h>

#include "abi/kernel.h"
#include "abi/point_table.h"
#include "lang/check/builtins.h"
#include "probes/probes.h"

struct writer {
    struct module *module;
    struct buffer bytes;
    struct map strings; /* to their offsets */
};

bool handler_has_row(const struct routine *handler)
{
    return site_can_have_row(site_of(handler)) && handler->effects.builtin_flags & BUILTIN_POINT;
}

static uint32_t add_string(struct writer *writer, const char *text)
{
    const uint32_t *known = map_get(&writer->strings, text);
    if (known)
        return *known;
    struct arena *arena = writer->module->build->arena;
    uint32_t offset = (uint32_t)writer->bytes.length;
    size_t length = strnlen(text, writer->module->settings.string_limit);
    struct string *string = buffer_extend(&writer->bytes, string_buffer_size(length));
    string->length = length;
    memcpy(string->bytes, text, length);
    map_put(arena, &writer->strings, text, arena_copy(arena, &offset, sizeof offset));
    return offset;
}

static struct point_row add_row(struct writer *writer, const struct routine *handler)
{
    const struct site *site = site_of(handler);
    struct point_row row = {.point = add_string(writer, handler->binding->text),
                            .name = add_string(writer, handler->name)};
    vector_each(label, &site->labels)
        add_string(writer, label->text);
    row.labels = (uint32_t)writer->bytes.length;
    vector_each(label, &site->labels) {
        struct point_label written = {add_string(writer, label->text), label->bits, label->is_signed};
        buffer_append(&writer->bytes, &written, sizeof written);
    }
    return row;
}

void point_table_add(struct module *module)
{
    if (LLVMGetNamedGlobal(module->ir, POINT_TABLE))
        return;
    const routine_list *handlers = &module->build->program->handlers;
    struct writer writer = {.module = module};
    buffer_extend(&writer.bytes, handlers->count * sizeof(struct point_row));
    for (size_t i = 0; i < handlers->count; i++) {
        if (!handler_has_row(handlers->items[i]))
            continue;
        struct point_row row = add_row(&writer, handlers->items[i]);
        memcpy(writer.bytes.bytes + i * sizeof row, &row, sizeof row);
    }
    LLVMValueRef table = module_add_constant(module, POINT_TABLE, writer.bytes.bytes, writer.bytes.length);
    LLVMSetLinkage(table, LLVMExternalLinkage);
    LLVMSetVisibility(table, LLVMHiddenVisibility);
    buffer_free(&writer.bytes);
}

static uint64_t size_of(const char *text)
{
    return string_buffer_size(strlen(text));
}

static uint64_t row_size(const struct routine *handler)
{
    uint64_t size = sizeof(struct point_row) + size_of(handler->binding->text) + size_of(handler->name);
    vector_each(label, &site_of(handler)->labels)
        size += sizeof(struct point_label) + size_of(label->text);
    return size;
}

static uint64_t uprobes_size(const struct routine *handler)
{
    bool has_points = handler->effects.builtin_flags & BUILTIN_SITE_POINT;
    uint64_t size = 0;
    vector_each(site, &site_of(handler)->attachment.code.sites)
        size += ROUND_UP(sizeof(struct uprobe_site) + size_of(site->name) + size_of("") +
                             size_of(has_points ? site->point : ""),
                         LOCK_BYTES);
    return size;
}

/* Constants may take only half of the region. */
uint64_t point_table_memory(const struct program *program)
{
    uint64_t size = 0;
    vector_each(handler, &program->handlers) {
        if (handler_has_row(*handler))
            size += 2 * row_size(*handler);
        else if (site_of(*handler)->attachment.kind == PROBE_USER_CODE)
            size += uprobes_size(*handler);
    }
    /* A few fit in what every script gets. */
    return size / MEBIBYTE * MEBIBYTE;
}
