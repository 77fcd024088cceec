#include "binding/binding.h"

#include "base/vec.h"
#include "cli/cli.h"

PyObject *hs_py_raise(const hs_error *err) {
    if (err->code == HS_ERR_MEMORY)
        return PyErr_NoMemory();
    PyObject *message = PyUnicode_DecodeFSDefault(err->message);
    if (!message)
        return NULL;
    /* OSError picks the subclass, such as FileNotFoundError, from the number. */
    PyObject *value =
        err->code == HS_ERR_IO ? Py_BuildValue("(iO)", err->os_error, message) : Py_NewRef(message);
    if (value)
        PyErr_SetObject(err->code == HS_ERR_IO ? PyExc_OSError : PyExc_ValueError, value);
    Py_XDECREF(value);
    Py_DECREF(message);
    return NULL;
}

static PyObject *run_main(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *words;
    hs_home home;
    if (!PyArg_ParseTuple(args, "O!yy", &PyTuple_Type, &words, &home.python, &home.package))
        return NULL;
    int argc = (int)PyTuple_GET_SIZE(words);
    char **argv = hs_new(char *, argc);
    if (!argv)
        return PyErr_NoMemory();
    bool ok = true;
    for (int i = 0; ok && i < argc; i++)
        ok = (argv[i] = PyBytes_AsString(PyTuple_GET_ITEM(words, i)));
    PyObject *status = ok ? PyLong_FromLong(hs_cli_main(argc, argv, home)) : NULL;
    free((void *)argv);
    return status;
}

static PyMethodDef functions[] = {{"main", run_main, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hotstep._engine", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__engine(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "VERSION", HS_VERSION) < 0 || hs_py_add_results(module) < 0 ||
         hs_py_add_model(module) < 0 || hs_py_add_recorder(module) < 0 || hs_py_add_windows(module) < 0 ||
         hs_py_add_hook(module) < 0 || hs_py_add_probe() < 0 || hs_py_add_clues(module) < 0 ||
         hs_py_add_garbage(module) < 0 || hs_py_add_health(module) < 0 || hs_py_add_tensors(module) < 0 ||
         hs_py_add_toolkit(module) < 0))
        Py_CLEAR(module);
    return module;
}
