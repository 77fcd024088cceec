/* code_owners.h: decides whose code a Python file is, and by what path reports show it. A file is the user's
 * unless it is generated, or belongs to Python, hotstep or an installed package that the user has not
 * included. */
#pragma once

#include "base/text.h"
#include "base/vec.h"
#include "log/format.h"

typedef struct {
    char *path; /* Absolute, with a final slash. */
    hs_code_owner owner;
} hs_owned_folder;

/* Zero-initialise it. */
typedef struct {
    hs_text root; /* Relative names start from this absolute folder, and paths are shown relative to it. */
    hs_text included;  /* The packages that count as the user's, as dotted names separated by commas. */
    bool runs_command; /* The script was given with -c, so "<string>" is the user's. */
    HS_VEC(hs_owned_folder) folders;
} hs_code_owners;

/* Zero-initialise it. Its texts are reused by each call. */
typedef struct {
    hs_code_owner owner;
    hs_text path;  /* Absolute; or a name such as "<stdin>". */
    hs_text shown; /* For a library, relative to where it is installed. A byte that is not UTF-8 is \xNN. */
} hs_code_file;

/* Gives everything in a folder to `owner`. The innermost such folder decides. False if out of memory. */
HS_MUST_USE bool hs_code_owners_add_folder(hs_code_owners *owners, const char *path, hs_code_owner owner);
/* `name` is a code object's co_filename. False if out of memory. */
HS_MUST_USE bool hs_code_owners_find(const hs_code_owners *owners, const char *name, hs_code_file *file);
/* Both leave their argument empty and usable. */
void hs_code_owners_free(hs_code_owners *owners);
void hs_code_file_free(hs_code_file *file);
