#include "sample/memory_reader.h"

#include <sys/uio.h>

bool hs_memory_read(const hs_memory_reader *reader, uintptr_t address, void *out, size_t len) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it. */
    struct iovec to = {out, len}, from = {(void *)address, len};
    return process_vm_readv(reader->pid, &to, 1, &from, 1, 0) == (ssize_t)len;
}

uintptr_t hs_memory_read_pointer(const hs_memory_reader *reader, uintptr_t address) {
    uintptr_t pointer;
    return hs_memory_read(reader, address, &pointer, sizeof pointer) ? pointer : 0;
}

/* Returns a copy of the page at `address`, or NULL. */
static const char *find_page(hs_memory_reader *reader, uintptr_t address) {
    if (!address)
        return NULL;
    for (size_t i = 0; i < HS_READER_PAGES; i++)
        if (reader->addresses[i] == address)
            return reader->pages[i];
    size_t oldest = reader->pages_read++ % HS_READER_PAGES;
    bool is_read = hs_memory_read(reader, address, reader->pages[oldest], HS_READER_PAGE_BYTES);
    reader->addresses[oldest] = is_read ? address : 0;
    return is_read ? reader->pages[oldest] : NULL;
}

bool hs_memory_read_cached(hs_memory_reader *reader, uintptr_t address, void *out, size_t len) {
    for (size_t done = 0; done < len;) {
        size_t offset = (address + done) % HS_READER_PAGE_BYTES;
        size_t piece_len = (size_t)hs_min((int64_t)(len - done), HS_READER_PAGE_BYTES - (int64_t)offset);
        const char *page = find_page(reader, address + done - offset);
        if (!page)
            return false;
        memcpy((char *)out + done, page + offset, piece_len);
        done += piece_len;
    }
    return true;
}

void hs_memory_forget(hs_memory_reader *reader) {
    memset(reader->addresses, 0, sizeof reader->addresses);
}
