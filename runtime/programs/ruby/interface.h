/* The Ruby adapter's services and imports, as lists that both it and the supervisor expand. */
#pragma once

#define RUBY_MARKERS(X)                     \
    X(RUBY_METHOD_ENTRY, method__entry)     \
    X(RUBY_METHOD_RETURN, method__return)   \
    X(RUBY_CMETHOD_ENTRY, cmethod__entry)   \
    X(RUBY_CMETHOD_RETURN, cmethod__return) \
    X(RUBY_RAISE, raise)                    \
    X(RUBY_OBJECT_CREATE, object__create)   \
    X(RUBY_MARK_BEGIN, gc__mark__begin)     \
    X(RUBY_MARK_END, gc__mark__end)         \
    X(RUBY_SWEEP_BEGIN, gc__sweep__begin)   \
    X(RUBY_SWEEP_END, gc__sweep__end)

#define RUBY_NUMBER(number, name) number,

enum ruby_service {
    RUBY_MARKERS(RUBY_NUMBER)
    /* For a Ruby with markers of its own: */
    RUBY_TRACE_METHODS, /* an idle hook on calls of methods written in Ruby */
    RUBY_RESTRAIN_JIT,  /* one on calls of methods written in C, if a JIT is on */
};

enum {
    FIRST_WITH_SHARED_THREADS = 303 /* several of Ruby's threads can take turns on a native one */
};

#define RUBY_COLLECTOR_SERVICES \
    (SERVICE(RUBY_MARK_BEGIN) | SERVICE(RUBY_MARK_END) | SERVICE(RUBY_SWEEP_BEGIN) | SERVICE(RUBY_SWEEP_END))

#define RUBY_IMPORTS(X)                                                                            \
    X(REQUIRED, const value_t, rb_mRubyVMFrozenCore, )                                             \
    X(REQUIRED, const value_t, rb_stdin, )                                                         \
    X(REQUIRED, int, ruby_native_thread_p, (void))                                                 \
    X(REQUIRED, int, ruby_thread_has_gvl_p, (void))                                                \
    X(REQUIRED, int, rb_postponed_job_register_one, (unsigned, void (*)(void *), void *))          \
    X(REQUIRED, void, rb_add_event_hook2, (ruby_hook_t, uint32_t, value_t, int))                   \
    X(REQUIRED, int, rb_remove_event_hook, (ruby_hook_t))                                          \
    X(REQUIRED, value_t, rb_tracearg_raised_exception, (void *))                                   \
    X(REQUIRED, int, rb_frame_method_id_and_class, (ruby_id_t *, value_t *))                       \
    X(REQUIRED, const char *, rb_sourcefile, (void))                                               \
    X(REQUIRED, int, rb_profile_frames, (int, int, value_t *, int *))                              \
    X(REQUIRED, int, rb_sourceline, (void))                                                        \
    X(REQUIRED, const char *, rb_id2name, (ruby_id_t))                                             \
    X(REQUIRED, ruby_id_t, rb_intern, (const char *))                                              \
    X(REQUIRED, value_t, rb_class_real, (value_t))                                                 \
    X(REQUIRED, value_t, rb_class_path, (value_t))                                                 \
    X(REQUIRED, value_t, rb_class_path_cached, (value_t))                                          \
    X(OPTIONAL, value_t, rb_class_attached_object, (value_t))                                      \
    X(REQUIRED, value_t, rb_attr_get, (value_t, ruby_id_t))                                        \
    X(REQUIRED, char *, rb_string_value_ptr, (volatile value_t *))                                 \
    X(REQUIRED, value_t, rb_path2class, (const char *))                                            \
    X(REQUIRED, int, rb_const_defined_at, (value_t, ruby_id_t))                                    \
    X(REQUIRED, value_t, rb_const_get_at, (value_t, ruby_id_t))                                    \
    X(REQUIRED, value_t, rb_check_funcall, (value_t, ruby_id_t, int, const value_t *))             \
    X(REQUIRED, value_t, rb_ensure, (value_t(*)(value_t), value_t, value_t(*)(value_t), value_t))  \
    X(REQUIRED, void *, rb_get_alloc_func, (value_t))                                              \
    X(REQUIRED, value_t, rb_obj_alloc, (value_t))                                                  \
    X(REQUIRED, const char, rb_obj_dup, )                                                          \
    X(REQUIRED, const char, rb_class_new_instance, )                                               \
    X(REQUIRED, void *, ruby_xmalloc, (size_t))                                                    \
    X(REQUIRED, void, ruby_xfree, (void *))                                                        \
    X(REQUIRED, void, rb_objspace_each_objects, (int (*)(void *, void *, size_t, void *), void *)) \
    X(OPTIONAL, void, rb_iseq_trace_set, (const struct iseq *, uint32_t))                          \
    X(OPTIONAL, const value_t *, rb_iseq_original_iseq, (const struct iseq *))                     \
    X(OPTIONAL, value_t, rb_ractor_stdin, (void))                                                  \
    X(OPTIONAL, void *, rb_ractor_local_storage_ptr_newkey, (const void *))                        \
    X(OPTIONAL, void *, rb_ractor_local_storage_ptr, (void *))                                     \
    X(OPTIONAL, void, rb_ractor_local_storage_ptr_set, (void *, void *))                           \
    X(REQUIRED, value_t, rb_str_new_cstr, (const char *))                                          \
    X(REQUIRED, void, rb_gc_register_mark_object, (value_t))                                       \
    X(OPTIONAL, int, rb_class_ivar_set, (value_t, ruby_id_t, value_t))
