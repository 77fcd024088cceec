/* example_store.h: a project's `.hotstep/` folder: its lessons, and the last layer that was fitted to them.
 * Lessons hold tokens, so they outlive a change of weights. docs/model.md gives both formats. */
#pragma once

#include "classifier/head.h"

/* The nearest such folder from the working one up to its repository's root; failing that, where a new one
 * goes. */
hs_path hs_school_find(void);
/* The head must be started. It stays the built-in one if nothing was taught, and on failure. */
hs_status hs_school_load(const char *school, hs_head *head, hs_error *err);
/* A timeline that was taught before takes the new labels, which are as in hs_example. */
hs_status hs_school_keep(const char *school, const hs_tokens *tokens, const char *labels, hs_error *err);
/* Fits the head to every lesson, and stores it. `skip` hears of each lesson that cannot be read. */
hs_status hs_school_refit(const char *school, hs_head *head, void (*skip)(const hs_error *why),
                          hs_error *err);
/* Removes the lessons and the layer, and nothing else. */
hs_status hs_school_reset(const char *school, size_t *count, hs_error *err);

/* A lesson's file, without its name. */
hs_status hs_lesson_parse(hs_slice file, hs_tokens *tokens, hs_text *labels, hs_error *err);
