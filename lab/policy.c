/* Policy files: reading them, matching their rules to sites, and writing them. */
#include "base/scanner.h"
#include "lab/sites.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { VERSION = 1, MAX_BYTES = 16 << 20 };

typedef struct {
    const char *scope, *weight, *line; /* patterns; NULL matches all */
    Policy policy;
    int file_line;
    atomic_bool matched;
} PolicyRule;

struct xj_policy {
    Arena *arena;
    const char *path;
    VEC(PolicyRule) rules;
};

/* ---- Reading. A scanner's context is the start of the text. ---- */

static int line_of(const Scanner *s) {
    int line = 1;
    for (const char *c = s->context; c < s->at; c++) line += *c == '\n';
    return line;
}

static _Noreturn void refuse(const Scanner *s, const char *why) {
    fail(XJ_INVALID_FILE, "%s:%d: %s", s->path, line_of(s), phrase_printf("%s", why).at);
}

static void expected(const Scanner *s, const char *what) {
    refuse(s, phrase_printf("expected %s: a policy is JSON in UTF-8, such as {\"rules\": [{\"scope\": "
                            "\"layer3\", \"precision\": \"bf16\"}]}",
                            what)
                  .at);
}

static xj_status read_member(Scanner *s, PolicyRule *rule) {
    const char *key = scan_key(s);
    const char *value = scan_sees(s, "\"") || strcmp(key, "line") != 0
                            ? scan_string(s)
                            : arena_printf(s->arena, "%ld", scan_natural(s));
    if (!strcmp(key, "precision")) return xj_precision_parse(value, &rule->policy.precision);
    if (!strcmp(key, "math")) return xj_math_parse(value, &rule->policy.math);
    if (!strcmp(key, "compute")) return xj_compute_parse(value, &rule->policy.compute);
    if (!strcmp(key, "fusion")) return xj_fusion_parse(value, &rule->policy.fusion);
    const char **pattern = !strcmp(key, "scope")    ? &rule->scope
                           : !strcmp(key, "weight") ? &rule->weight
                           : !strcmp(key, "line")   ? &rule->line
                                                    : NULL;
    if (pattern) *pattern = value;
    if (pattern || !strcmp(key, "note")) return XJ_OK;
    return set_error(
        XJ_INVALID_FILE,
        "a rule has no \"%s\": it takes scope, weight, line, precision, math, compute, fusion and note", key);
}

static void read_rules(Scanner *s, xj_policy *policy) {
    for (bool more = scan_first(s, "[", "]"); more; more = scan_next(s, "]")) {
        bool has_member = scan_first(s, "{", "}");
        PolicyRule rule = {.file_line = line_of(s)};
        for (; has_member; has_member = scan_next(s, "}"))
            if (read_member(s, &rule)) refuse(s, xj_last_error());
        if (!memcmp(&rule.policy, &(Policy){0}, sizeof(Policy)))
            refuse(s, "this rule sets nothing: give it a precision, math, compute or fusion");
        PUSH(policy->arena, policy->rules, rule);
    }
}

static void read_policy(xj_policy *policy) {
    Arena *scratch = arena_new(policy->arena);
    char *text = NEW(scratch, char, MAX_BYTES);
    FILE *file = fopen(policy->path, "rbe");
    size_t length = file ? fread(text, 1, MAX_BYTES, file) : 0;
    int error = !file || ferror(file) ? errno : length == MAX_BYTES ? EFBIG : 0;
    if (file) fclose(file);
    if (error) fail(XJ_IO_ERROR, "cannot read %s: %s", policy->path, strerror(error));

    Scanner s = {policy->arena, policy->path, text, text + length, expected, text};
    scan_accept(&s, "\xEF\xBB\xBF");
    for (bool more = scan_first(&s, "{", "}"); more; more = scan_next(&s, "}")) {
        const char *key = scan_key(&s);
        if (!strcmp(key, "rules"))
            read_rules(&s, policy);
        else if (!strcmp(key, "note"))
            scan_string(&s);
        else if (strcmp(key, "version") != 0)
            refuse(&s, phrase_printf("a policy has no \"%s\": it takes version, note and rules", key).at);
        else if (scan_natural(&s) != VERSION)
            refuse(&s, "this xjit reads version 1 of policies: use a newer one");
    }
    if (scan_accept(&s, "") && s.at < s.end) expected(&s, "the end");
    arena_free(scratch);
}

xj_status xj_policy_load(const char *path, xj_policy **policy) {
    if (policy) *policy = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        REQUIRE_ARGUMENT(path), REQUIRE_ARGUMENT(policy);
        xj_policy *made = NEW(arena, xj_policy, 1);
        *made = (xj_policy){arena, arena_printf(arena, "%s", path)};
        read_policy(made);
        *policy = made;
    }
    return status;
}

void xj_policy_free(xj_policy *policy) {
    if (policy) arena_free(policy->arena);
}

/* ---- Matching ---- */

/* Only * and ? are special: brackets are common in names. `before` and `after` are put around the pattern. */
static bool matches(Arena *arena, const char *before, const char *pattern, const char *after,
                    const char *name) {
    Text escaped = {.arena = arena};
    for (const char *c = pattern; *c; c++) text_printf(&escaped, *c == '[' || *c == '\\' ? "\\%c" : "%c", *c);
    return !fnmatch(arena_printf(arena, "%s%s%s", before, escaped.at ?: "", after), name, 0);
}

/* A scope may be any run of the names around a site, and a line the last of its calls, with or without a
 * column. */
static bool rule_matches(Arena *arena, const PolicyRule *rule, const Site *site) {
    if (rule->weight && !(*site->weight && matches(arena, "", rule->weight, "", site->weight))) return false;
    if (rule->scope && !matches(arena, "*/", rule->scope, "/*", arena_printf(arena, "/%s/", site->scope)))
        return false;
    if (!rule->line) return true;
    const char *place = arena_printf(arena, "> %s", site->place);
    return matches(arena, "*> ", rule->line, "", place) || matches(arena, "*> ", rule->line, ":*", place);
}

static void give_policies(const Sites *sites, Graph *g) {
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        const Graph *inner[] = {node->attrs->body, node->attrs->test, node->attrs->otherwise};
        for (int i = 0; i < COUNT_OF(inner); i++)
            if (inner[i]) give_policies(sites, (Graph *)inner[i]);
        const Site *site = site_of(sites, node);
        if (site) graph_inherit_policy(g, id, site->policy);
    }
}

xj_status xj_policy_apply(xj_policy *policy, xj_graph *graph) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(policy);
        Sites sites = find_sites(arena, graph, SITES_ALL);
        FOR_EACH(site, sites) {
            Arena *scratch = arena_new(arena);
            FOR_EACH(rule, policy->rules) {
                if (!rule_matches(scratch, rule, site)) continue;
                site->policy = policy_inherit(rule->policy, site->policy);
                rule->matched = true;
            }
            arena_free(scratch);
        }
        give_policies(&sites, traced_of(graph)->graph);
    }
    return status;
}

xj_status xj_policy_check(const xj_policy *policy) {
    if (!policy) return set_error(XJ_INVALID_ARGUMENT, "the policy is NULL");
    Phrase lines = {""};
    FOR_EACH(rule, policy->rules)
        if (!rule->matched) lines = phrase_printf("%s%s%d", lines.at, *lines.at ? ", " : "", rule->file_line);
    if (!*lines.at) return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT,
                     "%s: nothing matches the %s %s; `xjit compare --blame` names the sites", policy->path,
                     strchr(lines.at, ',') ? "rules on lines" : "rule on line", lines.at);
}

/* ---- Writing ---- */

static bool is_safe(Arena *arena, const PolicyRule *rule, Sites sites) {
    FOR_EACH(site, sites)
        if (site->policy.precision != rule->policy.precision && rule_matches(arena, rule, site)) return false;
    return true;
}

/* Lines move as a program is edited, so a rule names as few as tell its site from those that differ. */
static PolicyRule rule_for(Arena *arena, const Site *site, Sites sites) {
    PolicyRule rule = {*site->scope ? site->scope : NULL, *site->weight ? site->weight : NULL,
                       .policy = site->policy};
    if (rule.weight && is_safe(arena, &rule, sites)) return rule;
    for (const char *c = site->place + strlen(site->place); c-- > site->place;) {
        if (*c == '>' || (c > site->place && c[-1] != ' ')) continue;
        rule.line = c;
        if (is_safe(arena, &rule, sites)) break;
    }
    return rule;
}

static void print_rule(Text *text, const PolicyRule *rule, bool is_first) {
    Policy p = rule->policy;
    const char *members[][2] = {{"scope", rule->scope},
                                {"weight", rule->weight},
                                {"line", rule->line},
                                {"precision", p.precision ? xj_precision_name(p.precision) : NULL},
                                {"math", p.math ? xj_math_name(p.math) : NULL},
                                {"compute", p.compute ? xj_compute_name(p.compute) : NULL},
                                {"fusion", p.fusion ? xj_fusion_name(p.fusion) : NULL}};
    const char *mark = is_first ? "\n    {" : ",\n    {";
    for (int i = 0; i < COUNT_OF(members); i++) {
        if (!members[i][1]) continue;
        text_printf(text, "%s\"%s\": ", mark, members[i][0]);
        text_append_json(text, members[i][1]);
        mark = ", ";
    }
    text_printf(text, "}");
}

/* A rule that catches other sites too goes first, and those are then set again. */
void print_policy(Text *text, Sites sites, Policy everywhere) {
    Arena *arena = arena_new(text->arena);
    VEC(PolicyRule) rules = {0};
    if (memcmp(&everywhere, &(Policy){0}, sizeof(Policy)) != 0)
        PUSH(arena, rules, (PolicyRule){.policy = everywhere});
    for (int safe = 0; safe < 2; safe++)
        FOR_EACH(site, sites) {
            Arena *scratch = arena_new(arena);
            PolicyRule rule = rule_for(scratch, site, sites);
            xj_precision so_far = XJ_PRECISION_DEFAULT;
            FOR_EACH(earlier, rules)
                if (rule_matches(scratch, earlier, site)) so_far = earlier->policy.precision ?: so_far;
            bool is_needed = so_far != site->policy.precision && is_safe(scratch, &rule, sites) == safe;
            rule.policy.precision = rule.policy.precision ?: XJ_PRECISION_FULL;
            if (is_needed && (rule.scope || rule.weight || rule.line)) PUSH(arena, rules, rule);
            arena_free(scratch);
        }
    text_printf(text, "{\n  \"version\": %d,\n  \"rules\": [", VERSION);
    FOR_EACH(rule, rules) print_rule(text, rule, rule == rules.at);
    text_printf(text, "\n  ]\n}\n");
    arena_free(arena);
}
