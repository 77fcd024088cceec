/* module.c: the extension hotstep._sampler, which _sampler.pyi describes. It is apart from hotstep._engine
 * because every Python of a job loads it as it starts, before the job has chosen its own zlib. A process has
 * one sampler, however often the module is loaded, and the GIL guards it. */
#include "binding/binding.h"

#include "binding/sampler/layout.h"
#include "sample/sampler.h"

static hs_python_layout layout;
static hs_code_owners owners;
static hs_sampler *running;
static hs_text log_path;
static pid_t sampled_pid;
static bool is_kept; /* The log stays after the process's exit. */

static void close_sampler(hs_log_fate fate) {
    hs_sampler_close(running, fate);
    running = NULL;
    hs_text_free(&log_path);
}

/* Returns this process's sampler, or NULL. A fork by C code comes without a pause, so the parent's sampler
 * may then be in any state, and cannot be freed. */
static hs_sampler *current(void) {
    if (running && sampled_pid != getpid()) {
        if (hs_sampler_is_paused(running))
            close_sampler(HS_ABANDON_LOG);
        running = NULL;
    }
    return running;
}

HS_FUNCTION_NOARGS(pause_sampler) {
    if (current())
        hs_sampler_pause(running);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(resume_sampler) {
    if (current())
        hs_sampler_resume(running);
    Py_RETURN_NONE;
}

static void stop_at_exit(void) {
    if (current())
        close_sampler(is_kept ? HS_KEEP_LOG : HS_DELETE_LOG);
}

/* The thread ends before a fork, since Python warns of forking a process that has threads. */
static int register_hooks(void) {
    static PyMethodDef pause = HS_ENTRY(pause_sampler, METH_NOARGS),
                       resume = HS_ENTRY(resume_sampler, METH_NOARGS);
    static bool is_registered;
    if (is_registered)
        return 0;
    PyObject *posix = PyImport_ImportModule("posix");
    PyObject *function = posix ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *hooks = function ? Py_BuildValue("{sNsNsN}", "before", PyCFunction_New(&pause, NULL),
                                               "after_in_parent", PyCFunction_New(&resume, NULL),
                                               "after_in_child", PyCFunction_New(&resume, NULL))
                               : NULL;
    PyObject *result = hooks ? PyObject_VectorcallDict(function, NULL, 0, hooks) : NULL;
    is_registered = result;
    if (is_registered)
        Py_AtExit(stop_at_exit);
    Py_XDECREF(result);
    Py_XDECREF(hooks);
    Py_XDECREF(function);
    Py_XDECREF(posix);
    return is_registered ? 0 : -1;
}

static hs_sampled_thread this_thread(void) {
    return (hs_sampled_thread){hs_thread_probe_of_self(), (uintptr_t)PyThreadState_Get()};
}

/* A log of that name may be left from before an exec, or by another process with the same pid. */
static hs_status start_numbered(const char *prefix, hs_error *err) {
    for (unsigned number = 1;; number++) {
        hs_text_free(&log_path);
        hs_text_add(&log_path, prefix);
        if (number > 1)
            hs_text_printf(&log_path, "-%u", number);
        hs_text_add(&log_path, HS_STACKS_SUFFIX);
        if (log_path.failed)
            return hs_fail_memory(err);
        hs_status status = hs_sampler_open(log_path.at, &layout, &owners, this_thread(), &running, err);
        if (status != HS_ERR_IO || err->os_error != EEXIST)
            return status;
    }
}

HS_FUNCTION(start) {
    const char *prefix;
    unsigned skipped_frames = 0;
    if (!PyArg_ParseTuple(args, "y|I", &prefix, &skipped_frames) || register_hooks() < 0)
        return NULL;
    if (current())
        return PyBytes_FromString(log_path.at);
    if (!hs_layout_of_interpreter(&layout))
        return PyErr_Format(PyExc_OSError, "this Python is free-threaded");
    hs_error err;
    if (start_numbered(prefix, &err) != HS_OK)
        return PyErr_Format(PyExc_OSError, "%s", err.os_error ? strerror(err.os_error) : err.message);
    sampled_pid = getpid();
    is_kept = false;
    hs_sampler_skip_frames(running, skipped_frames);
    hs_sampler_resume(running);
    return PyBytes_FromString(log_path.at);
}

HS_FUNCTION_NOARGS(follow) {
    if (current()) {
        hs_sampler_pause(running);
        hs_sampler_follow(running, this_thread());
        hs_sampler_resume(running);
    }
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(keep) {
    is_kept = true;
    Py_RETURN_NONE;
}

HS_FUNCTION_O(stop, keeps_log) {
    if (current())
        close_sampler(keeps_log == Py_True ? HS_KEEP_LOG : HS_DELETE_LOG);
    Py_RETURN_NONE;
}

HS_FUNCTION_NOARGS(user_lines) {
    hs_sampled_lines lines = {0};
    bool ok = true;
    if (current()) {
        hs_sampler_pause(running);
        ok = hs_sampler_user_lines(running, &lines);
        hs_sampler_resume(running);
    }
    bool gc_was_enabled = PyGC_Disable(); /* A finalizer could let another thread stop the sampler. */
    PyObject *list = ok ? PyList_New((Py_ssize_t)lines.len) : PyErr_NoMemory();
    for (size_t i = 0; list && i < lines.len; i++) {
        const hs_sampled_line *line = &lines.at[i];
        PyObject *item =
            Py_BuildValue("(NId)", PyUnicode_DecodeFSDefault(line->path), line->line, line->share);
        if (item)
            PyList_SET_ITEM(list, (Py_ssize_t)i, item);
        else
            Py_CLEAR(list);
    }
    if (gc_was_enabled)
        PyGC_Enable();
    hs_vec_free(&lines);
    return list;
}

static PyObject *resume_and_return(bool ok) {
    if (current())
        hs_sampler_resume(running);
    return ok ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

HS_FUNCTION(set_project) {
    const char *root, *included;
    int runs_command;
    if (!PyArg_ParseTuple(args, "yyp", &root, &included, &runs_command))
        return NULL;
    if (current())
        hs_sampler_pause(running);
    hs_code_owners_free(&owners);
    hs_text_add(&owners.root, root);
    hs_text_add(&owners.included, included);
    owners.runs_command = runs_command;
    return resume_and_return(!owners.root.failed && !owners.included.failed);
}

HS_FUNCTION(add_folder) {
    const char *path;
    int owner;
    if (!PyArg_ParseTuple(args, "yi", &path, &owner))
        return NULL;
    if (current())
        hs_sampler_pause(running);
    return resume_and_return(hs_code_owners_add_folder(&owners, path, (hs_code_owner)owner));
}

HS_FUNCTION(find_owner) {
    const char *name;
    if (!PyArg_ParseTuple(args, "y", &name))
        return NULL;
    hs_code_file file = {0};
    PyObject *result =
        hs_code_owners_find(&owners, name, &file)
            ? Py_BuildValue("(iyy)", file.owner, hs_text_string(&file.path), hs_text_string(&file.shown))
            : PyErr_NoMemory();
    hs_code_file_free(&file);
    return result;
}

static int add_constants(PyObject *module) {
    static const char *const names[HS_OWNERS] = {"USER",   "PACKAGE",   "TORCH",
                                                 "PYTHON", "GENERATED", "HOTSTEP"};
    for (int owner = 0; owner < HS_OWNERS; owner++)
        if (PyModule_AddIntConstant(module, names[owner], owner) < 0)
            return -1;
    return PyModule_AddStringConstant(module, "SUFFIX", HS_STACKS_SUFFIX);
}

/* Initialising in two phases lets a module be loaded without entering sys.modules. */
PyMODINIT_FUNC PyInit__sampler(void) {
    static PyMethodDef functions[] = {
        HS_ENTRY(start, METH_VARARGS),
        HS_ENTRY(keep, METH_NOARGS),
        HS_ENTRY(stop, METH_O),
        HS_ENTRY(user_lines, METH_NOARGS),
        HS_ENTRY(set_project, METH_VARARGS),
        HS_ENTRY(add_folder, METH_VARARGS),
        HS_ENTRY(find_owner, METH_VARARGS),
        HS_ENTRY(follow, METH_NOARGS),
        {0},
    };
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)add_constants}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hotstep._sampler",
                                     .m_methods = functions, .m_slots = slots};
    return PyModuleDef_Init(&definition);
}
