/* Names of classes. Nothing is remembered, so it does not matter that the collector frees and moves classes,
 * or that an anonymous one gets a name later. */
#include "runtime/programs/ruby/image/ruby.h"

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
