/* The scopes of a traced graph, as text. */
#include "ir/traced.h"

const char *scope_path(Arena *arena, const Traced *traced, int scope, bool named) {
    VEC(const char *) names = {0};
    for (; scope; scope = traced->scopes.at[scope - 1].outer)
        if ((traced->scopes.at[scope - 1].kind == SCOPE_NAMED) == named)
            PUSH(arena, names, traced->scopes.at[scope - 1].name);
    Text path = {.arena = arena};
    while (names.count--)
        text_printf(&path, "%s%s", names.at[names.count], !names.count ? "" : named ? "/" : " > ");
    return path.at ?: "";
}
