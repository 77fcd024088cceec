/* finding.h: one diagnosis: what is wrong, where, the evidence, and the fix. Renderers own the layout. */
#pragma once

#include "analyze/analysis.h"
#include "base/text.h"
#include "classifier/op_sequence.h"

typedef enum {
    HS_NOTE,    /* Worth knowing; the only level allowed on a healthy run. */
    HS_WARNING, /* A measured cost. */
    HS_ERROR,   /* The training is wrong. */
    HS_SEVERITIES,
} hs_severity;

typedef enum {
    HS_MEASURED,     /* A rule found it. */
    HS_CORROBORATED, /* A rule found it, and the classifier agrees. */
    HS_SUSPECTED,    /* Only the classifier found it. */
    HS_CONFIDENCES,
} hs_confidence;

extern const char *const hs_severity_names[HS_SEVERITIES];
/* Each phase as a sentence would name it, such as "the forward pass". */
extern const char *const hs_phase_phrases[HS_PHASES];

/* A line of the user's code. The texts are borrowed. `file` is NULL where there is no line to point at. */
typedef struct {
    const char *file;
    const char *source; /* The line's text; empty if it is not known. */
    const char *role;   /* For a related line, what it has to do with the finding. */
    uint32_t line;
} hs_location;

/* A measured figure, under its key in the JSON report. */
typedef struct {
    const char *key;
    double value;
} hs_evidence;

/* The passes over the data that it takes for caching samples to show a gain. */
enum { HS_CACHING_PASSES = 3 };

/* What `hotstep prove` needs in order to write a finding's fix as a patch, and to time it. */
typedef struct {
    const char *name;     /* Of the fix, in hotstep/_fixes/; NULL if no patch can be written. */
    hs_location lines[3]; /* The lines to change; the first defaults to the finding's own. May have gaps. */
    hs_location loop[6];  /* The call stack of the training's model call, innermost first. May have gaps. */
    hs_location sample;   /* A line in the dataset's __getitem__, if its results could be cached. */
    int64_t current, wanted; /* The setting's current value, and the value to try. */
    int64_t threads;         /* The thread count that leaves cores for the wanted workers; 0 for no change. */
    bool by_trainer;         /* The setting is among a trainer's arguments. */
    int64_t passes;          /* A trial must finish this many passes over the data, */
    int64_t until_ns;        /* and reach the step that the diagnosed run was in at this time. */
} hs_fix_request;

/* What a finding explains; claim.h builds it. Zero-initialise it. Its memory is the context's, so after a
 * copy, add only to one of the two. */
typedef struct {
    int64_t count, ns; /* Of the events that were added, as the profiler or the recorder timed them. */
    double share;
    double backward_share; /* The part of `share` that claimed lines cause in backward. */
    double *cells;         /* For each cell of the cost table, the weight that is claimed; NULL if none is. */
} hs_claim;

/* Facts about a finding on which it depends whether another explains it; see resolver.c. */
typedef enum {
    HS_TRAIT_FROM_TRACE = 1 << 0,      /* It is only a pattern among operators, with no line. */
    HS_TRAIT_SLOWS_THE_DATA = 1 << 1,  /* Fetching was quick until it grew. */
    HS_TRAIT_IN_THE_MODEL = 1 << 2,    /* What grows is the forward or the backward pass. */
    HS_TRAIT_PLAIN_OPTIMIZER = 1 << 3, /* The optimizer has neither many tensors nor a large embedding. */
    HS_TRAIT_CPU_QUOTA = 1 << 4,
    HS_TRAIT_NO_RETAINER = 1 << 5,  /* No variable was found to hold the memory. */
    HS_TRAIT_KEEPS_GRAPHS = 1 << 6, /* The variable holds graphs, or single numbers. */
    HS_TRAIT_STILL_GROWS = 1 << 7,
    HS_TRAIT_NEVER_REACHED = 1 << 8, /* No backward pass reaches the optimizer's weights. */
    HS_TRAIT_ENDS_IN_NAN = 1 << 9,
} hs_trait;

typedef struct {
    const struct hs_rule *rule;
    hs_severity severity;
    hs_location at;
    hs_location related[4];       /* Ends early at a NULL file. */
    bool relate_constants;        /* Asks hs_rule_add_finding to relate the settings behind `at`. */
    hs_text message, detail, fix; /* Owned. */
    hs_evidence evidence[8];      /* Ends early at a NULL key. */
    double saving;                /* An estimate, as a share of `saving_base_ns`; 0 if there is none. */
    int64_t saving_base_ns;       /* A rule leaves it 0 for the time in steps. */
    hs_claim claim;               /* Only until its rank has been diagnosed. */
    unsigned traits;              /* hs_trait bits. */
    int64_t cost_ns;              /* The time that it is about; 0 if it is not about time. */
    double cost_share;            /* Likewise, as a share of the process's life. */
    int64_t rank; /* If only one of several ranks has the finding, that rank; else HS_UNKNOWN. */
    hs_fix_request fix_request;
    hs_confidence confidence;
    /* What the classifier gives this fault, and the operators it attends to. Unset for HS_MEASURED. */
    float probability;
    hs_attended attended;
} hs_finding;

typedef HS_VEC(hs_finding) hs_findings;

/* Appends `finding`. Takes ownership of its texts, also on failure. False if out of memory, now or while the
 * texts were written. */
HS_MUST_USE bool hs_findings_add(hs_findings *findings, hs_finding *finding);
/* Sorts errors first, and the others by the time that they would save. A note counts so only from a quarter
 * of its time; and a warning that saves no time, such as a leak, stays above all notes. */
void hs_findings_sort(hs_findings *findings);
/* The highest severity among the findings; HS_NOTE if there are none. */
hs_severity hs_findings_severity(const hs_findings *findings);
/* Returns the first finding that `rule` made, or NULL. */
hs_finding *hs_findings_by(const hs_findings *findings, const struct hs_rule *rule);
/* Frees the finding at `index`, and closes the gap. */
void hs_findings_drop(hs_findings *findings, size_t index);
void hs_findings_free(hs_findings *findings);

void hs_finding_free(hs_finding *finding);
/* Adds a related line, unless it has no file, the finding has that line already, or `related` is full. */
void hs_finding_relate(hs_finding *finding, hs_location location, const char *role);
/* Clamps `saving` to between 0 and 0.99, and appends it to the fix as an estimate if it is 1% or more. */
void hs_finding_append_estimate(hs_finding *finding);

/* Completes the finding of a rule that compares ranks, which costs a rank `share` of its step time. */
void hs_finding_set_job_cost(hs_finding *finding, const hs_cost_totals *totals, double share);

/* Returns that line, with its text borrowed from the profile. Linear in the profile's source notes. */
hs_location hs_location_at(const hs_profile *profile, hs_str file, uint32_t line);
/* Returns the innermost line around `scope`, which may be HS_NONE. A bare trace cannot tell the user's lines
 * from a library's, so for a trace the file is always NULL. */
hs_location hs_location_of(const hs_profile *profile, hs_scope_id scope);
/* Compares file names and line numbers. Two locations without a file are equal. */
bool hs_location_equal(hs_location a, hs_location b);

/* Returns `preferred` if it has a file, else `fallback`. */
static inline hs_location hs_location_or(hs_location preferred, hs_location fallback) {
    return preferred.file ? preferred : fallback;
}

/* Appends the name of the function that `scope` is in, as "train()"; or `fallback` for top-level code, an
 * anonymous function, a trace or HS_NONE. */
void hs_format_function(hs_text *out, const hs_profile *profile, hs_scope_id scope, const char *fallback);
