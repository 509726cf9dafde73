/* The tokens of .xir, which are Python's. */
#pragma once

#include "frontend/source.h"

/* X(enum, spelling). Among marks, a longer one comes before any that it begins with. */
// clang-format off
#define MARKS(X)                                                                                             \
    X(ELLIPSIS, "...") X(POWER, "**") X(FLOOR_DIVIDE, "//") X(SHIFT_LEFT, "<<") X(SHIFT_RIGHT, ">>")         \
    X(LESS_EQUAL, "<=") X(GREATER_EQUAL, ">=") X(EQUAL, "==") X(NOT_EQUAL, "!=") X(ARROW, "->")              \
    X(LESS, "<") X(GREATER, ">") X(PLUS, "+") X(MINUS, "-") X(STAR, "*") X(SLASH, "/") X(PERCENT, "%")       \
    X(AT, "@") X(AMPERSAND, "&") X(BAR, "|") X(CARET, "^") X(TILDE, "~") X(ASSIGN, "=") X(DOT, ".")          \
    X(COMMA, ",") X(COLON, ":") X(SEMICOLON, ";") X(OPEN_ROUND, "(") X(CLOSE_ROUND, ")")                     \
    X(OPEN_SQUARE, "[") X(CLOSE_SQUARE, "]") X(OPEN_CURLY, "{") X(CLOSE_CURLY, "}") X(BANG, "!")
#define KEYWORDS(X)                                                                                          \
    X(AND, "and") X(ASSERT, "assert") X(BREAK, "break") X(CONTINUE, "continue") X(DEF, "def")                \
    X(ELIF, "elif") X(ELSE, "else") X(FALSE, "False") X(FOR, "for") X(IF, "if") X(IN, "in") X(IS, "is")      \
    X(LAMBDA, "lambda") X(NONE, "None") X(NOT, "not") X(OR, "or") X(PASS, "pass") X(RETURN, "return")        \
    X(TRUE, "True") X(WITH, "with") X(WHILE, "while") X(IMPORT, "import") X(FROM, "from") X(AS, "as")      \
    X(RAISE, "raise") X(DEL, "del") X(GLOBAL, "global") X(NONLOCAL, "nonlocal")

#define TOKEN_ENUM(id, spelling) TOKEN_##id,
typedef enum {
    TOKEN_END, TOKEN_NEWLINE, TOKEN_INDENT, TOKEN_DEDENT,
    TOKEN_NAME, TOKEN_INT, TOKEN_FLOAT, TOKEN_IMAGINARY, TOKEN_STRING,
    TOKEN_UPDATE,               /* += and its like */
    TOKEN_NOT_IN, TOKEN_IS_NOT, /* joined by the parser */
    MARKS(TOKEN_ENUM) KEYWORDS(TOKEN_ENUM) TOKEN_COUNT
} TokenKind;
#undef TOKEN_ENUM
// clang-format on

typedef struct {
    TokenKind kind;
    Location at;
    const char *start, *end; /* of a string, what is between its quotes */
    TokenKind update;        /* TOKEN_PLUS for += */
    bool raw, formatted;     /* a string's prefixes */
    __int128 integer;
    double real;
} Token;

typedef struct {
    Arena *arena;
    Location *blame; /* set before any failure */
    const char *next, *end, *line_start;
    int line;
    int file;             /* the source's, which a token has as the `scope` of its place */
    bool lone_expression; /* line ends and indentation mean nothing */
    bool mid_line;
    int dedents;
    VEC(Token) indents, brackets;
    Text digits; /* of the latest number */
} Lexer;

Lexer lexer_new(Arena *arena, const Source *source, Location *blame);
Token lexer_next(Lexer *lexer);

/* Appends a string's character or escape sequence at `c`, and returns what follows it. */
const char *lexer_unescape(Text *text, const char *c, bool raw);

const char *token_spelling(TokenKind kind);

#define SYNTAX_ERROR(lexer, where, ...) (*(lexer)->blame = (where), fail(XJ_INVALID_PROGRAM, __VA_ARGS__))
