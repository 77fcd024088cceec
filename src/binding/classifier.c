/* What training/ needs of the engine: the tokens that the product would read, and its answer to them. */
#include "binding/binding.h"

#include "render/loaded_job.h"

/* The names of the functions around a beat, innermost first. */
static PyObject *functions_of(const hs_analysis *a, const hs_beat *beat) {
    const hs_profile *p = a->profile;
    hs_text names = {0};
    for (hs_scope_id id = hs_beat_scope(a, beat); id != HS_NONE; id = p->scopes.at[id].parent)
        hs_text_printf(&names, "%s ", hs_name(p, p->scopes.at[id].name));
    return hs_py_take_text(&names);
}

static PyObject *describe(const hs_analysis *a, const hs_sight *sight) {
    PyObject *places = PyList_New(0);
    for (size_t i = 0; places && i < sight->beats.len; i++) {
        const hs_beat *beat = &sight->beats.at[i];
        PyObject *place = Py_BuildValue("iLN", (int)hs_sight_token(sight, beat),
                                        (long long)beat->dur_ns + beat->gap_ns, functions_of(a, beat));
        if (!place || PyList_Append(places, place) < 0)
            Py_CLEAR(places);
        Py_XDECREF(place);
    }
    return Py_BuildValue("y#N", sight->tokens.at, (Py_ssize_t)(sight->tokens.len * sizeof(hs_token)), places);
}

HS_FUNCTION(timeline) {
    const hs_results *results = hs_py_results(args);
    if (!results)
        return NULL;
    if (!results->only.profile)
        return PyErr_Format(PyExc_ValueError, "a timeline is of one rank");
    hs_sight sight = {0};
    PyObject *answer =
        hs_sight_take(&results->only, NULL, &sight) ? describe(&results->only, &sight) : PyErr_NoMemory();
    hs_sight_free(&sight);
    return answer;
}

HS_FUNCTION(infer) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size))
        return NULL;
    const hs_weights *weights = hs_builtin_weights();
    hs_tokens tokens = {(uint32_t)hs_min(size / (Py_ssize_t)sizeof(hs_token), HS_MOST_TOKENS)};
    memcpy(tokens.at, bytes, tokens.len * sizeof(hs_token));
    if (!weights || !hs_tokens_are_sound(&tokens))
        return PyErr_Format(PyExc_ValueError, weights ? "these are not tokens" : "the model is not trained");
    hs_reading reading = {0};
    if (!hs_network_read(weights, &tokens, &reading))
        return PyErr_NoMemory();
    float probabilities[HS_CLASSES];
    for (int c = 0; c < HS_CLASSES; c++)
        probabilities[c] = hs_probability(&weights->classes[c], &reading.summary);
    return Py_BuildValue("y#y#y#", probabilities, (Py_ssize_t)sizeof probabilities, &reading.summary,
                         (Py_ssize_t)sizeof reading.summary, reading.attention,
                         (Py_ssize_t)sizeof reading.attention);
}

int hs_py_add_model(PyObject *module) {
    static PyMethodDef functions[] = {HS_ENTRY(timeline, METH_O), HS_ENTRY(infer, METH_VARARGS), {0}};
    return PyModule_AddFunctions(module, functions);
}
