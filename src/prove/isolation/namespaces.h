/* namespaces.h: gets the right to mount, without changing who the job is. */
#pragma once

#include "base/error.h"

/* Moves this process, which must have one thread, to a mount namespace that shares no mount or unmount with
 * any other. Without CAP_SYS_ADMIN that takes a user namespace too, in which every mapped id is itself. Root
 * has all its ids mapped, and so keeps its access to other users' files. An ordinary user has only their own
 * uid and gid mapped, and loses the namespace's capabilities at exec. */
hs_status hs_namespaces_enter(hs_error *err);
