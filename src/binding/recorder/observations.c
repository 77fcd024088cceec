/* Logs the clues that Python's half finds. */
#include "binding/recorder/state.h"

static hs_guest *const g = &hs_the_guest;

HS_FUNCTION(note_clue) {
    hs_record record = {.type = HS_RECORD_CLUE};
    const char *file, *name, *text;
    if (!PyArg_ParseTuple(args, "bbyIyyId", &record.kind, &record.flags, &file, &record.clue.line, &name,
                          &text, &record.id, &record.clue.value))
        return NULL;
    if (g->recording) {
        hs_log *log = &g->recorder.log;
        record.clue.file = hs_log_text(log, hs_slice_of(file));
        record.clue.name = hs_log_text(log, hs_slice_of(name));
        record.clue.text = hs_log_text(log, hs_slice_of(text));
        hs_log_append(log, &record);
    }
    Py_RETURN_NONE;
}

int hs_py_add_clues(PyObject *module) {
#define KIND(name) {"CLUE_" #name, HS_CLUE_##name},
#define FLAG(name, bit) KIND(name)
    static const struct {
        const char *name;
        long value;
    } constants[] = {HS_CLUES(KIND) HS_CLUE_FLAGS(FLAG)};
    static PyMethodDef functions[] = {HS_ENTRY(note_clue, METH_VARARGS), {0}};
    for (size_t i = 0; i < HS_COUNT(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return PyModule_AddFunctions(module, functions);
}
