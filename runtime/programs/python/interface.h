/* The Python adapter's services and imports, as lists that both it and the supervisor expand. */
#pragma once

#define PYTHON_MARKERS(X)                             \
    X(PYTHON_ENTRY, function__entry)                  \
    X(PYTHON_RETURN, function__return)                \
    X(PYTHON_LINE, line)                              \
    X(PYTHON_GC_START, gc__start)                     \
    X(PYTHON_GC_DONE, gc__done)                       \
    X(PYTHON_IMPORT_START, import__find__load__start) \
    X(PYTHON_IMPORT_DONE, import__find__load__done)   \
    X(PYTHON_AUDIT, audit)

#define PYTHON_NUMBER(number, name) number,

enum python_service {
    PYTHON_MARKERS(PYTHON_NUMBER)
};

#define PYTHON_IMPORTS(X)                                                                    \
    X(BORROWED, errno_function_t, __errno_location, )                                        \
    X(OPTIONAL, int, Py_IsFinalizing, (void))                                                \
    X(OPTIONAL, int, _Py_IsFinalizing, (void))                                               \
    X(REQUIRED, void, Py_IncRef, (object_t))                                                 \
    X(REQUIRED, void, Py_DecRef, (object_t))                                                 \
    X(REQUIRED, object_t, Py_BuildValue, (const char *, ...))                                \
    X(REQUIRED, void, PyErr_Fetch, (object_t *, object_t *, object_t *))                     \
    X(REQUIRED, void, PyErr_Restore, (object_t, object_t, object_t))                         \
    X(REQUIRED, void, PyErr_Clear, (void))                                                   \
    X(REQUIRED, object_t, PyObject_GetAttr, (object_t, object_t))                            \
    X(REQUIRED, object_t, PyObject_GetAttrString, (object_t, const char *))                  \
    X(REQUIRED, int, PyObject_SetAttrString, (object_t, const char *, object_t))             \
    X(REQUIRED, object_t, PyObject_Call, (object_t, object_t, object_t))                     \
    X(REQUIRED, object_t, PyObject_CallMethod, (object_t, const char *, const char *, ...))  \
    X(REQUIRED, object_t, PyUnicode_InternFromString, (const char *))                        \
    X(REQUIRED, const char *, PyUnicode_AsUTF8, (object_t))                                  \
    X(REQUIRED, object_t, PyUnicode_AsEncodedString, (object_t, const char *, const char *)) \
    X(REQUIRED, const char *, PyBytes_AsString, (object_t))                                  \
    X(REQUIRED, long, PyLong_AsLong, (object_t))                                             \
    X(REQUIRED, object_t, PyTuple_GetItem, (object_t, ptrdiff_t))                            \
    X(REQUIRED, ptrdiff_t, PyList_Size, (object_t))                                          \
    X(REQUIRED, object_t, PyList_GetItem, (object_t, ptrdiff_t))                             \
    X(REQUIRED, int, PyList_Append, (object_t, object_t))                                    \
    X(REQUIRED, int, PyList_SetSlice, (object_t, ptrdiff_t, ptrdiff_t, object_t))            \
    X(REQUIRED, object_t, PyDict_GetItemString, (object_t, const char *))                    \
    X(REQUIRED, int, PyDict_SetItem, (object_t, object_t, object_t))                         \
    X(REQUIRED, object_t, PyModule_New, (const char *))                                      \
    X(REQUIRED, object_t, PyCapsule_New, (void *, const char *, void (*)(object_t)))         \
    X(REQUIRED, void *, PyCapsule_GetPointer, (object_t, const char *))                      \
    X(REQUIRED, object_t, PyCFunction_NewEx, (struct method *, object_t, object_t))          \
    X(REQUIRED, int, PyCode_Addr2Line, (object_t, int))                                      \
    X(REQUIRED, object_t, PyEval_GetFrame, (void))                                           \
    X(REQUIRED, object_t, PyFrame_GetCode, (object_t))                                       \
    X(REQUIRED, int, PyFrame_GetLineNumber, (object_t))                                      \
    X(REQUIRED, object_t, PySys_GetObject, (const char *))                                   \
    X(REQUIRED, int, PySys_AddAuditHook, (int (*)(const char *, object_t, void *), void *))  \
    X(REQUIRED, object_t, PyInterpreterState_GetDict, (void *))                              \
    X(REQUIRED, int64_t, PyInterpreterState_GetID, (void *))                                 \
    X(REQUIRED, struct thread *, PyInterpreterState_ThreadHead, (void *))                    \
    X(REQUIRED, struct thread *, PyThreadState_Next, (struct thread *))                      \
    X(REQUIRED, struct thread *, PyThreadState_Get, (void))                                  \
    X(REQUIRED, struct thread *, PyGILState_GetThisThreadState, (void))                      \
    X(REQUIRED, struct thread *, PyEval_SaveThread, (void))                                  \
    X(REQUIRED, void, PyEval_RestoreThread, (struct thread *))                               \
    X(OPTIONAL, int, _PyEval_AddPendingCall, (void *, int (*)(void *), void *, int))
