/* example_store.h: a project's `.hotstep/` folder, which holds the labelled examples from `hotstep learn` and
 * the last layer that was fitted to them. Examples hold tokens rather than embeddings, so they outlive a
 * change of weights. docs/model.md gives both formats; messages call an example a lesson. */
#pragma once

#include "classifier/head.h"

/* Returns the nearest store from the working folder up to the repository's root. If there is none, returns
 * where a new one goes: at that root, or else in the working folder. */
hs_path hs_example_store_find(void);
/* Loads the store's last layer into `head`, which must hold the built-in layer. Leaves `head` so if the store
 * has no layer, and on failure. */
hs_status hs_example_store_load(const char *folder, hs_head *head, hs_error *err);
/* Saves an example, making the folder if need be. It replaces an earlier example with the same tokens.
 * `labels` are as in hs_example. */
hs_status hs_example_store_add(const char *folder, const hs_tokens *tokens, const char *labels,
                               hs_error *err);
/* Fits `head` to every example, and saves it. Calls `skip` for each example that cannot be read. */
hs_status hs_example_store_refit(const char *folder, hs_head *head, void (*skip)(const hs_error *why),
                                 hs_error *err);
/* Removes the examples and the layer, and the folder if that leaves it empty. `count` gets the number of
 * examples. */
hs_status hs_example_store_reset(const char *folder, size_t *count, hs_error *err);

/* Parses the contents of an example's file, and appends to `labels`. Error messages do not name the file. */
hs_status hs_example_parse(hs_slice file, hs_tokens *tokens, hs_text *labels, hs_error *err);
