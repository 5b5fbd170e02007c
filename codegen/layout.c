#include "codegen/layout.h"

#include <stdio.h>

#include "codegen/split/split.h"
#include "lang/check/stripes.h"

enum {
    CACHE_LINE = 64
};

static uint64_t statistic_size(unsigned extractors)
{
    if (extractors & 1U << EXTRACT_VARIANCE)
        return sizeof(struct statistic);
    if (extractors & (1U << EXTRACT_MIN | 1U << EXTRACT_MAX))
        return offsetof(struct statistic, squares_low);
    return extractors & 1U << EXTRACT_SUM ? offsetof(struct statistic, min) : offsetof(struct statistic, sum);
}

static enum value_kind kind_of(enum type type)
{
    switch (type) {
    case TYPE_STRING:
        return VALUE_STRING;
    case TYPE_FLOAT:
        return VALUE_FLOAT;
    case TYPE_STAT:
        return VALUE_STAT;
    case TYPE_LONG:
    case TYPE_UNKNOWN:
    case TYPE_HISTOGRAM:
    case TYPE_VOID:
        break;
    }
    return VALUE_LONG;
}

static struct shape shape_of(const struct variable *global)
{
    enum type type = cell_type(&global->value);
    struct shape shape = {
        .value_kind = kind_of(type),
        .value_size = sizeof(int64_t),
        .key_count = (uint64_t)global->key_count,
        .limit = (uint64_t)global->global->size,
        .wraps = global->global->wraps,
    };
    snprintf(shape.name, sizeof shape.name, "%s", global->name);
    for (int i = 0; i < global->key_count; i++) {
        shape.string_keys |= (uint64_t)(cell_type(&global->keys[i]) == TYPE_STRING) << i;
        shape.float_keys |= (uint64_t)(cell_type(&global->keys[i]) == TYPE_FLOAT) << i;
    }
    if (type == TYPE_STAT) {
        shape.extractors = global->extractors;
        shape.buckets = global->buckets;
        shape.buckets_offset = statistic_size(global->extractors);
        shape.value_size = shape.buckets_offset + (uint64_t)global->buckets.count * sizeof(int64_t);
        shape.sketch_offset = global->has_percentiles ? shape.value_size : 0;
        shape.value_size += global->has_percentiles ? SKETCH_PAGES * sizeof(uint32_t) : 0;
    }
    return shape;
}

static uint64_t storage_size(const struct shape *shape, uint64_t string_limit)
{
    if (shape->key_count)
        return ROUND_UP(sizeof(struct table), sizeof(uint64_t));
    return shape->value_kind == VALUE_STRING ? string_buffer_size(string_limit) : shape->value_size;
}

/* A limit on an array's size would need one count for all its stripes. */
bool layout_has_stripes(const struct program *program, const struct variable *global,
                        const struct limits *limits)
{
    return !limits->map_entries && !global->global->size && !global->global->wraps &&
           array_is_per_thread(program, global);
}

static void choose_regions(const struct program *program, struct layout *layout, struct bundle *bundle)
{
    const uint8_t *in_programs = split_uses(program, RUNS_IN_PROGRAM);
    const uint8_t *in_kernel = split_uses(program, RUNS_IN_KERNEL);
    for (size_t i = 0; i < program->globals.count; i++) {
        struct global_layout *place = &layout->globals[i];
        place->is_in_programs = in_programs[i] && program->globals.items[i]->storage == STORAGE_LOCKED;
        place->is_carried = in_programs[i] && !place->is_in_programs;
        place->is_read_in_kernel = place->is_in_programs && in_kernel[i];
        if (!place->is_read_in_kernel)
            continue;
        bundle->needs |= NEEDS_PROGRAMS_REGION;
        /* A read fails if a target has written over the table. */
        vector_each(routine, &program->routines)
            (*routine)->effects.can_fail |= (*routine)->effects.uses[i] != 0;
    }
}

static enum stamp_source stamps_for(const struct program *program, const struct variable *global,
                                    const struct global_layout *place)
{
    if (global->storage == STORAGE_SHARDED)
        return place->is_carried ? STAMPS_OF_CLOCK : STAMPS_OF_REGION;
    return place->is_striped && array_is_walked(program, global) ? STAMPS_OF_REGION : STAMPS_OF_TABLE;
}

struct layout layout_state(const struct program *program, const struct limits *limits, struct bundle *bundle)
{
    struct layout layout = {.globals =
                                arena_array(program->arena, struct global_layout, program->globals.count)};
    if (bundle_is_split(bundle))
        choose_regions(program, &layout, bundle);
    vector_each(global, &program->globals) {
        struct global_layout *place = &layout.globals[(*global)->number];
        if ((*global)->storage != STORAGE_LOCKED)
            continue;
        place->is_striped = layout_has_stripes(program, *global, limits);
        place->lock = bundle->lock_count;
        bundle->lock_count += place->is_striped ? STRIPES : 1;
    }

    uint64_t next = LOCKS_OFFSET + bundle->lock_count * LOCK_BYTES;
    vector_each(item, &program->globals) {
        const struct variable *global = *item;
        struct global_layout *place = &layout.globals[global->number];
        place->shape = shape_of(global);
        uint64_t size = storage_size(&place->shape, bundle->string_limit);
        place->offset = next;
        next += place->is_striped ? (1 + STRIPES) * STRIPE_BYTES : ROUND_UP(size, CACHE_LINE);
        place->shape.stamps = stamps_for(program, global, place);
        if (global->storage == STORAGE_SHARDED) {
            place->shard_offset = layout.shard_size;
            layout.shard_size += size;
        }
        if (!global->key_count && place->shape.value_kind != VALUE_STAT)
            vector_push(program->arena, &bundle->globals,
                        (struct bundle_global){global->name, place->shape.value_kind, place->offset,
                                               place->is_in_programs});
    }
    /* A global that nothing uses can still be set, to no effect. */
    vector_each(declaration, &program->script->globals)
        if (!(*declaration)->variable)
            vector_push(program->arena, &bundle->globals,
                        (struct bundle_global){(*declaration)->name, VALUE_STRING, 0, false});

    layout.shard_size = ROUND_UP(layout.shard_size, CACHE_LINE);
    bundle->static_size = next;
    bundle->worker_size = sizeof(struct worker) + 2 * layout.shard_size;
    return layout;
}
