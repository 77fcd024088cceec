/* event_grid.h: a profile's raw events and allocations as grids, for other tools to query. docs/python.md
 * describes the columns.
 *
 * Both grids borrow an analysis that has reached HS_STAGE_SCOPES. With NULL, a grid has its columns and no
 * rows. */
#pragma once

#include "analyze/analysis.h"
#include "format/grid.h"

/* One row for each host event, followed by one for each GPU event. */
hs_grid hs_event_grid(const hs_analysis *a, int64_t rank);
/* One row for each allocation or free. */
hs_grid hs_allocation_grid(const hs_analysis *a, int64_t rank);
