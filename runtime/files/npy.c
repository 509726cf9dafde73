/* NumPy's .npy: a magic string, a version, a header's length, a Python dict, then the elements. */
#include "runtime/files/file.h"

#include <string.h>

enum { VERSION_AT = 6, LENGTH_AT = 8, HEADER_ALIGNMENT = 64 };

static Phrase scan_quoted(Scanner *scanner) {
    scan_accept(scanner, "u"); /* from Python 2 */
    if (!scan_accept(scanner, "'") && !scan_accept(scanner, "\"")) scan_fail(scanner, "string");
    const char *start = scanner->at, *close = memchr(start, start[-1], (size_t)(scanner->end - start));
    if (!close) scan_fail(scanner, "closing quote");
    scanner->at = close + 1;
    return phrase_printf("%.*s", (int)(close - start), start);
}

static const char *refusal_of(Arena *arena, const char *code) {
    if (*code == 'O') return "holds pickled Python objects, which xjit never loads: save an array of numbers";
    return arena_printf(arena, "has NumPy's type '%s', which xjit lacks: save bools, integers or floats",
                        code);
}

/* NumPy writes "f4", but reads "float32" and "f" too. */
static DType dtype_of_code(const char *code) {
    static const char letters[] = "?bBhHiIlLqQefdFD";
    static const DType lettered[] = {XJ_BOOL, XJ_I8,  XJ_U8,  XJ_I16, XJ_U16, XJ_I32, XJ_U32, XJ_I64,
                                     XJ_U64,  XJ_I64, XJ_U64, XJ_F16, XJ_F32, XJ_F64, XJ_C64, XJ_C128};
    const char *letter = strlen(code) == 1 ? strchr(letters, *code) : NULL;
    return letter ? lettered[letter - letters] : dtype_spelt(SPELT_NPY, code) ?: dtype_spelt(SPELT_NUMPY, code);
}

static void scan_dtype(Scanner *scanner, Member *member) {
    if (scan_accept(scanner, "[")) {
        member->refusal = "is a structured array: save each field as an array of its own";
        return;
    }
    Phrase descr = scan_quoted(scanner);
    const char *code = descr.at + strspn(descr.at, "<>|=");
    member->big_endian = descr.at[0] == '>';
    member->type.dtype = dtype_of_code(code);
    if (!member->type.dtype) member->refusal = refusal_of(scanner->arena, code);
}

/* shape = "(" [extent {"," extent} [","]] ")" */
static void scan_shape(Scanner *scanner, Member *member) {
    scan_expect(scanner, "(");
    while (!scan_accept(scanner, ")")) {
        member_add_extent(member, scan_natural(scanner));
        scan_accept(scanner, "L"); /* from Python 2 */
        if (scan_accept(scanner, ",")) continue;
        scan_expect(scanner, ")");
        return;
    }
}

/* dict = "{" {quoted ":" value [","]} "}", with the keys descr, shape and fortran_order in any order */
static void scan_dict(Scanner *scanner, Member *member) {
    bool has_order = false, has_shape = false;
    scan_expect(scanner, "{");
    while (!scan_accept(scanner, "}")) {
        Phrase key = scan_quoted(scanner);
        scan_expect(scanner, ":");
        if (strcmp(key.at, "descr") == 0 && !member->type.dtype) {
            scan_dtype(scanner, member);
        } else if (strcmp(key.at, "shape") == 0 && !has_shape) {
            has_shape = true;
            scan_shape(scanner, member);
        } else if (strcmp(key.at, "fortran_order") == 0 && !has_order) {
            has_order = true;
            member->fortran_order = scan_accept(scanner, "True");
            if (!member->fortran_order) scan_expect(scanner, "False");
        } else {
            file_damaged(scanner->context, "a header has the unexpected key '%s'", key.at);
        }
        if (member->refusal) return;
        scan_accept(scanner, ",");
    }
    if (!member->type.dtype || !has_order || !has_shape)
        file_damaged(scanner->context, "a header lacks one of descr, fortran_order and shape");
}

void npy_read_header(const xj_file *file, const uint8_t *bytes, size_t count, Member *member) {
    if (count < NPY_PREFIX_BYTES) file_damaged(file, "it is cut short");
    if (memcmp(bytes, "\x93NUMPY", VERSION_AT) != 0) file_damaged(file, "'%s' is no .npy file", member->name);
    int version = bytes[VERSION_AT];
    if (version < 1 || version > 3)
        fail(XJ_UNSUPPORTED, "%s is in version %d of the .npy format; xjit reads 1 to 3", file->path,
             version);
    size_t length = 0, length_bytes = version == 1 ? 2 : 4;
    memcpy(&length, bytes + LENGTH_AT, length_bytes);
    if (length > MAX_NPY_HEADER_BYTES)
        fail(XJ_LIMIT_EXCEEDED, "%s has a header of %zu bytes; the limit is 64 KiB", file->path, length);
    member->header_bytes = LENGTH_AT + length_bytes + length;
    if (member->header_bytes > count) file_damaged(file, "it is cut short");
    const char *end = (const char *)bytes + member->header_bytes;
    scan_dict((Scanner[]){header_scanner(file, end - length, end)}, member);
}

static Text npy_header(Arena *arena, DType dtype, const Shape *shape) {
    Text dict = {.arena = arena}, header = {.arena = arena};
    text_printf(&dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_bytes(dtype) > 1 ? '<' : '|', dtype_info[dtype].names[SPELT_NPY]);
    for (int i = 0; i < shape->rank; i++) text_printf(&dict, "%s%ld", i ? ", " : "", shape->dims[i]);
    text_printf(&dict, "%s), }", shape->rank == 1 ? "," : "");

    int64_t prefix = LENGTH_AT + 2,
            length = round_up(prefix + (int64_t)dict.length + 1, HEADER_ALIGNMENT) - prefix;
    text_append(&header, "\x93NUMPY\1\0", LENGTH_AT);
    text_append(&header, &(uint16_t){(uint16_t)length}, sizeof(uint16_t));
    text_printf(&header, "%-*s\n", (int)length - 1, dict.at);
    return header;
}

NpyImage npy_image(Arena *arena, const xj_array *array) {
    Shape shape = xj_array_shape(array);
    const void *elements = array_on_host(arena, array);
    DType dtype = xj_array_dtype(array);
    if (dtype == XJ_BF16 || is_f8(dtype)) {
        float *widened = NEW(arena, float, shape_size(&shape));
        convert_elements(widened, XJ_F32, elements, dtype, shape_size(&shape));
        elements = widened;
        dtype = XJ_F32;
    }
    return (NpyImage){npy_header(arena, dtype, &shape), elements, (size_t)type_bytes(dtype, &shape)};
}

void npy_save(Saving *saving) {
    if (saving->count != 1)
        fail(XJ_INVALID_ARGUMENT, "%s can hold one array, not %d: use .npz or .safetensors", saving->path,
             saving->count);
    NpyImage image = npy_image(saving->arena, saving->arrays[0]);
    save_bytes(saving, image.header.at, image.header.length);
    save_bytes(saving, image.elements, image.element_bytes);
}
