/* A recursive-descent parser for .xir. Its functions carry the names of Python's grammar. */
#include "frontend/xir/syntax.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Lexer lexer;
    Token token; /* the first not yet taken */
    Scope *scope;
    bool in_function, in_loop, in_library;
    int nesting, size;
} Parser;

#define REJECT(p, where, ...) SYNTAX_ERROR(&(p)->lexer, where, __VA_ARGS__)

/* Appends to a list, through a pointer to its last link. */
#define APPEND(tail, item) (*(tail) = (item), (tail) = &(*(tail))->next)

static Syntax *expression(Parser *p);
static Syntax *block(Parser *p);

static Token take(Parser *p) {
    Token token = p->token;
    p->token = lexer_next(&p->lexer);
    return token;
}

static bool sees(const Parser *p, TokenKind kind) { return p->token.kind == kind; }

static bool accept(Parser *p, TokenKind kind) {
    if (!sees(p, kind)) return false;
    take(p);
    return true;
}

static _Noreturn void expected(Parser *p, const char *what) {
    const Token *t = &p->token;
    if (t->kind == TOKEN_STRING || t->start == t->end)
        REJECT(p, t->at, "expected %s, but found %s", what, token_spelling(t->kind));
    REJECT(p, t->at, "expected %s, but found '%.*s'", what, (int)MIN(t->end - t->start, 40), t->start);
}

static Token expect(Parser *p, TokenKind kind) {
    const char *spelling = token_spelling(kind);
    if (!sees(p, kind))
        expected(p, kind > TOKEN_UPDATE ? arena_printf(p->arena, "'%s'", spelling) : spelling);
    return take(p);
}

static const char *name(Parser *p) {
    Token token = expect(p, TOKEN_NAME);
    size_t length = token.end - token.start;
    return memcpy(NEW(p->arena, char, length + 1), token.start, length);
}

static Syntax *make(Parser *p, SyntaxKind kind, Location at) {
    if (++p->size > MAX_TRACE_STEPS) {
        *p->lexer.blame = at;
        fail(XJ_LIMIT_EXCEEDED,
             "the program is longer than the limit of %d trace steps; pass large arrays as inputs",
             MAX_TRACE_STEPS);
    }
    Syntax *node = NEW(p->arena, Syntax, 1);
    node->kind = kind;
    if (!p->in_library) node->at = at;
    return node;
}

/* A node for the token in hand, which it takes. */
static Syntax *make_from_token(Parser *p, SyntaxKind kind) {
    Syntax *node = make(p, kind, p->token.at);
    node->op = take(p).kind;
    return node;
}

static Syntax *nested(Parser *p, Syntax *(*rule)(Parser *)) {
    if (p->nesting++ > MAX_NESTING) {
        *p->lexer.blame = p->token.at;
        fail(XJ_LIMIT_EXCEEDED, "nesting is deeper than the limit of %d", MAX_NESTING);
    }
    Syntax *node = rule(p);
    p->nesting--;
    return node;
}

/* Returns whether the name is new to the scope. */
static bool declare(Parser *p, Scope *scope, const char *variable) {
    if (map_get(&scope->outer, variable, strlen(variable))) return false;
    int64_t *slot = map_slot(p->arena, &scope->slots, variable, strlen(variable));
    if (*slot) return false;
    PUSH(p->arena, scope->names, variable);
    *slot = scope->names.count;
    return true;
}

static void declare_target(Parser *p, Scope *scope, const Syntax *target) {
    if (target->kind == SYNTAX_NAME) {
        declare(p, scope, target->text);
    } else if (target->kind == SYNTAX_TUPLE || target->kind == SYNTAX_LIST) {
        int spreads = 0;
        FOR_LIST(item, target->items) {
            spreads += item->kind == SYNTAX_SPREAD;
            if (spreads > 1) REJECT(p, item->at, "only one target may be starred");
            declare_target(p, scope, item->kind == SYNTAX_SPREAD ? item->value : item);
        }
    } else if (target->kind != SYNTAX_INDEX) {
        REJECT(p, target->at, "only a name, an item, or a tuple or list of them can be assigned to");
    }
}

/* ---- Lists of things ---- */

static bool starts_expression(const Parser *p) {
    switch (p->token.kind) {
    case TOKEN_NAME ... TOKEN_STRING:
    case TOKEN_ELLIPSIS:
    case TOKEN_PLUS ... TOKEN_STAR:
    case TOKEN_TILDE:
    case TOKEN_OPEN_ROUND:
    case TOKEN_OPEN_SQUARE:
    case TOKEN_OPEN_CURLY:
    case TOKEN_FALSE:
    case TOKEN_LAMBDA ... TOKEN_NOT:
    case TOKEN_TRUE: return true;
    default: return false;
    }
}

static Syntax *spread_or(Parser *p, TokenKind stars, Syntax *(*rule)(Parser *)) {
    if (!sees(p, stars)) return rule(p);
    Syntax *node = make_from_token(p, SYNTAX_SPREAD);
    node->value = rule(p);
    return node;
}

static Syntax *star_expression(Parser *p) { return spread_or(p, TOKEN_STAR, expression); }

/* Goes on from `first`, up to and including `close`. */
static Syntax *items_until(Parser *p, Syntax *first, Syntax *(*rule)(Parser *), TokenKind close) {
    for (Syntax **tail = &first->next; accept(p, TOKEN_COMMA) && !sees(p, close);) APPEND(tail, rule(p));
    if (!accept(p, close)) expected(p, arena_printf(p->arena, "',' or '%s'", token_spelling(close)));
    return first;
}

/* `first` itself, or with a comma, a tuple. */
static Syntax *tuple_from(Parser *p, Syntax *first, Syntax *(*rule)(Parser *)) {
    if (!sees(p, TOKEN_COMMA)) return first;
    Syntax *node = make(p, SYNTAX_TUPLE, first->at), **tail = &node->items;
    APPEND(tail, first);
    while (accept(p, TOKEN_COMMA) && (starts_expression(p) || sees(p, TOKEN_COLON))) APPEND(tail, rule(p));
    return node;
}

static Syntax *expressions(Parser *p) { return tuple_from(p, star_expression(p), star_expression); }

/* ---- Operators ---- */

enum { LEVEL_OR = 1, LEVEL_AND, LEVEL_NOT, LEVEL_COMPARISON, LEVEL_BITS, LEVEL_TERM = LEVEL_BITS + 5 };

static int precedence(TokenKind kind) {
    switch (kind) {
    case TOKEN_OR: return LEVEL_OR;
    case TOKEN_AND: return LEVEL_AND;
    case TOKEN_LESS_EQUAL ... TOKEN_NOT_EQUAL:
    case TOKEN_LESS ... TOKEN_GREATER:
    case TOKEN_IN ... TOKEN_IS:
    case TOKEN_NOT: return LEVEL_COMPARISON;
    case TOKEN_BAR: return LEVEL_BITS;
    case TOKEN_CARET: return LEVEL_BITS + 1;
    case TOKEN_AMPERSAND: return LEVEL_BITS + 2;
    case TOKEN_SHIFT_LEFT ... TOKEN_SHIFT_RIGHT: return LEVEL_BITS + 3;
    case TOKEN_PLUS ... TOKEN_MINUS: return LEVEL_BITS + 4;
    case TOKEN_STAR ... TOKEN_AT:
    case TOKEN_FLOOR_DIVIDE: return LEVEL_TERM;
    default: return 0;
    }
}

static Syntax *primary(Parser *p);
static Syntax *operators(Parser *p, int lowest);
static Syntax *inversion(Parser *p) { return operators(p, LEVEL_NOT); }
static Syntax *disjunction(Parser *p) { return operators(p, LEVEL_OR); }

static Syntax *unary(Parser *p, Syntax *(*operand)(Parser *)) {
    Syntax *node = make_from_token(p, SYNTAX_UNARY);
    node->value = nested(p, operand);
    return node;
}

static Syntax *factor(Parser *p) {
    if (sees(p, TOKEN_PLUS) || sees(p, TOKEN_MINUS) || sees(p, TOKEN_TILDE)) return unary(p, factor);
    Syntax *base = primary(p);
    if (!sees(p, TOKEN_POWER)) return base;
    Syntax *power = make(p, SYNTAX_CHAIN, p->token.at);
    power->value = base;
    power->items = make_from_token(p, SYNTAX_LINK);
    power->items->value = nested(p, factor);
    return power;
}

static Syntax *link_of(Parser *p, int level) {
    Syntax *link = make_from_token(p, SYNTAX_LINK);
    if (link->op == TOKEN_IS && accept(p, TOKEN_NOT)) link->op = TOKEN_IS_NOT;
    if (link->op == TOKEN_NOT) {
        expect(p, TOKEN_IN);
        link->op = TOKEN_NOT_IN;
    }
    link->value = operators(p, level + 1);
    return link;
}

/* Operators of one precedence make one flat chain, so a long sum is not a deep tree. */
static Syntax *operators(Parser *p, int lowest) {
    Syntax *left = lowest <= LEVEL_NOT && sees(p, TOKEN_NOT) ? unary(p, inversion) : factor(p);
    for (int level; (level = precedence(p->token.kind)) >= lowest;) {
        SyntaxKind kind = level > LEVEL_COMPARISON ? SYNTAX_CHAIN
                          : level < LEVEL_NOT      ? SYNTAX_LOGIC
                                                   : SYNTAX_COMPARISON;
        Syntax *chain = make(p, kind, p->token.at), **tail = &chain->items;
        chain->value = left;
        while (precedence(p->token.kind) == level) APPEND(tail, link_of(p, level));
        left = chain;
    }
    return left;
}

/* ---- Atoms ---- */

static Syntax *star_target(Parser *p) { return spread_or(p, TOKEN_STAR, primary); }

/* "for targets in", declaring them. */
static Syntax *loop_head(Parser *p, Scope *scope) {
    Syntax *loop = make_from_token(p, SYNTAX_FOR);
    loop->target = tuple_from(p, star_target(p), star_target);
    declare_target(p, scope, loop->target);
    expect(p, TOKEN_IN);
    return loop;
}

/* `element` itself, or the comprehension that it begins. */
static Syntax *comprehension_from(Parser *p, Syntax *element) {
    if (!sees(p, TOKEN_FOR)) return element;
    Syntax *node = make(p, SYNTAX_COMPREHENSION, element->at), **tail = &node->items;
    node->value = element;
    node->scope = NEW(p->arena, Scope, 1);
    while (sees(p, TOKEN_FOR) || sees(p, TOKEN_IF)) {
        Syntax *clause = sees(p, TOKEN_FOR) ? loop_head(p, node->scope) : make_from_token(p, SYNTAX_IF);
        clause->value = nested(p, disjunction);
        APPEND(tail, clause);
    }
    return node;
}

static Syntax *dict_item(Parser *p) {
    if (sees(p, TOKEN_POWER)) return spread_or(p, TOKEN_POWER, expression);
    Syntax *pair = make(p, SYNTAX_PAIR, p->token.at);
    pair->target = expression(p);
    if (!accept(p, TOKEN_COLON)) expected(p, "':' (there are no sets)");
    pair->value = expression(p);
    return pair;
}

/* A tuple, list, dict or comprehension, or an expression in parentheses. */
static Syntax *display(Parser *p, SyntaxKind kind, Syntax *(*item)(Parser *)) {
    Token open = take(p);
    TokenKind close = open.kind + 1;
    if (accept(p, close)) return make(p, kind, open.at);
    Syntax *first = item(p);
    if (sees(p, TOKEN_FOR) || (kind == SYNTAX_TUPLE && sees(p, close))) {
        first = comprehension_from(p, first);
        expect(p, close);
        return first;
    }
    Syntax *node = make(p, kind, open.at);
    node->items = items_until(p, first, item, close);
    return node;
}

static Syntax *text_literal(Parser *p, Text *text, Location at) {
    Syntax *node = make(p, SYNTAX_LITERAL, at);
    node->op = TOKEN_STRING;
    node->text = text->at ? text->at : "";
    *text = (Text){.arena = p->arena};
    return node;
}

/* Parses the {field} of an f-string that opens at *c, and moves *c past it. `before` is the text that
 * precedes it, to which {x=} adds. */
static Syntax *format_field(Parser *p, const Token *string, const char **c, Text *before) {
    Parser inner = *p;
    inner.lexer = lexer_new(p->arena, &(Source){"", *c, string->end - *c, p->lexer.file}, p->lexer.blame);
    inner.lexer.lone_expression = true;
    inner.lexer.line = string->at.line;
    inner.lexer.line_start = string->start - 1 - string->at.column;
    take(&inner);
    take(&inner);
    Syntax *field = make(&inner, SYNTAX_FIELD, inner.token.at);
    field->value = expression(&inner);
    bool is_named = sees(&inner, TOKEN_ASSIGN);
    const char *how = inner.token.start + (is_named ? 1 + strspn(inner.token.end, " ") : 0),
               *end = how + strcspn(how, "{}");
    if (!strchr("!:}", *how) || end >= string->end || *end != '}')
        expected(&inner, "'}', or a format with no field in it");
    if (is_named) text_append(before, *c + 1, how - *c - 1);
    field->text = is_named && how == end ? "!r" : arena_printf(p->arena, "%.*s", (int)(end - how), how);
    *c = end + 1;
    p->size = inner.size;
    return field;
}

static Syntax *strings(Parser *p) {
    Location at = p->token.at;
    Syntax *pieces = NULL, **tail = &pieces;
    Text text = {.arena = p->arena};
    while (sees(p, TOKEN_STRING)) {
        Token string = take(p);
        *p->lexer.blame = string.at;
        for (const char *c = string.start; c < string.end;) {
            if (!string.formatted || (*c != '{' && *c != '}')) {
                c = lexer_unescape(&text, c, string.raw);
            } else if (c[1] == c[0]) {
                text_append(&text, c, 1);
                c += 2;
            } else {
                Syntax *field = format_field(p, &string, &c, &text);
                APPEND(tail, text_literal(p, &text, at));
                APPEND(tail, field);
            }
        }
    }
    *tail = text_literal(p, &text, at);
    if (!pieces->next) return pieces;
    Syntax *node = make(p, SYNTAX_FORMAT, at);
    node->items = pieces;
    return node;
}

static Syntax *atom(Parser *p) {
    Token token = p->token;
    Syntax *node = NULL;
    switch (token.kind) {
    case TOKEN_NAME:
        node = make(p, SYNTAX_NAME, token.at);
        node->text = name(p);
        return node;
    case TOKEN_INT:
        node = make_from_token(p, SYNTAX_LITERAL);
        node->integer = token.integer;
        return node;
    case TOKEN_FLOAT:
    case TOKEN_IMAGINARY:
        node = make_from_token(p, SYNTAX_LITERAL);
        node->real = token.real;
        return node;
    case TOKEN_TRUE:
    case TOKEN_FALSE:
    case TOKEN_NONE:
    case TOKEN_ELLIPSIS: return make_from_token(p, SYNTAX_LITERAL);
    case TOKEN_STRING: return strings(p);
    case TOKEN_OPEN_ROUND: return display(p, SYNTAX_TUPLE, star_expression);
    case TOKEN_OPEN_SQUARE: return display(p, SYNTAX_LIST, star_expression);
    case TOKEN_OPEN_CURLY: return display(p, SYNTAX_DICT, dict_item);
    case TOKEN_INDENT: REJECT(p, token.at, "this line is indented, but no block begins here");
    default: expected(p, "an expression");
    }
}

/* ---- Calls, subscripts and functions ---- */

static Syntax *argument(Parser *p) {
    if (sees(p, TOKEN_STAR) || sees(p, TOKEN_POWER)) return spread_or(p, p->token.kind, expression);
    Syntax *node = expression(p);
    if (node->kind != SYNTAX_NAME || !accept(p, TOKEN_ASSIGN)) return comprehension_from(p, node);
    node->kind = SYNTAX_KEYWORD;
    node->value = expression(p);
    return node;
}

static Syntax *arguments(Parser *p, TokenKind close) {
    if (accept(p, close)) return NULL;
    Syntax *items = items_until(p, argument(p), argument, close);
    bool named = false;
    FOR_LIST(item, items) {
        if (named && item->kind != SYNTAX_KEYWORD && item->kind != SYNTAX_SPREAD)
            REJECT(p, item->at, "a positional argument may not follow a keyword argument");
        named |= item->kind == SYNTAX_KEYWORD;
    }
    return items;
}

static Syntax *slice_part(Parser *p) {
    if (starts_expression(p)) return star_expression(p);
    Syntax *none = make(p, SYNTAX_LITERAL, p->token.at);
    none->op = TOKEN_NONE;
    return none;
}

static Syntax *slice(Parser *p) {
    Syntax *start = sees(p, TOKEN_COLON) ? slice_part(p) : star_expression(p);
    if (!sees(p, TOKEN_COLON)) return start;
    Syntax *node = make_from_token(p, SYNTAX_SLICE), **tail = &node->items;
    APPEND(tail, start);
    APPEND(tail, slice_part(p));
    accept(p, TOKEN_COLON);
    *tail = slice_part(p);
    return node;
}

static Syntax *primary(Parser *p) {
    for (Syntax *node = atom(p), *outer;; node = outer) {
        if (accept(p, TOKEN_DOT)) {
            outer = make(p, SYNTAX_ATTRIBUTE, p->token.at);
            outer->text = name(p);
        } else if (accept(p, TOKEN_OPEN_ROUND)) {
            outer = make(p, SYNTAX_CALL, node->at);
            outer->items = arguments(p, TOKEN_CLOSE_ROUND);
        } else if (sees(p, TOKEN_OPEN_SQUARE)) {
            outer = make_from_token(p, SYNTAX_INDEX);
            outer->value = tuple_from(p, slice(p), slice);
            expect(p, TOKEN_CLOSE_SQUARE);
        } else {
            return node;
        }
        outer->target = node;
    }
}

/* Parameters are the first variables of their function. A bare * has no name. */
static Syntax *parameter(Parser *p, Scope *scope, bool annotated) {
    Syntax *node = make(p, SYNTAX_PARAMETER, p->token.at);
    node->op = sees(p, TOKEN_STAR) || sees(p, TOKEN_POWER) ? take(p).kind : TOKEN_NAME;
    node->text = node->op == TOKEN_STAR && sees(p, TOKEN_COMMA) ? "" : name(p);
    if (!declare(p, scope, node->text))
        REJECT(p, node->at, "there are two parameters named '%s'", node->text);
    if (annotated && accept(p, TOKEN_COLON)) node->annotation = expression(p);
    if (node->op == TOKEN_NAME && accept(p, TOKEN_ASSIGN)) node->value = expression(p);
    return node;
}

static Syntax *function_head(Parser *p, Location at, const char *function_name, TokenKind close) {
    Syntax *node = make(p, SYNTAX_FUNCTION, at), **tail = &node->items;
    node->text = function_name;
    node->scope = NEW(p->arena, Scope, 1);
    while (!sees(p, close)) {
        if (!accept(p, TOKEN_SLASH)) APPEND(tail, parameter(p, node->scope, close != TOKEN_COLON));
        if (!accept(p, TOKEN_COMMA)) break;
    }
    expect(p, close);
    return node;
}

static Syntax *lambda(Parser *p) {
    Syntax *node = function_head(p, take(p).at, "lambda", TOKEN_COLON);
    node->body = make(p, SYNTAX_JUMP, p->token.at);
    node->body->op = TOKEN_RETURN;
    node->body->value = expression(p);
    return node;
}

static Syntax *conditional(Parser *p) {
    if (sees(p, TOKEN_LAMBDA)) return lambda(p);
    Syntax *first = disjunction(p);
    if (!sees(p, TOKEN_IF)) return first;
    Syntax *node = make_from_token(p, SYNTAX_CHOICE);
    node->body = first;
    node->value = disjunction(p);
    expect(p, TOKEN_ELSE);
    node->otherwise = expression(p);
    return node;
}

static Syntax *expression(Parser *p) { return nested(p, conditional); }

/* ---- Statements ---- */

static Syntax *assignment_or_expression(Parser *p) {
    Syntax *first = expressions(p);
    if (sees(p, TOKEN_UPDATE)) {
        if (first->kind != SYNTAX_INDEX && first->kind != SYNTAX_NAME)
            REJECT(p, first->at, "only a name or an item can be updated");
        Syntax *node = make(p, SYNTAX_UPDATE, p->token.at);
        node->op = take(p).update;
        node->target = first;
        node->value = expressions(p);
        declare_target(p, p->scope, first);
        return node;
    }
    if (!sees(p, TOKEN_COLON) && !sees(p, TOKEN_ASSIGN)) return first;
    Syntax *node = make(p, SYNTAX_ASSIGN, first->at), **tail = &node->items;
    if (accept(p, TOKEN_COLON)) node->annotation = expression(p);
    node->value = first;
    do {
        expect(p, TOKEN_ASSIGN);
        declare_target(p, p->scope, node->value);
        APPEND(tail, node->value);
        node->value = expressions(p);
    } while (sees(p, TOKEN_ASSIGN));
    return node;
}

static Syntax *module_name(Parser *p, const char **first) {
    Syntax *node = make(p, SYNTAX_IMPORT, p->token.at);
    Text text = {.arena = p->arena};
    text_printf(&text, "%s", *first = name(p));
    while (accept(p, TOKEN_DOT)) text_printf(&text, ".%s", name(p));
    node->text = text.at;
    return node;
}

/* An assignment of modules, or of their members, to names. */
static Syntax *import_statement(Parser *p) {
    Syntax *node = make_from_token(p, SYNTAX_ASSIGN), *from = NULL;
    const char *bound = NULL;
    if (node->op == TOKEN_FROM) {
        from = module_name(p, &bound);
        expect(p, TOKEN_IMPORT);
        if (sees(p, TOKEN_STAR)) REJECT(p, p->token.at, ".xir has no 'import *': name what you need");
    }
    node->items = make(p, SYNTAX_TUPLE, node->at), node->value = make(p, SYNTAX_TUPLE, node->at);
    Syntax **names = &node->items->items, **values = &node->value->items;
    bool bracketed = from && accept(p, TOKEN_OPEN_ROUND);
    do {
        Syntax *target = make(p, SYNTAX_NAME, p->token.at);
        Syntax *value = from ? make(p, SYNTAX_ATTRIBUTE, p->token.at) : module_name(p, &bound);
        if (from) value->target = from, value->text = bound = name(p);
        if (accept(p, TOKEN_AS)) {
            bound = name(p);
        } else if (!from) {
            Syntax *outermost = make(p, SYNTAX_IMPORT, target->at);
            outermost->text = bound, outermost->value = value, value = outermost;
        }
        declare(p, p->scope, target->text = bound);
        APPEND(names, target), APPEND(values, value);
    } while (accept(p, TOKEN_COMMA) && !sees(p, TOKEN_CLOSE_ROUND));
    if (bracketed) expect(p, TOKEN_CLOSE_ROUND);
    return node;
}

static Syntax *outer_names(Parser *p) {
    Syntax *node = make_from_token(p, SYNTAX_JUMP);
    do {
        const char *variable = name(p);
        if (p->in_function && map_get(&p->scope->slots, variable, strlen(variable)))
            REJECT(p, node->at, "'%s' is assigned before it is declared %s", variable,
                   token_spelling(node->op));
        if (p->in_function) *map_slot(p->arena, &p->scope->outer, variable, strlen(variable)) = node->op;
    } while (accept(p, TOKEN_COMMA));
    node->op = TOKEN_PASS;
    return node;
}

/* `del x[k]` is x.pop(k). A name is only looked up: its value costs nothing. */
static Syntax *del_statement(Parser *p) {
    Syntax *node = make_from_token(p, SYNTAX_TUPLE), **tail = &node->items;
    do {
        Syntax *target = primary(p);
        if (target->kind == SYNTAX_INDEX) {
            Syntax *pop = make(p, SYNTAX_ATTRIBUTE, target->at);
            pop->target = target->target, pop->text = "pop";
            *target = (Syntax){SYNTAX_CALL, .at = target->at, .target = pop, .items = target->value};
        }
        APPEND(tail, target);
    } while (accept(p, TOKEN_COMMA));
    return node;
}

static Syntax *simple_statement(Parser *p) {
    TokenKind kind = p->token.kind;
    if (kind == TOKEN_IMPORT || kind == TOKEN_FROM) return import_statement(p);
    if (kind == TOKEN_GLOBAL || kind == TOKEN_NONLOCAL) return outer_names(p);
    if (kind == TOKEN_DEL) return del_statement(p);
    if (kind == TOKEN_RETURN && !p->in_function) REJECT(p, p->token.at, "'return' is outside a function");
    if ((kind == TOKEN_BREAK || kind == TOKEN_CONTINUE) && !p->in_loop)
        REJECT(p, p->token.at, "'%s' is outside a loop", token_spelling(kind));
    if (kind == TOKEN_RETURN || kind == TOKEN_BREAK || kind == TOKEN_CONTINUE || kind == TOKEN_PASS) {
        Syntax *node = make_from_token(p, SYNTAX_JUMP);
        if (kind == TOKEN_RETURN && starts_expression(p)) node->value = expressions(p);
        return node;
    }
    if (kind != TOKEN_ASSERT && kind != TOKEN_RAISE) return assignment_or_expression(p);
    Syntax *node = make_from_token(p, SYNTAX_ASSERT);
    if (kind == TOKEN_ASSERT) node->value = expression(p);
    if (kind == TOKEN_RAISE || accept(p, TOKEN_COMMA)) node->otherwise = expression(p);
    return node;
}

static Syntax *simple_statements(Parser *p) {
    Syntax *list = NULL, **tail = &list;
    do APPEND(tail, simple_statement(p));
    while (accept(p, TOKEN_SEMICOLON) && !sees(p, TOKEN_NEWLINE));
    expect(p, TOKEN_NEWLINE);
    return list;
}

static Syntax *if_statement(Parser *p) {
    Syntax *first = NULL, **link = &first;
    do {
        Syntax *node = *link = make_from_token(p, SYNTAX_IF);
        node->value = expression(p);
        node->body = nested(p, block);
        link = &node->otherwise;
    } while (sees(p, TOKEN_ELIF));
    if (accept(p, TOKEN_ELSE)) *link = nested(p, block);
    return first;
}

static Syntax *loop_statement(Parser *p) {
    Syntax *node = sees(p, TOKEN_FOR) ? loop_head(p, p->scope) : make_from_token(p, SYNTAX_WHILE);
    bool in_loop = p->in_loop;
    node->value = tuple_from(p, star_expression(p), expression);
    p->in_loop = true;
    node->body = nested(p, block);
    p->in_loop = in_loop;
    return node;
}

static Syntax *with_statement(Parser *p) {
    Syntax *node = make_from_token(p, SYNTAX_WITH);
    node->value = expressions(p);
    if (sees(p, TOKEN_AS)) REJECT(p, p->token.at, "a scope has no value to name with 'as'");
    node->body = nested(p, block);
    return node;
}

/* Most of a built-in module is never called. A def at its top ends before the next line that is not indented.
 */
static void skip_body(Parser *p, Scope *scope) {
    const char *end = p->token.start;
    do end = strchr(end + 1, '\n');
    while (end[1] == ' ' || end[1] == '\n');
    scope->unparsed = p->token.start;
    scope->unparsed_length = end - p->token.start;
    p->lexer.next = end;
    expect(p, TOKEN_COLON);
    expect(p, TOKEN_NEWLINE);
}

/* An assignment of the function to its name. */
static Syntax *function_definition(Parser *p) {
    Syntax *node = make_from_token(p, SYNTAX_ASSIGN);
    node->items = make(p, SYNTAX_NAME, p->token.at);
    node->items->text = name(p);
    declare_target(p, p->scope, node->items);
    expect(p, TOKEN_OPEN_ROUND);
    node->value = function_head(p, node->items->at, node->items->text, TOKEN_CLOSE_ROUND);
    if (accept(p, TOKEN_ARROW)) expression(p);
    if (p->in_library && !p->in_function) {
        skip_body(p, node->value->scope);
        return node;
    }

    Scope *scope = p->scope;
    bool in_function = p->in_function, in_loop = p->in_loop;
    p->scope = node->value->scope, p->in_function = true, p->in_loop = false;
    node->value->body = nested(p, block);
    p->scope = scope, p->in_function = in_function, p->in_loop = in_loop;
    return node;
}

static Syntax *decorated(Parser *p) {
    if (sees(p, TOKEN_DEF)) return function_definition(p);
    if (!sees(p, TOKEN_AT)) expected(p, "'def'");
    Syntax *call = make_from_token(p, SYNTAX_CALL);
    call->target = expression(p);
    expect(p, TOKEN_NEWLINE);
    Syntax *node = nested(p, decorated);
    call->items = node->value, node->value = call;
    return node;
}

static Syntax *statement(Parser *p) {
    switch (p->token.kind) {
    case TOKEN_IF: return if_statement(p);
    case TOKEN_FOR:
    case TOKEN_WHILE: return loop_statement(p);
    case TOKEN_WITH: return with_statement(p);
    case TOKEN_DEF:
    case TOKEN_AT: return decorated(p);
    default: return simple_statements(p);
    }
}

static Syntax *statements(Parser *p, TokenKind close) {
    Syntax *list = NULL, **tail = &list;
    while (!accept(p, close))
        for (*tail = statement(p); *tail;) tail = &(*tail)->next;
    return list;
}

static Syntax *block(Parser *p) {
    expect(p, TOKEN_COLON);
    if (!accept(p, TOKEN_NEWLINE)) return simple_statements(p);
    expect(p, TOKEN_INDENT);
    return statements(p, TOKEN_DEDENT);
}

static Syntax *parse_module(Parser p) {
    Syntax *module = make_from_token(&p, SYNTAX_FUNCTION);
    module->scope = p.scope = NEW(p.arena, Scope, 1);
    module->body = statements(&p, TOKEN_END);
    return module;
}

Syntax *xir_parse_module(Arena *arena, const Source *source, Location *blame) {
    return parse_module((Parser){arena, lexer_new(arena, source, blame)});
}

Syntax *xir_parse_library(Arena *arena, const char *text) {
    return parse_module((Parser){arena, lexer_new(arena, &(Source){"", text, strlen(text)}, &(Location){0}),
                                 .in_library = true});
}

void xir_parse_body(Arena *arena, Syntax *function) {
    Scope *scope = function->scope;
    Source body = {"", scope->unparsed, scope->unparsed_length};
    Parser p = {arena, lexer_new(arena, &body, &(Location){0}), .scope = scope, .in_function = true,
                .in_library = true};
    take(&p);
    function->body = block(&p);
}

Syntax *xir_parse_arguments(Arena *arena, const char *text, Location *blame) {
    Parser p = {.arena = arena, .lexer = lexer_new(arena, &(Source){"", text, strlen(text)}, blame)};
    p.lexer.lone_expression = true;
    Syntax *call = make_from_token(&p, SYNTAX_CALL);
    call->items = arguments(&p, TOKEN_END);
    return call;
}
