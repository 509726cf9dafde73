/* BERT's tokenizer, uncased, for ASCII text: other characters are kept as they are. */
#pragma once

#include <ctype.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PIECES = 1 << 16, MAX_PIECE = 100 };

/* Reads vocab.txt into the process's hash table. Returns whether it could. */
static int wordpiece_load(const char *path) {
    static char pieces[MAX_PIECES][MAX_PIECE];
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    hcreate(2 * (size_t)MAX_PIECES);
    for (int id = 0; id < MAX_PIECES && fscanf(file, "%99s", pieces[id]) == 1; id++)
        hsearch((ENTRY){pieces[id], pieces[id]}, ENTER);
    hsearch((ENTRY){"", pieces[0]}, ENTER);
    return !fclose(file);
}

/* Its line in vocab.txt, or -1. */
static int wordpiece_id(const char *piece) {
    ENTRY *found = hsearch((ENTRY){(char *)piece, NULL}, FIND), *first = hsearch((ENTRY){"", NULL}, FIND);
    return found ? (int)(((char *)found->data - (char *)first->data) / MAX_PIECE) : -1;
}

/* Appends the longest known start of the word, and so on; or [UNK] for it all. */
static int wordpiece_split(const char *word, int length, int32_t *ids, int count, int most) {
    for (int at = 0, first = count, taken = 0; at < length && count < most; at += taken) {
        int id = -1;
        for (taken = length - at; taken; taken--) {
            char piece[MAX_PIECE];
            snprintf(piece, sizeof piece, "%s%.*s", at ? "##" : "", taken, word + at);
            for (char *c = piece; *c; c++) *c = (char)tolower((unsigned char)*c);
            if ((id = wordpiece_id(piece)) >= 0) break;
        }
        if (id < 0) return ids[first] = wordpiece_id("[UNK]"), first + 1;
        ids[count++] = id;
    }
    return count;
}

/* Returns how many ids it made, at most `most`. */
static int wordpiece_encode(const char *text, int32_t *ids, int most) {
    int count = 0;
    ids[count++] = wordpiece_id("[CLS]");
    for (int length; *text; text += length ? length : 1) {
        const unsigned char *c = (const unsigned char *)text;
        for (length = 0; c[length] && !isspace(c[length]) && !ispunct(c[length]);) length++;
        if (ispunct(*c)) length = 1;
        count = wordpiece_split(text, length, ids, count, most - 1);
    }
    ids[count++] = wordpiece_id("[SEP]");
    return count;
}
