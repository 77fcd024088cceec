/* event_grid.h: a profile's own rows, for other tools to query. Both borrow an analysis at HS_STAGE_SCOPES or
 * later. With NULL they have their columns and no rows. docs/python.md describes the columns. */
#pragma once

#include "analyze/analysis.h"
#include "format/grid.h"

/* The host's events, then the devices' work. */
hs_grid hs_event_grid(const hs_analysis *a, int64_t rank);
hs_grid hs_allocation_grid(const hs_analysis *a, int64_t rank);
