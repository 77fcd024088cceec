/* finding.h: one diagnosis: what is wrong, where, the evidence, and the next move. Renderers own the layout.
 */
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

/* What a patch may change, and so which timing is left to show the speed of the machine. */
typedef enum {
    HS_PATCH_AFFECTS_MODEL, /* The yardstick is. */
    HS_SPARES_MODEL,        /* The training's forward and backward passes are, and show it better. */
    HS_REACHES_CORES,       /* None is: the job's own workers and threads slow its cores down. */
    HS_PATCH_SCOPES,
} hs_patch_scope;

typedef enum {
    HS_MEASURED,     /* By a rule. */
    HS_CORROBORATED, /* And the learned model agrees. */
    HS_SUSPECTED,    /* By the model alone. */
    HS_CONFIDENCES,
} hs_confidence;

extern const char *const hs_severity_names[HS_SEVERITIES];
/* As a sentence would name them. */
extern const char *const hs_phase_phrases[HS_PHASES];

/* A line of the user's code. The texts are borrowed. `file` is NULL where there is no line to point at. */
typedef struct {
    const char *file, *source;
    const char *role; /* What a related line has to do with the finding. */
    uint32_t line;
} hs_place;

typedef struct {
    const char *key;
    double value;
} hs_evidence;

/* Keeping samples can show its worth after that many passes over them. */
enum { HS_CACHING_PASSES = 3 };

/* What `hotstep prove` needs to write the fix as a patch. */
typedef struct {
    const char *name;  /* Of its writer, in hotstep/_prove/; NULL if there is none. */
    hs_place lines[3]; /* To change. The finding's own stands in if there is none. */
    hs_place loop[6];  /* From the training's model call outwards. Both lists may have gaps. */
    hs_place sample;   /* In the dataset's __getitem__, if its results could be kept. */
    hs_patch_scope reach;
    int64_t present, wanted;
    int64_t threads;  /* Those that leave the wanted workers their cores; 0 if that is no fewer. */
    bool by_trainer;  /* The setting is among a trainer's arguments. */
    bool keeps_steps; /* Though it changes a batch size, since that is evaluation's. */
    bool compiles;
    /* A trial must go on for that many passes over the data, and as far as this run had come by then. */
    int64_t passes, until_ns;
} hs_remedy;

typedef struct {
    const struct hs_rule *rule;
    hs_severity severity;
    hs_place at, related[4];
    bool relate_constants; /* The settings behind its line are to be related too. */
    hs_text message, detail, fix;
    hs_evidence evidence[8]; /* Ends early at a NULL key, as `related` does at a NULL file. */
    double saving;           /* An estimate, as a share of the run's time; 0 if there is none. */
    int64_t rank;            /* HS_UNKNOWN unless it is one rank's alone, of several. */
    hs_remedy remedy;
    hs_confidence confidence;
    float probability; /* The model's; with `attended`, only where it has a part in the finding. */
    hs_attended attended;
} hs_finding;

typedef HS_VEC(hs_finding) hs_findings;

/* The most important first. */
void hs_findings_sort(hs_findings *findings);
/* The first that this rule made, or NULL. */
hs_finding *hs_findings_by(const hs_findings *findings, const struct hs_rule *rule);
/* Frees the one at `index`, and closes the gap. */
void hs_findings_drop(hs_findings *findings, size_t index);
/* Takes the finding's texts, also when it fails. */
HS_MUST_USE bool hs_findings_add(hs_findings *findings, hs_finding *finding);
void hs_findings_free(hs_findings *findings);
void hs_finding_free(hs_finding *finding);
/* Ignores a place that is missing, is there already, or has no room. */
void hs_finding_relate(hs_finding *finding, hs_place place, const char *role);
/* Ends the fix with the speed-up that `saving` stands for. */
void hs_finding_append_estimate(hs_finding *finding);

hs_place hs_location_at(const hs_profile *profile, hs_str file, uint32_t line);
/* The innermost line of a scope, which may be HS_NONE. A bare trace cannot tell the user's lines from a
 * library's, so it has none. */
hs_place hs_location_of(const hs_profile *profile, hs_scope_id scope);
bool hs_location_equal(hs_place a, hs_place b);

static inline hs_place hs_place_or(hs_place best, hs_place otherwise) {
    return best.file ? best : otherwise;
}

/* Appends "train()" for a scope in that function, and `otherwise` for top-level code or no scope. */
void hs_format_function(hs_text *out, const hs_profile *profile, hs_scope_id scope, const char *otherwise);
