/* Formats the label of a stack frame. */
#include "export/frame_label.h"

#include "format/terminal.h"

void hs_format_frame(hs_text *out, const hs_frame *frame, int max_width) {
    const hs_terminal t = {out};
    hs_put_safe(&t, *frame->name ? frame->name : "(unnamed)", max_width);
    if (!frame->file || !*frame->file || strcmp(frame->file, frame->name) == 0)
        return;
    hs_text_add(out, " (");
    hs_put_safe(&t, frame->file, max_width);
    if (frame->line)
        hs_text_printf(out, ":%u", frame->line);
    hs_text_add(out, ")");
}
