/* parts.h: the writers of the page's data, for the page_*.c files. Where there are more items than
 * `room`, they keep the largest, and give the number of the others as "omitted". */
#pragma once

#include "analyze/resources/allocations.h"
#include "diagnose/finding.h"
#include "format/json_writer.h"
#include "import/launcher_log.h"
#include "query/flame.h"
#include "query/kernel_table.h"
#include "query/table.h"

/* Puts the JSON into the page, and frees it. */
void hs_html_embed_data(hs_text *json, hs_text *out);
/* Cut to a length that a page can show. */
void hs_html_write_name(hs_writer *w, const char *key, const char *text);

/* As [kind, name, file, line, source]. */
void hs_html_write_frame(hs_writer *w, const hs_frame *frame);
void hs_html_write_flame(hs_writer *w, const char *key, const hs_flame *f, size_t room);
/* Marks what the model attends to, for those findings that are of this rank. */
void hs_html_write_timeline(hs_writer *w, const hs_analysis *a, const hs_findings *findings, int64_t rank,
                       size_t room);

void hs_html_write_table(hs_writer *w, const char *key, const hs_table *table, size_t room);
void hs_html_write_kernels(hs_writer *w, const hs_analysis *a, const hs_kernels *kernels, size_t room);
void hs_html_write_allocations(hs_writer *w, const hs_analysis *a, const hs_blocks *blocks, size_t room);
void hs_html_write_op_allocations(hs_writer *w, const hs_profile *p, const hs_blocks *blocks, size_t room);
/* Those around the first `room` lines of a table. */
void hs_html_write_listings(hs_writer *w, const hs_profile *p, const hs_table *lines, size_t room);

/* These are of a fixed size. */
void hs_html_write_step_chart(hs_writer *w, const char *key, const hs_steps *steps, hs_series_id id);
void hs_html_write_memory_charts(hs_writer *w, const hs_analysis *a);
void hs_html_write_gradient_chart(hs_writer *w, const hs_analysis *a);
void hs_html_write_gauges(hs_writer *w, const hs_launch *launch);
