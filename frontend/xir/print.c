/* Static values as Python prints them, for f-strings and messages. */
#include "frontend/xir/tracer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_integer(Text *text, Integer n) {
    char digits[48], *first = digits + sizeof digits;
    for (Integer rest = n; rest || first == digits + sizeof digits; rest /= 10)
        *--first = (char)('0' + abs((int)(rest % 10)));
    if (n < 0) *--first = '-';
    text_append(text, first, digits + sizeof digits - first);
}

/* With the fewest digits that read back, in Python's layout. */
static void print_real(Text *text, double x) {
    if (!isfinite(x)) {
        text_printf(text, "%s", isnan(x) ? "nan" : x < 0 ? "-inf" : "inf");
        return;
    }
    char shortest[32];
    int decimals = -1;
    do snprintf(shortest, sizeof shortest, "%.*e", ++decimals, x);
    while (strtod(shortest, NULL) != x);
    int exponent = (int)strtol(strchr(shortest, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(shortest, sizeof shortest, "%.*f", MAX(decimals - exponent, 1), x);
    text_printf(text, "%s", shortest);
}

static void print_complex(Text *text, double re, double im) {
    bool bare = re == 0 && !signbit(re);
    for (int part = bare; part < 2; part++) {
        text_printf(text, "%s", bare ? "" : !part ? "(" : signbit(im) ? "" : "+");
        print_real(text, part ? im : re);
        if (!strcmp(text->at + text->length - 2, ".0")) text->length -= 2;
    }
    text_printf(text, bare ? "j" : "j)");
}

static void print_container(Tracer *t, Text *text, Object x) {
    const char *brackets = x.kind == KIND_TUPLE ? "()" : x.kind == KIND_LIST ? "[]" : "{}";
    const Items *items = static_walk(t, x);
    text_append(text, brackets, 1);
    for (int i = 0; i < items->count; i++) {
        if (i) text_printf(text, ", ");
        static_print(t, text, items->at[i], true);
        if (x.kind != KIND_DICT) continue;
        text_printf(text, ": ");
        static_print(t, text, x.dict->values.at[i], true);
    }
    text_printf(text, "%s%c", x.kind == KIND_TUPLE && items->count == 1 ? "," : "", brackets[1]);
}

void static_print(Tracer *t, Text *text, Object x, bool quoted) {
    load_check_room(t->load);
    tracer_spend(t, x.kind == KIND_STRING ? strlen(x.string) / 8 + quoted : 1);
    switch (x.kind) {
    case KIND_NONE: text_printf(text, "None"); break;
    case KIND_BOOL: text_printf(text, "%s", x.integer ? "True" : "False"); break;
    case KIND_INT: print_integer(text, x.integer); break;
    case KIND_FLOAT: print_real(text, x.real); break;
    case KIND_COMPLEX: print_complex(text, x.real, __imag__ x.complex_number); break;
    case KIND_STRING: text_printf(text, quoted ? "'%s'" : "%s", x.string); break;
    case KIND_DTYPE: text_printf(text, "%s", dtype_info[x.dtype].names[SPELT_NUMPY]); break;
    case KIND_TUPLE:
    case KIND_LIST:
    case KIND_DICT: print_container(t, text, x); break;
    default: text_printf(text, "%s", object_text(x).at);
    }
}
