/* layout.h: the layout of this interpreter's frames, code objects and GIL, from its internal headers. */
#pragma once

#include "sample/python_layout.h"

/* Requires the GIL. False for a free-threaded build, whose objects are laid out otherwise. */
bool hs_layout_of_interpreter(hs_python_layout *layout);
