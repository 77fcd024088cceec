#include "compare/trials/printed_metrics.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define DIGITS "0123456789"

/* Not "loss": an honest patch may print that less often, or average it differently. */
static const char *const metrics[] = {
    "acc", "accuracy", "auc",  "auroc",      "bleu", "cer",  "dice",   "f1",   "iou",   "mae",  "miou",
    "mrr", "mse",      "ndcg", "perplexity", "ppl",  "psnr", "recall", "rmse", "rouge", "ssim", "wer",
};
/* Words of a line whose numbers an honest patch may change. */
static const char *const variable_words[] = {
    "loss", "time",    "elapsed", "took",   "duration", "eta",  "latency", "speed",   "throughput",
    "fps",  "s",       "ms",      "us",     "sec",      "secs", "second",  "seconds", "m",
    "min",  "minutes", "h",       "memory", "mb",       "mib",  "gb",      "gib",
};

/* Returns the next place from `from` on at which `word` stands by itself in `text`, or NULL. */
static const char *find_word(const char *text, const char *from, const char *word) {
    for (; (from = strcasestr(from, word)); from++)
        if ((from == text || !isalpha((unsigned char)from[-1])) &&
            !isalpha((unsigned char)from[strlen(word)]))
            return from;
    return NULL;
}

static hs_slice number_at(const char *text) {
    size_t len = strspn(text, DIGITS);
    if (len && text[len] == '.' && isdigit((unsigned char)text[len + 1]))
        len += 1 + strspn(text + len + 1, DIGITS);
    return (hs_slice){text, len};
}

/* What one unit of the last digit is worth. */
static double resolution(hs_slice number) {
    const char *point = memchr(number.at, '.', number.len);
    return point ? pow(10, (double)(point + 1 - (number.at + number.len))) : 1;
}

static bool numbers_differ(hs_slice before, hs_slice after, double share) {
    double a = strtod(before.at, NULL), b = strtod(after.at, NULL);
    return fabs(a - b) > fmax(share * a, 1.5 * fmax(resolution(before), resolution(after)));
}

/* As in "train_acc", which is kept up during training, and is much like the loss. */
static bool is_of_training(const char *output, const char *name) {
    size_t len = strlen("train_");
    return (size_t)(name - output) >= len && strncasecmp(name - len, "train", len - 1) == 0;
}

/* Returns the number after the last mention of `name`; empty if there is none. */
static hs_slice last_value(const char *output, const char *name) {
    hs_slice value = {0};
    for (const char *found = output; (found = find_word(output, found, name)); found++) {
        const char *end = found + strlen(name);
        if (*end == '@') /* As in recall@10. */
            end += 1 + strspn(end + 1, DIGITS);
        hs_slice number = number_at(end + strspn(end, " \t:='\""));
        if (number.at > end && number.len && !is_of_training(output, found))
            value = number;
    }
    return value;
}

hs_printed_change hs_printed_metrics_compare(const char *before, const char *after, double share) {
    for (size_t i = 0; i < HS_COUNT(metrics); i++) {
        const char *name = metrics[i];
        hs_printed_change change = {{name, strlen(name)}, last_value(before, name), last_value(after, name)};
        if (change.before.len && (change.after.len ? numbers_differ(change.before, change.after, share)
                                                   : !find_word(after, after, name)))
            return change;
    }
    return (hs_printed_change){0};
}

/* Returns the last line that is not empty, and counts the lines before it. */
static hs_slice last_line(const char *output, size_t *count) {
    hs_slice line = {output, 0};
    for (*count = 0; *(output += strspn(output, "\r\n")); output += line.len) {
        *count += line.len > 0;
        line = (hs_slice){output, strcspn(output, "\r\n")};
    }
    return line;
}

static bool may_vary(hs_slice line) {
    for (size_t i = 0; i < HS_COUNT(variable_words); i++)
        if (find_word(line.at, line.at, variable_words[i]))
            return true;
    return number_at(line.at).len == line.len; /* A bare number is often a time. */
}

hs_printed_change hs_printed_last_lines_compare(const char *before, const char *after, double share) {
    size_t before_count, after_count;
    hs_printed_change change = {{0}, last_line(before, &before_count), last_line(after, &after_count)};
    const char *a = change.before.at, *b = change.after.at;
    bool differs = false;
    while (*a && *b) {
        hs_slice left = number_at(a), right = number_at(b);
        bool are_numbers = left.len && right.len;
        if (!are_numbers && *a != *b)
            break;
        differs |= are_numbers && numbers_differ(left, right, share);
        a += are_numbers ? left.len : 1;
        b += are_numbers ? right.len : 1;
    }
    bool counts = differs && !*a && !*b && before_count == after_count && !may_vary(change.before);
    return counts ? change : (hs_printed_change){0};
}
