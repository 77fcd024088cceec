/* hotspots.h: a rank's costliest lines and library functions over its whole life, as a report lists them. */
#pragma once

#include "analyze/costs/line_sums.h"
#include "diagnose/finding.h"

/* All text belongs to the report's pool. */
typedef struct {
    const char *name; /* As hs_format_library_frame gives it. */
    const char *file, *function;
    uint32_t line;
    int64_t ns, total_ns; /* Without and with the other functions of packages that it calls. */
    hs_activity activity; /* In which it takes longest. */
} hs_library_hotspot;

typedef struct {
    hs_location at;
    const char *function;
    int64_t ns; /* With the library code under it. */
    int64_t work_ns[HS_WORKS];
    hs_activity activity;
    hs_library_hotspot library[3]; /* The costliest under it. Ends early at a NULL name. */
} hs_hotspot;

/* All of the nn.Modules of one class, without the modules inside, and with their backward work. */
typedef struct {
    const char *type;
    int64_t ns;
} hs_module_hotspot;

/* Each list has the costliest first. Zero-initialise it. */
typedef struct {
    HS_VEC(hs_hotspot) lines;
    HS_VEC(hs_library_hotspot) library;
    hs_module_hotspot modules[5]; /* Ends early at a NULL type. */
} hs_hotspots;

/* False if out of memory; free `hotspots` either way. */
HS_MUST_USE bool hs_hotspots_fill(hs_hotspots *hotspots, const hs_analysis *a, hs_strings *pool);
void hs_hotspots_free(hs_hotspots *hotspots);
