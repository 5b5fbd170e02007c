/* The collector's markers, through gc.callbacks. */
#include "runtime/programs/python/image/python.h"

static long detail(object_t details, const char *name)
{
    object_t number = python.PyDict_GetItemString(details, name);
    long value = number ? python.PyLong_AsLong(number) : 0;
    python.PyErr_Clear();
    return value;
}

/* The arguments are the phase and a dictionary. */
static object_t on_collection(object_t self, const object_t *arguments, ptrdiff_t count)
{
    (void)self;
    interpreter_current();
    if (count != 2 || !(adapter_services() & COLLECTOR_SERVICES))
        return callback_result();
    object_t owner;
    if (texts_equal(text_of(arguments[0], &owner), "start")) {
        int generation = (int)detail(arguments[1], "generation");
        STAP_PROBE1(python, gc__start, generation);
    } else {
        long found = detail(arguments[1], "collected") + detail(arguments[1], "uncollectable");
        STAP_PROBE1(python, gc__done, found);
    }
    python.Py_DecRef(owner);
    return callback_result();
}

/* An import would run the program's import hooks, and be one that the program never made. */
static object_t make_module(const char *name)
{
    object_t maker = loaded_module("_imp");
    object_t spec = maker ? python.PyModule_New(name) : NULL;
    object_t text = spec ? python.Py_BuildValue("s", name) : NULL;
    object_t module = text && python.PyObject_SetAttrString(spec, "name", text) == 0
                          ? python.PyObject_CallMethod(maker, "create_builtin", "O", spec)
                          : NULL;
    if (module)
        succeeded(python.PyObject_CallMethod(maker, "exec_builtin", "O", module));
    python.Py_DecRef(text);
    python.Py_DecRef(spec);
    return module;
}

static bool find_callbacks(struct interpreter *interpreter)
{
    object_t module = loaded_module("gc");
    object_t made = module ? NULL : make_module("gc");
    if (module || made)
        interpreter->collector_callbacks = python.PyObject_GetAttrString(module ? module : made, "callbacks");
    python.PyErr_Clear();
    python.Py_DecRef(made);
    return interpreter->collector_callbacks;
}

/* Adding it again could trap a program that empties the list one item at a time. */
static void on_removal(object_t capsule)
{
    struct interpreter *interpreter = python.PyCapsule_GetPointer(capsule, NULL);
    interpreter->collector_callback = NULL;
    if (adapter_services() & COLLECTOR_SERVICES && !interpreter->has_ended)
        adapter_warn("the program has taken tscript's entry out of gc.callbacks, so its later collections "
                     "are not probed");
}

static bool add_callback(struct interpreter *interpreter)
{
    static struct method method;
    object_t capsule = python.PyCapsule_New(interpreter, NULL, on_removal);
    object_t callback = capsule ? callback_new(&method, "tscript", on_collection, capsule) : NULL;
    if (callback && python.PyList_Append(interpreter->collector_callbacks, callback) == 0)
        interpreter->collector_callback = callback;
    python.Py_DecRef(callback);
    python.Py_DecRef(capsule);
    python.PyErr_Clear();
    return interpreter->collector_callback;
}

bool collector_serve(struct interpreter *interpreter, uint32_t services)
{
    if (services & COLLECTOR_SERVICES)
        return interpreter->collector_callback ||
               ((interpreter->collector_callbacks || find_callbacks(interpreter)) &&
                add_callback(interpreter));
    /* The collector may be going through the list, and would then miss whichever callback moved up. */
    object_t callbacks = interpreter->collector_callbacks;
    ptrdiff_t count = interpreter->collector_callback ? python.PyList_Size(callbacks) : 0;
    if (count && python.PyList_GetItem(callbacks, count - 1) == interpreter->collector_callback)
        python.PyList_SetSlice(callbacks, count - 1, count, NULL);
    return true;
}
