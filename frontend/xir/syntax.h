/* The syntax tree of a .xir program, and its parser. */
#pragma once

#include "frontend/xir/lexer.h"

/* The variables of the module, a function or a comprehension. As in Python, they are those that
 * it assigns. */
typedef struct {
    VEC(const char *) names;
    Map slots;            /* a name's position in `names`, plus one */
    Map outer;            /* TOKEN_GLOBAL or TOKEN_NONLOCAL, for each name that is declared so */
    const char *unparsed; /* the body of a built-in def, from its colon */
    size_t unparsed_length;
    struct Variables *spare; /* the tracer's, for use again */
} Scope;

/* Beside each kind, the fields that it uses. `items`, `body` and `otherwise` are lists. */
typedef enum {
    SYNTAX_LITERAL,       /* op; integer, real or text */
    SYNTAX_NAME,          /* text */
    SYNTAX_FORMAT,        /* items: an f-string's pieces */
    SYNTAX_FIELD,         /* value, and the text that says how to format it: !r:>8 */
    SYNTAX_TUPLE,         /* items */
    SYNTAX_LIST,          /* items */
    SYNTAX_DICT,          /* items: pairs, and spreads */
    SYNTAX_PAIR,          /* target: value */
    SYNTAX_SPREAD,        /* op value: *value or **value */
    SYNTAX_KEYWORD,       /* text=value */
    SYNTAX_COMPREHENSION, /* scope; value, which may be a pair; items: its for and if clauses */
    SYNTAX_SLICE,         /* items: start, stop and step */
    SYNTAX_UNARY,         /* op value */
    SYNTAX_CHAIN,         /* value, then items: links of one precedence, left to right */
    SYNTAX_COMPARISON,    /* likewise */
    SYNTAX_LOGIC,         /* likewise */
    SYNTAX_LINK,          /* op value */
    SYNTAX_CHOICE,        /* body if value else otherwise */
    SYNTAX_FUNCTION,      /* text; scope; items: its parameters; body */
    SYNTAX_PARAMETER,     /* op text: annotation = value */
    SYNTAX_CALL,          /* target(items) */
    SYNTAX_INDEX,         /* target[value] */
    SYNTAX_ATTRIBUTE,     /* target.text */
    SYNTAX_IMPORT,        /* text: a module, which an import statement assigns; value: one within it */
    SYNTAX_ASSIGN,        /* items, each a target = value; or one, with an annotation */
    SYNTAX_UPDATE,        /* target op= value */
    SYNTAX_IF,            /* if value: body, else otherwise */
    SYNTAX_FOR,           /* for target in value: body */
    SYNTAX_WHILE,         /* while value: body */
    SYNTAX_WITH,          /* with value: body */
    SYNTAX_ASSERT,        /* assert value, otherwise; or with no value, raise otherwise */
    SYNTAX_JUMP,          /* op: return value, break, continue or pass */
} SyntaxKind;

typedef struct Syntax {
    SyntaxKind kind;
    TokenKind op;
    Location at;
    struct Syntax *next; /* in its list */
    struct Syntax *target, *value, *items, *body, *otherwise, *annotation;
    const char *text;
    union {
        __int128 integer;
        double real;
        Scope *scope;
        struct {
            int hops, slot; /* where the tracer found a name; the slot is 0 until it has */
        };
    };
} Syntax;

#define FOR_LIST(item, list) for (Syntax *item = (list); item; (item) = (item)->next)

static inline int list_length(const Syntax *list) {
    int length = 0;
    for (; list; list = list->next) length++;
    return length;
}

/* Each sets `*blame` before it fails. A module is a function of no parameters; arguments are a call of no
 * target. */
Syntax *xir_parse_module(Arena *arena, const Source *source, Location *blame);
Syntax *xir_parse_arguments(Arena *arena, const char *text, Location *blame);

/* A built-in module. Its nodes have no place, so that all they do is put down to the user's call. */
Syntax *xir_parse_library(Arena *arena, const char *text);
void xir_parse_body(Arena *arena, Syntax *function); /* of one of its defs, which has none until then */
static inline bool is_users(const Syntax *node) { return node->at.line; }
