/* Names of classes and methods. Nothing is remembered of a class, so it does not matter that the collector
 * frees and moves classes, or that an anonymous one gets a name later. */
#include "runtime/programs/ruby/image/ruby.h"

enum {
    KNOWN_METHODS = 1 << 13,
    ID_SCOPE_BITS = 4, /* below an id's serial number */
    FIRST_ID_WITH_SCOPE = 1 << 8,
    ID_BEING_WRITTEN = 1,
};

/* A method's id keeps its name for good, but the collector may move the text. So this is a copy. A place is
 * filled only once, since Ractors read it in parallel. */
static struct known_method {
    ruby_id_t id;
    char name[56];
} known_methods[KNOWN_METHODS];

__attribute__((noinline)) static const char *learn_method(struct known_method *place, ruby_id_t id)
{
    const char *name = ruby.rb_id2name(id);
    ruby_id_t nobody = 0;
    size_t length = 0;
    while (name && name[length])
        length++;
    if (name && length < sizeof place->name && !place->id &&
        __atomic_compare_exchange_n(&place->id, &nobody, ID_BEING_WRITTEN, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED)) {
        for (size_t i = 0; i < length; i++)
            place->name[i] = name[i];
        __atomic_store_n(&place->id, id, __ATOMIC_RELEASE);
    }
    return name ? name : "";
}

const char *method_name(ruby_id_t id)
{
    struct known_method *place =
        &known_methods[(id < FIRST_ID_WITH_SCOPE ? id : id >> ID_SCOPE_BITS) % KNOWN_METHODS];
    return __atomic_load_n(&place->id, __ATOMIC_ACQUIRE) == id ? place->name : learn_method(place, id);
}

const char *class_name(value_t klass, volatile value_t *name)
{
    *name = ruby.rb_class_path_cached(klass);
    if (type_of(*name) != TYPE_STRING)
        *name = ruby.rb_class_path(klass);
    return ruby.rb_string_value_ptr(name);
}

static value_t attached_object(value_t singleton)
{
    static ruby_id_t attached;
    if (ruby.rb_class_attached_object)
        return ruby.rb_class_attached_object(singleton);
    if (!attached)
        attached = ruby.rb_intern("__attached__");
    return ruby.rb_attr_get(singleton, attached);
}

/* The singleton class of an ordinary object, for which Ruby's own markers stay silent, is named as any other
 * anonymous class is. */
const char *owner_name(value_t owner, volatile value_t *name)
{
    if (type_of(owner) == TYPE_INCLUDED)
        owner = class_of(owner);
    *name = ruby.rb_class_path_cached(owner);
    if (type_of(*name) == TYPE_STRING)
        return ruby.rb_string_value_ptr(name);
    value_t object =
        type_of(owner) == TYPE_CLASS && ruby.rb_class_real(owner) != owner ? attached_object(owner) : 0;
    return class_name(type_of(object) == TYPE_CLASS || type_of(object) == TYPE_MODULE ? object : owner, name);
}

/* Up to Ruby 3.2, the collector frees the name of the hidden class RubyVM::FrozenCore. The code that prepares
 * the arguments of Ruby's own method markers then reads it, through rb_class_path(). So before that, the
 * class gets a new name that stays. */
bool on_class_path_is_due;
void on_class_path(const struct hooked_call *call);

void on_class_path(const struct hooked_call *call)
{
    (void)call;
    if (!*ruby.rb_mRubyVMFrozenCore)
        return;
    ruby_id_t variable = ruby.rb_intern("__classpath__");
    value_t name = ruby.rb_str_new_cstr("RubyVM::FrozenCore");
    ruby.rb_gc_register_mark_object(name);
    ruby.rb_class_ivar_set(*ruby.rb_mRubyVMFrozenCore, variable, name);
    on_class_path_is_due = false;
}
