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
    static struct method method;
    object_t module = loaded_module("gc");
    object_t made = module ? NULL : make_module("gc");
    if (module || made)
        interpreter->collector_callbacks = python.PyObject_GetAttrString(module ? module : made, "callbacks");
    if (interpreter->collector_callbacks)
        interpreter->collector_callback = callback_new(&method, "tscript", on_collection);
    python.PyErr_Clear();
    python.Py_DecRef(made);
    return interpreter->collector_callback;
}

bool collector_serve(struct interpreter *interpreter, uint32_t services)
{
    bool is_wanted = services & COLLECTOR_SERVICES;
    if (!interpreter->collector_callback && !(is_wanted && find_callbacks(interpreter)))
        return !is_wanted;
    object_t callbacks = interpreter->collector_callbacks;
    ptrdiff_t count = python.PyList_Size(callbacks);
    ptrdiff_t place = 0;
    while (place < count && python.PyList_GetItem(callbacks, place) != interpreter->collector_callback)
        place++;
    if (is_wanted)
        return place < count || python.PyList_Append(callbacks, interpreter->collector_callback) == 0;
    /* The collector may be going through the list, and would then miss whichever callback moved up. */
    if (place == count - 1)
        python.PyList_SetSlice(callbacks, place, count, NULL);
    return true;
}
