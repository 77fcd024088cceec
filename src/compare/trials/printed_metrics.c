#include "compare/trials/printed_metrics.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

/* Not "loss": an honest patch may print that less often, or average it differently. */
static const char *const names[] = {
    "acc", "accuracy", "auc",        "auroc", "bleu", "cer",    "dice", "f1",    "iou",  "mae", "miou",
    "mrr", "ndcg",     "perplexity", "ppl",   "psnr", "recall", "rmse", "rouge", "ssim", "wer",
};

/* Returns the number after the last mention of `name` as a word of its own; empty if there is none. */
static hs_slice last_value(const char *output, const char *name) {
    hs_slice value = {0};
    for (const char *found = output; (found = strcasestr(found, name)); found++) {
        const char *end = found + strlen(name);
        if (*end == '@') /* As in recall@10. */
            end += 1 + strspn(end + 1, "0123456789");
        const char *number = end + strspn(end, " \t:='\"");
        if (number > end && isdigit((unsigned char)*number) &&
            (found == output || !isalnum((unsigned char)found[-1])))
            value = (hs_slice){number, strspn(number, "0123456789.")};
    }
    return value;
}

/* What one unit of the last digit is worth. */
static double resolution(hs_slice number) {
    const char *point = memchr(number.at, '.', number.len);
    return point ? pow(10, (double)(point + 1 - (number.at + number.len))) : 1;
}

hs_metric_change hs_printed_metrics_compare(const char *before, const char *after, double share) {
    for (size_t i = 0; i < HS_COUNT(names); i++) {
        hs_metric_change change = {
            {names[i], strlen(names[i])}, last_value(before, names[i]), last_value(after, names[i])};
        if (!change.before.len || !change.after.len)
            continue;
        double a = strtod(change.before.at, NULL), b = strtod(change.after.at, NULL);
        if (fabs(a - b) > fmax(share * a, 1.5 * fmax(resolution(change.before), resolution(change.after))))
            return change;
    }
    return (hs_metric_change){0};
}
