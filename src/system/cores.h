/* cores.h: how much processor this process may use. */
#pragma once

/* The cores that its affinity and its control groups' quotas allow; at least 1. */
unsigned hs_usable_cores(void);
