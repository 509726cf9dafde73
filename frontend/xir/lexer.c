/* Splits .xir text into tokens, with Python's rules for line ends and indentation. */
#include "frontend/xir/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SPELLING(id, spelling) [TOKEN_##id] = (spelling),
static const char *const spellings[TOKEN_COUNT] = {[TOKEN_END] = "the end of the text",
                                                   [TOKEN_NEWLINE] = "the end of the line",
                                                   [TOKEN_INDENT] = "an indented block",
                                                   [TOKEN_DEDENT] = "the end of the block",
                                                   [TOKEN_NAME] = "a name",
                                                   [TOKEN_STRING] = "a string",
                                                   MARKS(SPELLING) KEYWORDS(SPELLING)};

/* Python's other keywords, and what to write instead. */
static const struct {
    const char *word, *remedy;
} refused[] = {
    {"class", "keep values in a dict, or run the program under JAX_PLATFORMS=xjit"},
    {"try", "there are no exceptions"},
    {"except", "there are no exceptions"},
    {"finally", "there are no exceptions"},
    {"yield", "return a list"},
    {"async", "tracing is sequential"},
    {"await", "tracing is sequential"},
};

const char *token_spelling(TokenKind kind) { return spellings[kind]; }

Lexer lexer_new(Arena *arena, const Source *source, Location *blame) {
    const char *text = source->text;
    return (Lexer){arena, blame, text, text + source->length, text, 1, source->file, .digits.arena = arena};
}

static Location here(const Lexer *l) {
    return (Location){l->line, (int)(l->next - l->line_start) + 1, l->file};
}
static bool at_end(const Lexer *l) { return l->next >= l->end; }
static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static bool is_name_part(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool spells(const Token *token, const char *word) {
    size_t length = token->end - token->start;
    return *word == *token->start && !strncmp(word, token->start, length) && !word[length];
}

static void pass_line_end(Lexer *l) {
    l->next += l->next[0] == '\r' && l->next[1] == '\n' ? 2 : 1;
    l->line_start = l->next;
    l->line++;
}

/* Stops at a token, or at a line end that closes a statement. */
static void skip_blanks(Lexer *l) {
    bool joined = l->brackets.count || l->lone_expression || !l->mid_line;
    while (!at_end(l)) {
        char c = *l->next;
        if (c == ' ' || c == '\t' || c == '\f') {
            l->next++;
        } else if (c == '#') {
            while (!at_end(l) && !is_line_end(*l->next)) l->next++;
        } else if (c == '\\' && is_line_end(l->next[1])) {
            l->next++;
            pass_line_end(l);
        } else if (is_line_end(c) && joined) {
            pass_line_end(l);
        } else {
            return;
        }
    }
}

/* Indentation is compared as text, so the width of a tab never matters. */
static TokenKind indentation(Lexer *l) {
    Token margin = {.start = l->line_start, .end = at_end(l) ? l->line_start : l->next};
    ptrdiff_t width = margin.end - margin.start;
    for (;; l->indents.count--, l->dedents++) {
        Token open = l->indents.count ? l->indents.at[l->indents.count - 1] : (Token){0};
        ptrdiff_t open_width = open.end - open.start;
        if (open_width && memcmp(open.start, margin.start, MIN(width, open_width)) != 0)
            SYNTAX_ERROR(l, here(l), "this line mixes tabs and spaces differently from its block");
        if (width == open_width) return TOKEN_DEDENT;
        if (width < open_width) continue;
        if (l->dedents) SYNTAX_ERROR(l, here(l), "this line's indentation matches no enclosing block");
        PUSH(l->arena, l->indents, margin);
        return TOKEN_INDENT;
    }
}

static void scan_digits(Lexer *l, Text *digits, int base) {
    while (digit_value(l->next[*l->next == '_']) < base) {
        l->next += *l->next == '_';
        text_append(digits, l->next++, 1);
    }
}

/* Scans a fraction and an exponent, and says whether there was either. */
static bool scan_float_tail(Lexer *l, Text *digits) {
    const char *start = l->next;
    if (*l->next == '.') {
        text_append(digits, l->next++, 1);
        scan_digits(l, digits, 10);
    }
    if (tolower(*l->next) == 'e') {
        int marks = l->next[1] == '+' || l->next[1] == '-' ? 2 : 1;
        if (digit_value(l->next[marks]) < 10) {
            text_append(digits, l->next, marks);
            l->next += marks;
            scan_digits(l, digits, 10);
        }
    }
    return l->next > start;
}

static void scan_number(Lexer *l, Token *token) {
    int prefix = *l->next == '0' ? tolower(l->next[1]) : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    l->next += base == 10 ? 0 : 2;
    l->digits.length = 0;
    scan_digits(l, &l->digits, base);
    token->kind = base == 10 && scan_float_tail(l, &l->digits) ? TOKEN_FLOAT : TOKEN_INT;
    if (base == 10 && tolower(*l->next) == 'j') token->kind = TOKEN_IMAGINARY, l->next++;
    if (!l->digits.length || is_name_part(*l->next)) SYNTAX_ERROR(l, token->at, "this number is malformed");
    if (token->kind != TOKEN_INT) {
        token->real = strtod(l->digits.at, NULL);
        return;
    }
    for (const char *c = l->digits.at; *c; c++)
        if (__builtin_mul_overflow(token->integer, base, &token->integer) ||
            __builtin_add_overflow(token->integer, digit_value(*c), &token->integer))
            SYNTAX_ERROR(l, token->at, "this integer needs more than 128 bits; write it as a float");
    if (base == 10 && *token->start == '0' && token->integer)
        SYNTAX_ERROR(l, token->at, "an integer may not begin with 0; octal is written 0o17");
}

static void scan_string(Lexer *l, Token *token) {
    const char *quotes = l->next;
    int count = quotes[1] == quotes[0] && quotes[2] == quotes[0] ? 3 : 1;
    token->kind = TOKEN_STRING;
    token->start = l->next += count;
    for (bool escaped = false; at_end(l) || escaped || strncmp(l->next, quotes, count) != 0;) {
        if (at_end(l) || !*l->next || (is_line_end(*l->next) && count == 1 && !escaped))
            SYNTAX_ERROR(l, token->at, "this string is never closed");
        escaped = !escaped && *l->next == '\\';
        if (is_line_end(*l->next))
            pass_line_end(l);
        else
            l->next++;
    }
    token->end = l->next;
    l->next += count;
}

const char *lexer_unescape(Text *text, const char *c, bool raw) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    if (*c == '\r') {
        text_append(text, "\n", 1);
        return c + (c[1] == '\n' ? 2 : 1);
    }
    if (*c != '\\' || raw || !strchr("\\'\"abfnrtvxuU01234567\n\r", c[1])) {
        text_append(text, c, 1);
        return c + 1;
    }
    char letter = c[1];
    if (is_line_end(letter)) return c + (letter == '\r' && c[2] == '\n' ? 3 : 2);
    if (strchr(letters, letter)) {
        text_append(text, &meanings[strchr(letters, letter) - letters], 1);
        return c + 2;
    }
    int base = digit_value(letter) < 8 ? 8 : 16;
    int wanted = base == 8 ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    unsigned code = 0;
    for (c += base == 8 ? 1 : 2; wanted && digit_value(*c) < base; wanted--)
        code = code * base + digit_value(*c++);
    if ((wanted && base == 16) || !code || code > 0x10FFFF)
        fail(XJ_INVALID_PROGRAM, "this string has a malformed or null escape sequence");
    text_append_utf8(text, code);
    return c;
}

static bool is_quote(char c) { return c == '"' || c == '\''; }

/* A letter outside ASCII, as far as UTF-8's first byte tells: from Latin to Arabic, or CJK. Punctuation
 * that looks like ours (curly quotes, a minus sign, a no-break space) is none of these. */
static int foreign_letter_bytes(const char *c) {
    unsigned char lead = *c;
    int bytes = lead >= 0xC3 && lead <= 0xDF                                     ? 2
                : lead == 0xE0 || lead == 0xE1 || (lead >= 0xE4 && lead <= 0xED) ? 3
                                                                                 : 0;
    for (int i = 1; i < bytes; i++)
        if ((c[i] & 0xC0) != 0x80) return 0;
    return bytes;
}

static void scan_word(Lexer *l, Token *token) {
    while (is_name_part(*l->next) || foreign_letter_bytes(l->next))
        l->next += MAX(foreign_letter_bytes(l->next), 1);
    token->end = l->next;
    size_t length = token->end - token->start;
    if (is_quote(*l->next) && length <= 2 && strspn(token->start, "fFrR") == length) {
        token->raw = strcspn(token->start, "rR\"'") < length;
        token->formatted = strcspn(token->start, "fF\"'") < length;
        scan_string(l, token);
        return;
    }
    token->kind = TOKEN_NAME;
    for (TokenKind kind = TOKEN_AND; kind < TOKEN_COUNT; kind++)
        if (spells(token, spellings[kind])) token->kind = kind;
    for (int i = 0; i < COUNT_OF(refused); i++)
        if (spells(token, refused[i].word))
            SYNTAX_ERROR(l, token->at, ".xir has no '%s': %s", refused[i].word, refused[i].remedy);
}

static void match_brackets(Lexer *l, const Token *token) {
    TokenKind kind = token->kind;
    if (kind == TOKEN_OPEN_ROUND || kind == TOKEN_OPEN_SQUARE || kind == TOKEN_OPEN_CURLY) {
        PUSH(l->arena, l->brackets, *token);
    } else if (kind == TOKEN_CLOSE_ROUND || kind == TOKEN_CLOSE_SQUARE || kind == TOKEN_CLOSE_CURLY) {
        if (!l->brackets.count) SYNTAX_ERROR(l, token->at, "this '%s' closes nothing", spellings[kind]);
        const Token *open = &l->brackets.at[--l->brackets.count];
        if (open->kind + 1 != kind)
            SYNTAX_ERROR(l, token->at, "this '%s' does not match the '%s' on line %d", spellings[kind],
                         spellings[open->kind], open->at.line);
    }
}

static void scan_mark(Lexer *l, Token *token) {
    TokenKind kind = TOKEN_ELLIPSIS;
    while (kind < TOKEN_AND &&
           (*spellings[kind] != *l->next || strncmp(spellings[kind], l->next, strlen(spellings[kind])) != 0))
        kind++;
    if (kind == TOKEN_AND && isgraph((unsigned char)*l->next))
        SYNTAX_ERROR(l, token->at, "unexpected character '%c'", *l->next);
    if (kind == TOKEN_AND)
        SYNTAX_ERROR(l, token->at,
                     "unexpected byte 0x%02X: code is UTF-8 text, with ASCII spaces and punctuation",
                     (unsigned char)*l->next);
    l->next += strlen(spellings[kind]);
    token->kind = kind;
    bool arithmetic =
        (kind >= TOKEN_POWER && kind <= TOKEN_SHIFT_RIGHT) || (kind >= TOKEN_PLUS && kind <= TOKEN_CARET);
    if (arithmetic && *l->next == '=') {
        token->kind = TOKEN_UPDATE;
        token->update = kind;
        l->next++;
    }
    match_brackets(l, token);
}

/* The token that layout alone gives here, or TOKEN_NAME if there is none. */
static TokenKind layout(Lexer *l) {
    if (at_end(l) && l->brackets.count) {
        const Token *open = &l->brackets.at[l->brackets.count - 1];
        SYNTAX_ERROR(l, open->at, "this '%s' is never closed", spellings[open->kind]);
    }
    if (l->lone_expression) return at_end(l) ? TOKEN_END : TOKEN_NAME;
    if (!l->mid_line) {
        l->mid_line = !at_end(l);
        if (indentation(l) == TOKEN_INDENT) return TOKEN_INDENT;
    }
    if (l->dedents) {
        l->dedents--;
        return TOKEN_DEDENT;
    }
    if (!at_end(l) && !is_line_end(*l->next)) return TOKEN_NAME;
    TokenKind kind = l->mid_line ? TOKEN_NEWLINE : TOKEN_END;
    l->mid_line = false;
    return kind;
}

Token lexer_next(Lexer *l) {
    skip_blanks(l);
    Token token = {.kind = layout(l), .at = here(l), .start = l->next, .end = l->next};
    if (token.kind != TOKEN_NAME) return token;
    if (digit_value(l->next[*l->next == '.']) < 10)
        scan_number(l, &token);
    else if (is_quote(*l->next))
        scan_string(l, &token);
    else if (is_name_part(*l->next) || foreign_letter_bytes(l->next))
        scan_word(l, &token);
    else
        scan_mark(l, &token);
    if (token.kind != TOKEN_STRING) token.end = l->next;
    return token;
}
