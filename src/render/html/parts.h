/* parts.h: the writers of the page's data, for the other files of this folder. The scripts in web/ read what
 * they write.
 *
 * A writer that takes `max_items` keeps the largest items, and gives the number of the others as "omitted". A
 * writer that takes no `key` writes under the key in its comment. */
#pragma once

#include "analyze/resources/allocations.h"
#include "diagnose/finding.h"
#include "format/json_writer.h"
#include "import/launcher_log.h"
#include "query/flame.h"
#include "query/kernel_table.h"
#include "query/table.h"

/* ---- parts.c ---- */

/* Appends the page's template with `json` embedded in it. Frees `json`. */
void hs_html_embed_data(hs_text *json, hs_text *out);
/* Writes a string, cut to 400 characters. Writes "" for NULL. */
void hs_html_write_name(hs_json_writer *w, const char *key, const char *text);
/* Writes an array element: [kind, name], or [kind, name, file, line, source] if the frame has a file. */
void hs_html_write_frame(hs_json_writer *w, const hs_frame *frame);

/* ---- flame.c, timeline.c ---- */

/* Writes a finished flame. Each node is [parent, frame, CPU us, device us, bytes, calls], after
 * its parent. */
void hs_html_write_flame(hs_json_writer *w, const char *key, const hs_flame *f, size_t max_items);
/* "timeline": the bars of a typical step. For the findings about `rank`, it also marks the operators that the
 * classifier attended to. */
void hs_html_write_timeline(hs_json_writer *w, const hs_analysis *a, const hs_findings *findings,
                            int64_t rank, size_t max_items);

/* ---- tables.c ---- */

/* Writes the first rows of a sorted table of costs. */
void hs_html_write_table(hs_json_writer *w, const char *key, const hs_table *table, size_t max_items);
/* "kernels": the GPU kernels, with their launch configurations. */
void hs_html_write_kernels(hs_json_writer *w, const hs_analysis *a, const hs_kernels *kernels,
                           size_t max_items);
/* "blocks": the largest single allocations. */
void hs_html_write_allocations(hs_json_writer *w, const hs_analysis *a, const hs_allocation_list *allocations,
                               size_t max_items);
/* "makers": allocations summed by operator. */
void hs_html_write_op_allocations(hs_json_writer *w, const hs_profile *p,
                                  const hs_allocation_list *allocations, size_t max_items);
/* "listings": the recorded source listings that contain any of the first `max_lines` rows of `lines`. */
void hs_html_write_listings(hs_json_writer *w, const hs_profile *p, const hs_table *lines, size_t max_lines);

/* ---- charts.c: each chart's size is bounded, however long the run ---- */

/* Writes one series' step times by phase, as columns that each cover one or more steps. */
void hs_html_write_step_chart(hs_json_writer *w, const char *key, const hs_steps *steps, hs_series_id id);
/* "heap" and "device_heap": memory by step over the run. "tensors": tensor memory over the profiled time. */
void hs_html_write_memory_charts(hs_json_writer *w, const hs_analysis *a);
/* "gradients": a heat map of gradient norms by layer and step, or null. */
void hs_html_write_gradient_chart(hs_json_writer *w, const hs_analysis *a);
/* Writes an array element: the gauges that one `hotstep run` sampled of its machine. */
void hs_html_write_gauges(hs_json_writer *w, const hs_launcher_log *launcher);
