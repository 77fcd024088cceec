/* landlock.h: has the kernel refuse writes, where there can be no overlay. It needs no privilege.
 *
 * Landlock has no say over a file's mode, owner, times or extended attributes. Its rules cover whole folders,
 * so allowing new shared memory in /dev/shm allows changes to the files that are there already. */
#pragma once

#include "prove/isolation/paths.h"

/* The first versions that can allow a rename between folders (Linux 5.19), and refuse truncate() (6.2). */
enum { HS_LANDLOCK_ABI_REFER = 2, HS_LANDLOCK_ABI_TRUNCATE = 3 };

/* Returns the kernel's version of Landlock, or -1. */
int hs_landlock_abi(void);
/* From now on this process and its descendants can write, create and delete only within `real_folders`, and
 * setuid programs gain no privilege. */
hs_status hs_landlock_enter(const hs_paths *real_folders, hs_error *err);
