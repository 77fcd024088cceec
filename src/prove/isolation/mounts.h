/* mounts.h: lists and makes mounts, in this process's mount namespace. Needs Linux 5.12. A function that
 * fails returns false and sets errno. */
#pragma once

#include "prove/isolation/paths.h"

/* Appends every mount point, and sorts the list. Some may be hidden by other mounts. */
HS_MUST_USE bool hs_mount_points(hs_paths *points);
/* Whether `path` is on a mount that can be written to. Does not set off an automount. */
bool hs_mount_is_writable(const char *path);
/* Whether there is a mount below `folder` that a user namespace has inherited. The kernel does not let such a
 * mount be looked under, and so refuses `folder` as a layer of an overlay. */
bool hs_mount_has_locked_children(const char *folder);

/* Shows `source`, and the mounts below it, at `target`. */
HS_MUST_USE bool hs_mount_bind(const char *source, const char *target);
HS_MUST_USE bool hs_mount_bind_read_only(const char *source, const char *target);
/* `work` is an empty folder on the file system of `upper`. The overlay is read-only if `lower` is. */
HS_MUST_USE bool hs_mount_overlay(const char *lower, const char *upper, const char *work, const char *target);
