#include "binding/classifier.h"

#include "binding/queries.h"
#include "render/loaded_job.h"

/* The names of the functions that enclose an event, innermost first, each followed by a space. */
static PyObject *enclosing_functions(const hs_analysis *a, const hs_op_event *event) {
    const hs_profile *p = a->profile;
    hs_text names = {0};
    for (hs_scope_id id = hs_op_event_scope(a, event); id != HS_NONE; id = p->scopes.at[id].parent)
        hs_text_printf(&names, "%s ", hs_name(p, p->scopes.at[id].name));
    return hs_py_take_text(&names);
}

/* Builds the result of timeline(). */
static PyObject *build_timeline(const hs_analysis *a, const hs_inference *inference) {
    PyObject *rows = PyList_New(0);
    for (size_t i = 0; rows && i < inference->sequence.len; i++) {
        const hs_op_event *event = &inference->sequence.at[i];
        long long total_ns = (long long)event->dur_ns + event->gap_ns;
        PyObject *row = Py_BuildValue("iLN", (int)hs_inference_token(inference, event), total_ns,
                                      enclosing_functions(a, event));
        if (!row || PyList_Append(rows, row) < 0)
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    Py_ssize_t token_bytes = (Py_ssize_t)(inference->tokens.len * sizeof(hs_token));
    return Py_BuildValue("y#N", inference->tokens.at, token_bytes, rows);
}

HS_FUNCTION_O(timeline, capsule) {
    const hs_loaded_job *results = hs_py_queries_unwrap(capsule);
    if (!results)
        return NULL;
    if (!results->only.profile)
        return PyErr_Format(PyExc_ValueError, "a timeline is of one rank");
    hs_inference inference = {0};
    bool ok = hs_inference_run(&results->only, NULL, &inference);
    PyObject *result = ok ? build_timeline(&results->only, &inference) : PyErr_NoMemory();
    hs_inference_free(&inference);
    return result;
}

HS_FUNCTION(infer) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size))
        return NULL;
    const hs_weights *weights = hs_builtin_weights();
    hs_tokens tokens = {(uint32_t)hs_min(size / (Py_ssize_t)sizeof(hs_token), HS_MAX_TOKENS)};
    memcpy(tokens.at, bytes, tokens.len * sizeof(hs_token));
    if (!weights)
        return PyErr_Format(PyExc_ValueError, "the model is not trained");
    if (!hs_tokens_are_valid(&tokens))
        return PyErr_Format(PyExc_ValueError, "these are not tokens");
    hs_network_output output = {0};
    if (!hs_network_run(weights, &tokens, &output))
        return PyErr_NoMemory();
    float probabilities[HS_CLASSES];
    for (int c = 0; c < HS_CLASSES; c++)
        probabilities[c] = hs_probability(&weights->classes[c], &output.embedding);
    return Py_BuildValue("y#y#y#", probabilities, (Py_ssize_t)sizeof probabilities, &output.embedding,
                         (Py_ssize_t)sizeof output.embedding, output.attention,
                         (Py_ssize_t)sizeof output.attention);
}

int hs_py_classifier_register(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(timeline, METH_O), HS_ENTRY(infer, METH_VARARGS), {0}};
    return PyModule_AddFunctions(module, functions);
}
