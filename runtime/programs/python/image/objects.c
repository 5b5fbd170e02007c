/* Small jobs with Python's objects. */
#include "runtime/programs/python/image/python.h"

enum {
    METHOD_WITH_KEYWORDS = 0x3, /* METH_VARARGS | METH_KEYWORDS */
    METHOD_FAST = 0x80,         /* METH_FASTCALL */
};

static object_t function_new(struct method *method, const char *name, void (*function)(void), int flags,
                             object_t self)
{
    method->name = name;
    method->function = function;
    method->flags = flags;
    return python.PyCFunction_NewEx(method, self, NULL);
}

object_t callback_new(struct method *method, const char *name, callback_t callback, object_t self)
{
    return function_new(method, name, (void (*)(void))callback, METHOD_FAST, self);
}

object_t callback_result(void)
{
    static object_t none;
    if (!none)
        none = python.Py_BuildValue("");
    python.Py_IncRef(none);
    return none;
}

bool succeeded(object_t result)
{
    if (result)
        python.Py_DecRef(result);
    else
        python.PyErr_Clear();
    return result;
}

object_t loaded_module(const char *name)
{
    object_t modules = python.PySys_GetObject("modules");
    return modules ? python.PyDict_GetItemString(modules, name) : NULL;
}

bool stand_in_add(struct stand_in *stand_in, object_t module, struct method *method, const char *name,
                  wrapper_t wrapper)
{
    if (stand_in->function)
        return true;
    object_t original = module ? python.PyObject_GetAttrString(module, name) : NULL;
    object_t function =
        original ? function_new(method, name, (void (*)(void))wrapper, METHOD_WITH_KEYWORDS, original) : NULL;
    if (function && python.PyObject_SetAttrString(module, name, function) == 0) {
        python.Py_IncRef(module);
        *stand_in = (struct stand_in){module, original, function};
        return true;
    }
    python.PyErr_Clear();
    python.Py_DecRef(function);
    python.Py_DecRef(original);
    return false;
}

void stand_in_remove(struct stand_in *stand_in, const char *name)
{
    if (!stand_in->function)
        return;
    object_t current = python.PyObject_GetAttrString(stand_in->module, name);
    if (current == stand_in->function &&
        python.PyObject_SetAttrString(stand_in->module, name, stand_in->original) == 0) {
        python.Py_DecRef(stand_in->function);
        python.Py_DecRef(stand_in->original);
        python.Py_DecRef(stand_in->module);
        stand_in->function = NULL;
    }
    python.Py_DecRef(current);
    python.PyErr_Clear();
}

const char *text_of(object_t string, object_t *owner)
{
    *owner = NULL;
    const char *text = string ? python.PyUnicode_AsUTF8(string) : NULL;
    if (text)
        return text;
    python.PyErr_Clear();
    *owner = string ? python.PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape") : NULL;
    python.PyErr_Clear();
    return *owner ? python.PyBytes_AsString(*owner) : "?";
}
