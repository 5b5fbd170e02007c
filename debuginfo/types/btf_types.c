/* The kernel's types, from BTF. */
#include "debuginfo/types/ctype.h"

#include <bpf/btf.h>
#include <string.h>

#include "support/map.h"

struct btf_source {
    struct ctype_source source;
    const struct btf *btf;
    struct map found;     /* by name, to struct ctype */
    struct map constants; /* by name, to the enum's btf_type */
};

static const struct btf *btf_of(const struct ctype_source *source)
{
    return ((const struct btf_source *)source)->btf;
}

static void describe_plain(struct ctype *into, const struct btf_type *type, const char *name)
{
    struct arena *arena = into->source->arena;
    const char *tag = *name ? name : "{...}";
    if (btf_is_ptr(type)) {
        *into = *ctype_pointer_to(ctype_of_btf(into->source, type->type));
    } else if (btf_is_array(type)) {
        into->kind = CTYPE_ARRAY;
        into->target = ctype_of_btf(into->source, btf_array(type)->type);
        into->count = btf_array(type)->nelems;
        into->name = arena_printf(arena, "%s[]", into->target->name);
    } else if (btf_is_composite(type) || btf_is_fwd(type)) {
        into->kind = CTYPE_RECORD;
        into->name = arena_printf(arena, "%s %s", btf_is_union(type) ? "union" : "struct", tag);
        into->tag = btf_is_fwd(type) ? name : NULL;
    } else if (btf_is_any_enum(type)) {
        into->kind = CTYPE_ENUM;
        into->name = arena_printf(arena, "enum %s", tag);
        into->is_signed = btf_kflag(type);
    } else if (btf_is_int(type)) {
        into->kind = CTYPE_INTEGER;
        into->is_signed = btf_int_encoding(type) & BTF_INT_SIGNED;
        into->is_character = strcmp(name, "char") == 0;
    } else if (btf_is_float(type)) {
        into->kind = CTYPE_FLOAT;
        into->float_form = ctype_float_form(name, into->size);
    } else {
        into->kind = btf_is_void(type) ? CTYPE_VOID : CTYPE_FUNCTION;
        into->name = btf_is_void(type) ? "void" : "function";
    }
}

const struct ctype *ctype_of_btf(struct ctype_source *source, uint32_t id)
{
    const struct btf *btf = btf_of(source);
    const struct btf_type *type = btf__type_by_id(btf, id);
    const char *name = btf__name_by_offset(btf, type->name_off);
    struct ctype *result = arena_new(source->arena, struct ctype);
    if (btf_is_mod(type) || btf_is_typedef(type)) {
        *result = *ctype_of_btf(source, type->type);
        result->is_const |= btf_is_const(type);
        if (btf_is_typedef(type) || btf_is_const(type))
            result->name =
                btf_is_typedef(type) ? name : arena_printf(source->arena, "%s const", result->name);
        return result;
    }
    int64_t size = btf__resolve_size(btf, id);
    *result = (struct ctype){.name = name, .size = size > 0 ? size : 0, .source = source, .handle = type};
    describe_plain(result, type, name);
    return result;
}

static struct ctype_member constant_of(const struct btf *btf, const struct btf_type *type, uint32_t index)
{
    if (btf_is_enum64(type))
        return (struct ctype_member){.name = btf__name_by_offset(btf, btf_enum64(type)[index].name_off),
                                     .value = (int64_t)btf_enum64_value(&btf_enum64(type)[index])};
    const struct btf_enum *constant = &btf_enum(type)[index];
    return (struct ctype_member){.name = btf__name_by_offset(btf, constant->name_off),
                                 .value = btf_kflag(type) ? constant->val : (int64_t)(uint32_t)constant->val};
}

static ctype_member_list members(const struct ctype *owner)
{
    const struct btf *btf = btf_of(owner->source);
    const struct btf_type *type = owner->handle;
    ctype_member_list list = {0};
    for (uint32_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type); i++)
        vector_push(owner->source->arena, &list, constant_of(btf, type, i));
    for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++)
        vector_push(owner->source->arena, &list,
                    (struct ctype_member){btf__name_by_offset(btf, btf_members(type)[i].name_off),
                                          ctype_of_btf(owner->source, btf_members(type)[i].type),
                                          btf_member_bit_offset(type, i), btf_member_bitfield_size(type, i),
                                          0});
    return list;
}

static const struct ctype *find(struct ctype_source *source, const char *name)
{
    static const uint32_t KINDS[] = {BTF_KIND_STRUCT, BTF_KIND_UNION, BTF_KIND_TYPEDEF, BTF_KIND_INT,
                                     BTF_KIND_ENUM};
    struct map *found = &((struct btf_source *)source)->found;
    const struct ctype *type = map_get(found, name);
    for (size_t i = 0; i < COUNT_OF(KINDS) && !type; i++) {
        int32_t id = btf__find_by_name_kind(btf_of(source), name, KINDS[i]);
        type = id > 0 ? ctype_of_btf(source, (uint32_t)id) : NULL;
    }
    if (type)
        map_put(source->arena, found, name, (void *)type);
    return type;
}

static bool find_constant(struct ctype_source *source, const char *name, int64_t *value)
{
    const struct btf *btf = btf_of(source);
    struct map *constants = &((struct btf_source *)source)->constants;
    for (uint32_t id = constants->count ? 0 : btf__type_cnt(btf); id-- > 1;) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        for (uint32_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type); i++)
            map_put(source->arena, constants, constant_of(btf, type, i).name, (void *)type);
    }
    const struct btf_type *type = map_get(constants, name);
    for (uint32_t i = 0; type && i < btf_vlen(type); i++)
        if (strcmp(constant_of(btf, type, i).name, name) == 0)
            *value = constant_of(btf, type, i).value;
    return type;
}

struct ctype_source *ctype_source_of_btf(struct arena *arena, const struct btf *btf)
{
    struct btf_source *source = arena_new(arena, struct btf_source);
    source->source = (struct ctype_source){arena, "the kernel", false, members, find, find_constant, NULL};
    source->btf = btf;
    return &source->source;
}
