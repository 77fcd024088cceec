/* caches.h: the compiler and model caches that stay real, so that no trial compiles or downloads again. */
#pragma once

#include "prove/isolation/paths.h"

/* Appends each cache that exists to `real_folders`, unless it contains the working folder, the home folder,
 * `scratch`, or a file that is staged in `run_folder`. A compiler that is left without a cache is given one
 * in `scratch`, through its environment variable. */
hs_status hs_caches_set_up(const char *scratch, const char *run_folder, hs_paths *real_folders,
                           hs_error *err);
