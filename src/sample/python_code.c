#include "sample/python_code.h"

#include "sample/line_table.h"

#define TRUSTED_NS (100 * HS_MS)
/* Code that is compiled afresh in every step must not fill the memory. */
enum { MAX_CODES = 1 << 15, MAX_LINES = 1 << 17 };
enum { MAX_NAME_LENGTH = 1024, MAX_LINE_TABLE_BYTES = 1 << 20 };

static bool read_identity(const hs_code_cache *cache, uintptr_t address, hs_code_identity *identity) {
    const hs_python_layout *layout = cache->layout;
    char code[HS_MAX_PYTHON_STRUCT_BYTES];
    if (!hs_memory_read(cache->memory, address, code, layout->code.size) ||
        hs_pointer_at(code, layout->object.type) != layout->code.type)
        return false;
    *identity = (hs_code_identity){
        .file = hs_pointer_at(code, layout->code.file),
        .name = hs_pointer_at(code, layout->code.name),
        .line_table = hs_pointer_at(code, layout->code.line_table),
        .length = hs_pointer_at(code, layout->object.length),
        .first_line = (uint32_t)hs_int_at(code, layout->code.first_line),
        .is_resumable = (hs_int_at(code, layout->code.flags) & layout->code.resumable_flags) != 0,
    };
    return true;
}

/* Python stands for each byte of a path that is not UTF-8 by a surrogate. */
static void append_character(hs_text *text, uint32_t character) {
    enum { ESCAPED_BYTES = 0xdc00, SURROGATES = 0xd800, MAX_CHARACTER = 0x10ffff };
    if ((character & ~0xffu) == ESCAPED_BYTES && character & 0x80)
        hs_text_append(text, (hs_slice){&(char){(char)character}, 1});
    else if (!character || (character & ~0x7ffu) == SURROGATES || character > MAX_CHARACTER)
        hs_text_add(text, "?");
    else
        hs_text_code_point(text, character);
}

/* Leaves a str's characters in `cache->text`. Its state has their width in bits 2 to 4; bit 5 if they follow
 * the object, as in any str that the compiler makes; and bit 6 if they are ASCII. */
static bool read_string(hs_code_cache *cache, uintptr_t address) {
    const hs_python_layout *layout = cache->layout;
    char header[HS_MAX_PYTHON_STRUCT_BYTES], characters[4 * MAX_NAME_LENGTH];
    hs_text_clear(&cache->text);
    if (!hs_memory_read(cache->memory, address, header, layout->object.ascii))
        return false;
    uint8_t state = (uint8_t)header[layout->object.state];
    size_t width = state >> 2 & 7, length = hs_pointer_at(header, layout->object.length);
    if (!(state & 32) || length > MAX_NAME_LENGTH || width > 4)
        return true;
    size_t offset = state & 64 ? layout->object.ascii : layout->object.unicode;
    if (!hs_memory_read(cache->memory, address + offset, characters, length * width))
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        append_character(&cache->text, character);
    }
    return !cache->text.failed;
}

static hs_str read_line_table(hs_code_cache *cache, uintptr_t address) {
    size_t len = hs_memory_read_pointer(cache->memory, address + cache->layout->object.length);
    if (len > MAX_LINE_TABLE_BYTES)
        return 0;
    char *bytes = hs_new(char, len);
    hs_str id = HS_NONE;
    if (bytes && hs_memory_read(cache->memory, address + cache->layout->object.bytes_data, bytes, len))
        id = hs_intern(&cache->strings, (hs_slice){bytes, len});
    free(bytes);
    return id;
}

static const char *without_enclosing_functions(const char *qualified_name) {
    const char *name = qualified_name;
    for (const char *found; (found = strstr(name, "<locals>."));)
        name = found + strlen("<locals>.");
    return name;
}

static bool describe(hs_code_cache *cache, hs_python_code *code) {
    if (!read_string(cache, code->identity.file) ||
        !hs_code_owners_find(cache->owners, hs_text_string(&cache->text), &cache->file) ||
        !read_string(cache, code->identity.name))
        return false;
    const char *name = without_enclosing_functions(hs_text_string(&cache->text));
    /* The interpreter's own frames, such as the one around __init__, have no first line. */
    code->owner = code->identity.first_line ? cache->file.owner : HS_OWNER_GENERATED;
    code->is_module = strcmp(name, "<module>") == 0;
    code->is_importlib = hs_starts_with(hs_text_string(&cache->file.path), "<frozen importlib._bootstrap");
    code->name = hs_intern(&cache->strings, hs_slice_of(name));
    code->path = hs_intern(&cache->strings, hs_text_slice(&cache->file.path));
    code->shown_path = hs_intern(&cache->strings, hs_text_slice(&cache->file.shown));
    if (code->owner == HS_OWNER_USER || (code->owner == HS_OWNER_PACKAGE && !code->is_module))
        code->line_table = read_line_table(cache, code->identity.line_table);
    return code->name != HS_NONE && code->path != HS_NONE && code->shown_path != HS_NONE &&
           code->line_table != HS_NONE;
}

static uint32_t add_code(hs_code_cache *cache, uintptr_t address, hs_python_code code) {
    if (cache->codes.len >= MAX_CODES) {
        bool has_shared = cache->codes.len > MAX_CODES ||
                          hs_vec_push(&cache->codes, (hs_python_code){.owner = HS_OWNER_GENERATED});
        return has_shared ? MAX_CODES : HS_NONE;
    }
    uint32_t index = (uint32_t)cache->codes.len;
    bool is_added = describe(cache, &code) && hs_vec_push(&cache->codes, code) &&
                    hs_map_put(&cache->by_address, address, index);
    return is_added ? index : HS_NONE;
}

uint32_t hs_code_cache_find(hs_code_cache *cache, uintptr_t address, int64_t now_ns) {
    uint32_t index = hs_map_get(&cache->by_address, address);
    hs_python_code *known = index == HS_NONE ? NULL : &cache->codes.at[index];
    if (known && !known->is_module && now_ns - known->checked_ns < TRUSTED_NS)
        return index;
    hs_code_identity identity;
    if (!read_identity(cache, address, &identity))
        return HS_NONE;
    if (!known || memcmp(&identity, &known->identity, sizeof identity) != 0)
        return add_code(cache, address, (hs_python_code){identity, now_ns});
    known->checked_ns = now_ns;
    return index;
}

uint32_t hs_code_cache_line(hs_code_cache *cache, uint32_t code, uint32_t instruction) {
    const hs_python_code *known = &cache->codes.at[code];
    if (!known->line_table)
        return 0;
    uint32_t line = hs_map_get(&cache->lines, hs_key(code, instruction));
    if (line != HS_NONE)
        return line;
    line = hs_line_table_find(cache->strings.texts.at[known->line_table - 1], cache->layout->minor_version,
                              (uint32_t)known->identity.first_line, instruction);
    if (cache->lines.len >= MAX_LINES || !hs_map_put(&cache->lines, hs_key(code, instruction), line))
        hs_map_free(&cache->lines);
    return line;
}

void hs_code_cache_free(hs_code_cache *cache) {
    hs_vec_free(&cache->codes);
    hs_map_free(&cache->by_address);
    hs_map_free(&cache->lines);
    hs_strings_free(&cache->strings);
    hs_code_file_free(&cache->file);
    hs_text_free(&cache->text);
}
