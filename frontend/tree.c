/* Trees: tuples, lists and dicts of arrays, taken apart and put together as JAX does. */
#include "frontend/library.h"

#include <stdlib.h>
#include <string.h>

/* A list may hold itself, or one sub-tree many times over. */
enum { MAX_TREE_PARTS = 10000000 };

typedef struct {
    GraphBuilder *b;
    const char *what;
    bool spread; /* whether a leaf, or None, stands for each leaf of the part that it meets */
    Items found;
    int visited;
} Walk;

static bool is_branch(Object x) { return is_sequence(x) || x.kind == KIND_DICT; }

static int compare_keys(const void *left, const void *right) {
    const Object *x = left, *y = right;
    if (x->kind == KIND_STRING && y->kind == KIND_STRING) return strcmp(x->string, y->string);
    if (is_number(*x) && is_number(*y))
        return (as_real(*x, "") > as_real(*y, "")) - (as_real(*x, "") < as_real(*y, ""));
    if (x->kind != KIND_TUPLE || y->kind != KIND_TUPLE) return (int)x->kind - (int)y->kind;
    for (int i = 0; i < x->items->count && i < y->items->count; i++) {
        int order = compare_keys(&x->items->at[i], &y->items->at[i]);
        if (order) return order;
    }
    return x->items->count - y->items->count;
}

static Items sorted_keys(GraphBuilder *b, const Dict *dict) {
    Items keys = *object_items(b, KIND_LIST, dict->keys.at, dict->keys.count).items;
    if (keys.count) qsort(keys.at, keys.count, sizeof *keys.at, compare_keys);
    return keys;
}

static void match(Walk *walk, Object like, Object tree, int depth);

static void match_dict(Walk *walk, Object like, Object tree, int depth) {
    Items keys = sorted_keys(walk->b, like.dict);
    FOR_EACH(key, keys) {
        const Object *part = dict_find(walk->b, tree.dict, *key);
        if (!part) FAIL("%s has a dict whose keys lack %s", walk->what, object_text(*key).at);
        match(walk, *dict_find(walk->b, like.dict, *key), *part, depth + 1);
    }
}

static void match(Walk *walk, Object like, Object tree, int depth) {
    if (depth > MAX_NESTING || ++walk->visited > MAX_TREE_PARTS)
        fail(XJ_LIMIT_EXCEEDED, "a tree passes the limit of %d levels of nesting or %d parts", MAX_NESTING,
             MAX_TREE_PARTS);
    if (!is_branch(like) && walk->spread) {
        for (int n = tree_leaves(walk->b, tree).count; n > 0; n--) PUSH(walk->b->arena, walk->found, like);
    } else if (!is_branch(like) && !is_none(like)) {
        PUSH(walk->b->arena, walk->found, tree);
    } else if (is_sequence(like) && is_sequence(tree) && like.items->count == tree.items->count) {
        for (int i = 0; i < like.items->count; i++)
            match(walk, like.items->at[i], tree.items->at[i], depth + 1);
    } else if (like.kind == KIND_DICT && tree.kind == KIND_DICT &&
               like.dict->keys.count == tree.dict->keys.count) {
        match_dict(walk, like, tree, depth);
    } else if (!is_none(like) || !is_none(tree)) {
        FAIL("%s has %s where %s is expected", walk->what, object_text(tree).at, object_text(like).at);
    }
}

Items tree_match(GraphBuilder *b, Object like, Object tree, const char *what) {
    Walk walk = {.b = b, .what = what};
    match(&walk, like, tree, 0);
    return walk.found;
}

Items tree_spread(GraphBuilder *b, Object prefix, Object tree, const char *what) {
    Walk walk = {.b = b, .what = what, .spread = true};
    match(&walk, prefix, tree, 0);
    return walk.found;
}

Items tree_leaves(GraphBuilder *b, Object tree) { return tree_match(b, tree, tree, "a tree"); }

static Object rebuild(GraphBuilder *b, Object like, const Object **next) {
    if (is_sequence(like)) {
        Object sequence = object_items(b, like.kind, like.items->at, like.items->count);
        sequence.items->fields = like.items->fields;
        FOR_EACH(item, *sequence.items) *item = rebuild(b, *item, next);
        return sequence;
    }
    if (like.kind != KIND_DICT) return is_none(like) ? like : *(*next)++;
    Object dict = dict_new(b);
    Items keys = sorted_keys(b, like.dict);
    FOR_EACH(key, keys) dict_set(b, dict.dict, *key, rebuild(b, *dict_find(b, like.dict, *key), next));
    return dict;
}

Object tree_rebuild(GraphBuilder *b, Object like, const Object *leaves) { return rebuild(b, like, &leaves); }

Object tree_copy(GraphBuilder *b, Object tree) { return tree_rebuild(b, tree, tree_leaves(b, tree).at); }
