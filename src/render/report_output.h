/* report_output.h: writes a loaded job's report in the format that the user chose. */
#pragma once

#include "format/options.h"
#include "format/terminal.h"
#include "render/loaded_job.h"

/* Appends the report to `t->out`. Only the text format uses the terminal's width and colour, and only the
 * HTML format may read ranks from disk again. */
hs_status hs_report_output(hs_loaded_job *job, hs_report_format format, const hs_terminal *t, hs_error *err);
