/* unmapped.h: finds what an ordinary user can write to, but an overlay cannot copy up.
 *
 * To change a file, overlayfs copies it and every folder above it to the upper layer. In a user namespace
 * that fails with EOVERFLOW if any of them has an owner or a group that is not mapped, as /home has. So those
 * are put in the upper layer beforehand, as the user's own.
 *
 * No search of a whole file system would be quick. This one covers the working folder, the paths that the
 * command line and the environment name, and the top levels of the rest, each up to a limit. */
#pragma once

#include "prove/isolation/paths.h"

/* Searches, outside any user namespace, and saves the list in `scratch`. */
hs_status hs_unmapped_save(const char *scratch, hs_error *err);
/* Appends the saved list, if there is one. It also has the folders at which the search began. */
hs_status hs_unmapped_load(const char *scratch, hs_paths *paths, hs_error *err);
