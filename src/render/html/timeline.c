/* The timeline of one typical step. Where it has too many bars, runs of short ones become one. */
#include "query/timeline.h"
#include "base/stats.h"
#include "diagnose/registry.h"
#include "render/html/parts.h"

#include <math.h>

enum { MOST_TRACKS = 48, DEEPEST = 40, CLASSES_IN_OCTAVE = 4, LENGTH_CLASSES = 64 * CLASSES_IN_OCTAVE };
/* Short bars are joined across gaps of up to this share of the step. */
#define NARROW_GAP 0.001

typedef struct {
    hs_bar bar;
    int64_t count;
} crowd;

typedef struct {
    hs_writer *w;
    hs_interval range;
    int64_t lengths[LENGTH_CLASSES], omitted;
    int shortest_class;
    crowd crowds[MOST_TRACKS];
    hs_flame names; /* Numbers the frames. */
} timeline;

static int length_class(const hs_bar *bar) {
    return (int)(CLASSES_IN_OCTAVE * log2((double)hs_max(1, bar->end_ns - bar->start_ns)));
}

static void count_bar(void *context, const hs_track *track, const hs_bar *bar) {
    (void)track;
    ((timeline *)context)->lengths[length_class(bar)]++;
}

/* As [track, depth, start, length, frame], where a negative frame counts the bars of a crowd. */
static void write_bar(timeline *t, const hs_bar *bar, int64_t frame) {
    int64_t start_ns = hs_max(bar->start_ns, t->range.start_ns);
    hs_write_open(t->w, NULL, '[', true);
    hs_write_integer(t->w, NULL, bar->track);
    hs_write_integer(t->w, NULL, bar->depth);
    hs_write_microseconds(t->w, NULL, start_ns - t->range.start_ns);
    hs_write_microseconds(t->w, NULL, hs_min(bar->end_ns, t->range.end_ns) - start_ns);
    hs_write_integer(t->w, NULL, frame);
    hs_write_close(t->w, ']');
}

static void end_crowd(timeline *t, crowd *c) {
    if (c->count)
        write_bar(t, &c->bar, -c->count);
    t->omitted += c->count;
    c->count = 0;
}

static void take_bar(void *context, const hs_track *track, const hs_bar *bar) {
    (void)track;
    timeline *t = context;
    if (bar->track >= MOST_TRACKS || bar->depth >= DEEPEST) {
        t->omitted++;
        return;
    }
    crowd *c = &t->crowds[bar->track];
    if (length_class(bar) >= t->shortest_class) {
        end_crowd(t, c);
        uint32_t node = hs_flame_child(&t->names, 0, bar->frame);
        if (node != HS_NONE)
            write_bar(t, bar, t->names.nodes.at[node].frame);
        return;
    }
    int64_t gap_ns = bar->start_ns - c->bar.end_ns;
    bool is_near =
        bar->depth == c->bar.depth && hs_share(gap_ns, t->range.end_ns - t->range.start_ns) < NARROW_GAP;
    if (gap_ns >= 0 && !is_near)
        end_crowd(t, c);
    c->bar = c->count++ ? c->bar : *bar;
    c->bar.end_ns = hs_max(c->bar.end_ns, bar->end_ns);
}

typedef enum { PROFILED, PARTLY_PROFILED, TIMED, STANDARDS } standard;

static bool meets(const hs_analysis *a, const hs_step *step, standard wanted) {
    if (!step->whole || step->series != HS_SERIES_MAIN)
        return false;
    if (wanted == TIMED)
        return step->timed;
    return hs_window_shows(a, step->window, HS_SERIES_MAIN) &&
           (wanted == PARTLY_PROFILED || !a->profile->recorded || !a->profile->windows.at[step->window].cut);
}

/* The median of the steps that show the most. */
static const hs_step *typical_step(const hs_analysis *a, int64_t *durations) {
    const hs_step *first = a->steps.list.at, *end = hs_vec_end(&a->steps.list);
    for (standard wanted = 0; wanted < STANDARDS; wanted++) {
        size_t len = 0;
        for (const hs_step *s = first; s != end; s++)
            if (meets(a, s, wanted))
                durations[len++] = hs_step_dur_ns(s);
        int64_t median_ns = hs_quantile(durations, len, 0.5);
        const hs_step *best = NULL;
        for (const hs_step *s = first; s != end; s++)
            if (meets(a, s, wanted) &&
                (!best || llabs(hs_step_dur_ns(s) - median_ns) <= llabs(hs_step_dur_ns(best) - median_ns)))
                best = s;
        if (best)
            return best;
    }
    return NULL;
}

/* It goes on until the device has done what the step asked of it, and leaves out hotstep's own work at its
 * start. */
static hs_interval range_of(const hs_analysis *a, const hs_step *step) {
    const hs_profile *p = a->profile;
    if (!step)
        return hs_profile_extent(a);
    hs_interval range = {step->start_ns, step->end_ns};
    if (step->window != HS_NONE)
        range.start_ns = hs_max(range.start_ns, p->windows.at[step->window].start_ns);
    for (hs_row row = 0; row < p->work.rows.len; row++) {
        int64_t launched_ns = a->launch[row] == HS_NONE ? INT64_MIN : p->events.start_ns[a->launch[row]];
        if (launched_ns >= step->start_ns && launched_ns < step->end_ns)
            range.end_ns = hs_max(range.end_ns, p->work.start_ns[row] + p->work.dur_ns[row]);
    }
    return range;
}

static void write_tracks(hs_writer *w, const hs_tracks *tracks) {
    hs_write_open(w, "tracks", '[', true);
    for (size_t i = 0; i < tracks->list.len && i < MOST_TRACKS; i++) {
        const hs_track *track = &tracks->list.at[i];
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "name", track->name);
        hs_write_integer(w, "order", track->kind);
        hs_write_integer(w, "device", track->device == HS_HOST ? HS_UNKNOWN : track->device);
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
}

static bool is_attended(const hs_attended *attended, hs_kind kind) {
    for (size_t i = 0; i < attended->len; i++)
        if (hs_kind_key(attended->at[i]) == hs_kind_key(kind))
            return true;
    return false;
}

/* As starts and lengths in turn. */
static void write_attended(hs_writer *w, const hs_attended *attended, const hs_beats *beats,
                           hs_interval range) {
    hs_write_open(w, "spans", '[', true);
    for (const hs_beat *beat = beats->at, *end = hs_vec_end(beats); beat != end;) {
        hs_interval span = {0};
        for (; beat != end; beat++) {
            if (!is_attended(attended, beat->kind))
                continue;
            int64_t start_ns = beat->start_ns - beat->gap_ns;
            if (span.end_ns && hs_share(start_ns - span.end_ns, range.end_ns - range.start_ns) >= NARROW_GAP)
                break;
            span = (hs_interval){span.end_ns ? span.start_ns : start_ns, beat->start_ns + beat->dur_ns};
        }
        if (span.end_ns) {
            hs_write_microseconds(w, NULL, span.start_ns - range.start_ns);
            hs_write_microseconds(w, NULL, span.end_ns - span.start_ns);
        }
    }
    hs_write_close(w, ']');
}

static bool write_marks(hs_writer *w, const hs_analysis *a, const hs_step *step, hs_interval range,
                        const hs_findings *findings, int64_t rank) {
    hs_beats beats = {0};
    bool ok = true;
    hs_write_open(w, "marks", '[', true);
    for (const hs_finding *f = findings->at; ok && step && f != hs_vec_end(findings); f++) {
        if (!f->attended.len || (f->rank != HS_UNKNOWN && f->rank != rank) ||
            hs_findings_by(findings, f->rule) != f)
            continue;
        ok = beats.len || hs_beats_find(a, step, &beats);
        hs_write_open(w, NULL, '{', true);
        hs_write_string(w, "rule", f->rule->name);
        write_attended(w, &f->attended, &beats, range);
        hs_write_close(w, '}');
    }
    hs_write_close(w, ']');
    hs_vec_free(&beats);
    return ok;
}

void hs_html_write_timeline(hs_writer *w, const hs_analysis *a, const hs_findings *findings, int64_t rank,
                       size_t room) {
    int64_t *durations = hs_new(int64_t, a->steps.list.len);
    const hs_step *step = durations ? typical_step(a, durations) : NULL;
    timeline t = {w, range_of(a, step), .shortest_class = LENGTH_CLASSES};
    hs_tracks tracks = {count_bar, &t};
    bool ok = durations && hs_tracks_walk(&tracks, a, t.range);
    for (int64_t kept = 0; t.shortest_class && (kept += t.lengths[t.shortest_class - 1]) <= (int64_t)room;)
        t.shortest_class--;
    hs_write_open(w, "timeline", '{', true);
    hs_write_flag(w, "is_step", step);
    hs_write_microseconds(w, "span_us", t.range.end_ns - t.range.start_ns);
    hs_write_open(w, "bars", '[', true);
    tracks.see = take_bar;
    ok = ok && hs_tracks_walk(&tracks, a, t.range);
    for (size_t i = 0; i < MOST_TRACKS; i++)
        end_crowd(&t, &t.crowds[i]);
    hs_write_close(w, ']');
    hs_write_open(w, "frames", '[', true);
    for (size_t i = 0; i < t.names.frames.len; i++)
        hs_html_write_frame(w, &t.names.frames.at[i]);
    hs_write_close(w, ']');
    write_tracks(w, &tracks);
    ok = ok && write_marks(w, a, step, t.range, findings, rank);
    hs_write_integer(w, "omitted", t.omitted);
    hs_write_close(w, '}');
    w->out->failed |= !ok || t.names.failed;
    hs_tracks_free(&tracks);
    hs_flame_free(&t.names);
    free(durations);
}
