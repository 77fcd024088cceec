/* paths.h: lists of paths, and how absolute paths without "." or ".." relate to each other. */
#pragma once

#include "base/path.h"
#include "base/vec.h"

/* Owns its strings. Zero-initialise it. */
typedef HS_VEC(char *) hs_paths;

/* Appends a copy. False if out of memory. */
HS_MUST_USE bool hs_paths_add(hs_paths *paths, const char *path);
/* Sorts, which puts a folder before what is in it, and drops repeats. */
void hs_paths_sort(hs_paths *paths);
void hs_paths_free(hs_paths *paths);
/* Appends the names in `folder`, but for "." and "..". On failure returns false and sets errno. */
HS_MUST_USE bool hs_paths_list(hs_paths *names, const char *folder);
/* Appends the records of a file, each of which ends in `delimiter`. On failure returns false and sets errno.
 */
HS_MUST_USE bool hs_paths_read(hs_paths *records, const char *file, char delimiter);

/* Joins with one slash, even if `path` is absolute. The result is empty if it does not fit or if `folder` is
 * empty, so a path that was too long never turns into a real one. */
hs_path hs_path_under(const char *folder, const char *path);
/* Whether `path` is `folder` or lies below it. */
bool hs_path_is_within(const char *path, const char *folder);
