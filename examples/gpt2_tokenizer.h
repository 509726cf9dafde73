/* GPT-2's byte-pair encoding, for gpt2.c. merges.txt defines it all: the first 256 tokens are the bytes, each
 * line joins two tokens into the next, and the last token ends a text. */
#pragma once

#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { BYTE_TOKENS = 256, END_OF_TEXT = 50256, MAX_TOKEN = 512 };

/* In merges.txt each byte is spelt as one visible character. */
typedef struct {
    char *spellings[END_OF_TEXT];
    int parts[END_OF_TEXT][2]; /* of a joined token; or first, the byte itself */
    int token_of_byte[BYTE_TOKENS];
    struct hsearch_data places; /* a spelling's place in `spellings` */
} Tokenizer;

static bool add_spelling(Tokenizer *t, int token, const char *first, const char *second) {
    ENTRY *added;
    if (asprintf(&t->spellings[token], "%s%s", first, second) < 0) return false;
    return hsearch_r((ENTRY){t->spellings[token], &t->spellings[token]}, ENTER, &added, &t->places);
}

/* Or -1. */
static int token_spelt(Tokenizer *t, char *spelling) {
    ENTRY *found;
    return hsearch_r((ENTRY){spelling, NULL}, FIND, &found, &t->places)
               ? (int)((char **)found->data - t->spellings)
               : -1;
}

/* Visible bytes come first, and spell themselves; the others are spelt from U+0100 on. */
static bool add_byte_tokens(Tokenizer *t) {
    int token = 0, spare = 0x100;
    for (int pass = 0; pass < 2; pass++)
        for (int byte = 0; byte < BYTE_TOKENS; byte++) {
            bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
            if (visible != (pass == 0)) continue;
            int code = visible ? byte : spare++;
            char narrow[] = {(char)code, 0};
            char wide[] = {(char)(0xC0 | code >> 6), (char)(0x80 | (code & 0x3F)), 0};
            t->parts[token][0] = byte;
            t->token_of_byte[byte] = token;
            if (!add_spelling(t, token++, code < 0x80 ? narrow : wide, "")) return false;
        }
    return true;
}

/* `t` starts zeroed. Returns false if the file is not GPT-2's. */
static bool tokenizer_read(Tokenizer *t, FILE *merges) {
    char first[MAX_TOKEN], second[MAX_TOKEN];
    if (!hcreate_r((size_t)2 * END_OF_TEXT, &t->places) || !add_byte_tokens(t) ||
        !fgets(first, sizeof first, merges))
        return false;
    for (int token = BYTE_TOKENS; token < END_OF_TEXT; token++) {
        if (fscanf(merges, "%511s %511s", first, second) != 2) return false;
        t->parts[token][0] = token_spelt(t, first);
        t->parts[token][1] = token_spelt(t, second);
        if (t->parts[token][0] < 0 || t->parts[token][1] < 0 || !add_spelling(t, token, first, second))
            return false;
    }
    return true;
}

static void tokenizer_free(Tokenizer *t) {
    hdestroy_r(&t->places);
    for (int token = 0; token < END_OF_TEXT; token++) free(t->spellings[token]);
}

static void print_token(const Tokenizer *t, int token) {
    if (token < BYTE_TOKENS) {
        putchar(t->parts[token][0]);
        return;
    }
    print_token(t, t->parts[token][0]);
    print_token(t, t->parts[token][1]);
}

typedef enum { NOTHING, SPACE, LETTER, DIGIT, OTHER } CharacterClass;

/* The locale, which must be a UTF-8 one, stands in for Unicode's tables; the two differ on a few marks and
 * numerals outside ASCII. */
static CharacterClass classify(const char *text, size_t *bytes) {
    wchar_t c;
    *bytes = mbrtowc(&c, text, strnlen(text, 4), &(mbstate_t){0});
    if (!*text) return NOTHING;
    if (*bytes > 4) {
        *bytes = 1;
        return OTHER;
    }
    return iswspace(c) || c == 0xA0 ? SPACE : iswdigit(c) ? DIGIT : iswalpha(c) ? LETTER : OTHER;
}

/* A word is a contraction, or a run of one class with the space before it. Tokens never span words. */
static size_t word_bytes(const char *text) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof contractions / sizeof *contractions; i++)
        if (!strncmp(text, contractions[i], strlen(contractions[i]))) return strlen(contractions[i]);
    size_t bytes, last = 0, end = *text == ' ' && classify(text + 1, &bytes) > SPACE;
    CharacterClass class = classify(text + end, &bytes);
    for (; classify(text + end, &bytes) == class; end += bytes) last = end;
    return class == SPACE && text[end] && last ? last : end;
}

/* Joins neighbours, earliest merge first, and returns how many tokens are left. */
static int merge_word(Tokenizer *t, int32_t *tokens, int count) {
    for (;; count--) {
        int best = END_OF_TEXT, at = -1;
        for (int i = 0; i + 1 < count; i++) {
            char joined[4 * MAX_TOKEN];
            (void)snprintf(joined, sizeof joined, "%s%s", t->spellings[tokens[i]],
                           t->spellings[tokens[i + 1]]);
            int token = token_spelt(t, joined);
            if (token >= 0 && token < best && t->parts[token][0] == tokens[i]) best = token, at = i;
        }
        if (at < 0) return count;
        tokens[at] = best;
        memmove(tokens + at + 1, tokens + at + 2, (count - at - 2) * sizeof *tokens);
    }
}

/* `tokens` has room for one for each byte. Returns how many there are. */
static int tokenize(Tokenizer *t, const char *text, int32_t *tokens) {
    int count = 0;
    while (*text) {
        int bytes = (int)word_bytes(text);
        for (int i = 0; i < bytes; i++) tokens[count + i] = t->token_of_byte[(unsigned char)*text++];
        count += merge_word(t, tokens + count, bytes);
    }
    return count;
}
