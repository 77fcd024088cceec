/* registry.h: chooses the importer for a file, and runs it. */
#pragma once

#include "import/importer.h"

/* Whether any importer expects its files to have a name like this. */
bool hs_import_knows_name(const char *name);

/* Reads the file at `path`, or standard input for "-", into an empty profile, with the importer that is
 * surest of it. Does not seal the profile. For `since_ns`, see hs_hslog_read. */
hs_status hs_import_read(const char *path, int64_t since_ns, const hs_read_options *options,
                         hs_profile *profile, hs_error *err);
