#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include "binding/sampler/layout.h"

#include "sample/memory_reader.h"

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#endif

static void find_frames(hs_python_layout *layout) {
#if PY_VERSION_HEX < 0x030B0000
    layout->thread.frame = offsetof(PyThreadState, frame);
    layout->frame.size = offsetof(PyFrameObject, f_lineno);
    layout->frame.previous = offsetof(PyFrameObject, f_back);
    layout->frame.code = offsetof(PyFrameObject, f_code);
    layout->frame.instruction = offsetof(PyFrameObject, f_lasti);
#else
    layout->frame.size = offsetof(_PyInterpreterFrame, localsplus);
    layout->frame.previous = offsetof(_PyInterpreterFrame, previous);
#if PY_VERSION_HEX < 0x030D0000
    layout->thread.cframe = offsetof(PyThreadState, cframe);
    layout->thread.frame = offsetof(_PyCFrame, current_frame);
    layout->frame.code = offsetof(_PyInterpreterFrame, f_code);
    layout->frame.instruction = offsetof(_PyInterpreterFrame, prev_instr);
#else
    layout->thread.frame = offsetof(PyThreadState, current_frame);
    layout->frame.code = offsetof(_PyInterpreterFrame, f_executable);
    layout->frame.instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#endif
#endif
#if PY_VERSION_HEX >= 0x030C0000
    layout->frame.owner = offsetof(_PyInterpreterFrame, owner);
    layout->frame.first_marker = FRAME_OWNED_BY_FRAME_OBJECT + 1;
#endif
}

static void find_objects(hs_python_layout *layout) {
    layout->object.type = offsetof(PyObject, ob_type);
    layout->object.length = offsetof(PyVarObject, ob_size);
    layout->object.bytes_data = offsetof(PyBytesObject, ob_sval);
    layout->object.state = offsetof(PyASCIIObject, state);
    layout->object.ascii = sizeof(PyASCIIObject);
    layout->object.unicode = sizeof(PyCompactUnicodeObject);
    layout->code.type = (uintptr_t)&PyCode_Type;
    layout->code.size = offsetof(PyCodeObject, co_linetable) + sizeof(PyObject *);
    layout->code.file = offsetof(PyCodeObject, co_filename);
    layout->code.flags = offsetof(PyCodeObject, co_flags);
    layout->code.resumable_flags = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;
    layout->code.first_line = offsetof(PyCodeObject, co_firstlineno);
    layout->code.line_table = offsetof(PyCodeObject, co_linetable);
#if PY_VERSION_HEX < 0x030B0000
    layout->code.name = offsetof(PyCodeObject, co_name);
#else
    layout->code.name = offsetof(PyCodeObject, co_qualname);
    layout->code.instructions = offsetof(PyCodeObject, co_code_adaptive);
#endif
    _Static_assert(offsetof(PyCodeObject, co_linetable) < HS_MAX_PYTHON_STRUCT_BYTES, "it is read whole");
}

/* A patch release may move the GIL, so its address counts only if it says that this thread holds it. */
static void find_gil(hs_python_layout *layout) {
    typedef struct _gil_runtime_state gil_state;
    hs_memory_reader memory = {getpid()};
#if PY_VERSION_HEX < 0x030C0000
    uintptr_t address = (uintptr_t)&_PyRuntime.ceval.gil;
#else
    uintptr_t address = hs_memory_read_pointer(&memory, (uintptr_t)&PyInterpreterState_Get()->ceval.gil);
#endif
    if (hs_memory_read_pointer(&memory, address + offsetof(gil_state, last_holder)) !=
        (uintptr_t)PyThreadState_Get())
        return;
    layout->gil.address = address;
    layout->gil.size = sizeof(gil_state);
    layout->gil.holder = offsetof(gil_state, last_holder);
    layout->gil.locked = offsetof(gil_state, locked);
}

bool hs_layout_of_interpreter(hs_python_layout *layout) {
    *layout = (hs_python_layout){PY_MINOR_VERSION};
    find_frames(layout);
    find_objects(layout);
    find_gil(layout);
#ifdef Py_GIL_DISABLED
    return false;
#else
    return true;
#endif
}
