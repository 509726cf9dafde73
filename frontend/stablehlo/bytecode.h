/* StableHLO's portable bytecode: MLIR's container, holding the versioned dialect VHLO. It is printed as text
 * in the generic form, an operation to a line, which is then read as any other. */
#pragma once

#include "frontend/stablehlo/module.h"

/* Bytes yet to be read. Every `take` fails if they run out. */
typedef struct {
    const unsigned char *at, *end;
} Cursor;

_Noreturn void bytecode_damaged(void);

Cursor take_bytes(Cursor *c, uint64_t count);
uint64_t take_fixed(Cursor *c, int bytes); /* little-endian */
uint64_t take_varint(Cursor *c);
int64_t take_signed(Cursor *c);
int take_index(Cursor *c, int count);                     /* below `count` */
int take_flagged_index(Cursor *c, int count, bool *flag); /* its lowest bit is the flag */
int take_count(Cursor *c);                                /* of items that follow, and take a byte or more */

static inline int bytes_left(Cursor c) { return (int)(c.end - c.at); }

/* An attribute or a type. The codes are each dialect's own. */
typedef struct {
    enum { DIALECT_OTHER, DIALECT_BUILTIN, DIALECT_VHLO } dialect;
    uint64_t code;
    Cursor fields;
} Encoded;

/* The tables that the code refers to by position. */
typedef struct {
    Arena *arena;
    const unsigned char *start;
    const char *producer; /* such as "StableHLO_v1.13.0" */
    VEC(Cursor) strings, properties;
    VEC(const char *) operations; /* such as "vhlo.add_v1" */
    VEC(Encoded) attributes, types;
    Cursor code;
} Bytecode;

/* Takes the module alone, or within what jax.export serialises, whose platforms it then sets. */
Bytecode bytecode_open(Load *load);

Cursor take_section(const Bytecode *b, Cursor *c, int *kind);
Encoded take_attribute(const Bytecode *b, Cursor *c);
Encoded take_type(const Bytecode *b, Cursor *c);

/* Of a string attribute, with MLIR's escapes if `escaped`; "" for any other. */
const char *bytecode_string(const Bytecode *b, Encoded attribute, bool escaped);

/* ---- Printing ---- */

typedef struct {
    const Bytecode *b;
    Text text;
    size_t limit; /* on the text, since a few bytes can stand for a great deal */
    int depth;
} Printer;

void put(Printer *p, const char *text);

void print_type(Printer *p, Encoded type);
void print_attribute(Printer *p, Encoded attribute);

/* Prints the attributes of an operation such as "gather_v2". */
void print_properties(Printer *p, const char *operation, Cursor properties);

/* Tells the load options' `donate` what these properties of a function donate, if it is the main one. */
void report_donations(const Bytecode *b, Cursor properties, const xj_load_options *options);

/* ---- Locations ---- */

Provenance origin_in_bytecode(const Load *load, const Bytecode *b, Encoded location);
