/* The places in a program to which a policy can be given. */
#pragma once

#include "lab/report.h"

/* A line with its calls and scope. A product is told apart by its column and its weights too; and in a graph
 * that was built in C, a node that has neither scope nor weights by itself. */
typedef struct {
    const char *scope;  /* "layer3/attention" */
    const char *place;  /* lines, from the outermost call: "24 > 13 > 5:14" */
    const char *weight; /* the name of an input. Any of the three may be "" */
    const Node *node;   /* the first there */
    Id id;
    double flops; /* of its products */
    Policy policy;
    bool is_exact; /* it runs in f64, where sites_apply leaves the others so */
} Site;

typedef enum {
    SITES_LINES,    /* that compute with floats narrower than f64, whatever their calls and scopes */
    SITES_NARROW,   /* those told apart */
    SITES_PRODUCTS, /* the f32 products that name no precision */
    SITES_ALL,
} SiteKind;

typedef struct {
    Site *at;
    int count, capacity;
    Map members; /* by the address of a node's operands, which its copies keep: its site's place, from 1 */
} Sites;

Sites find_sites(Arena *arena, const xj_graph *graph, SiteKind kind);
Site *site_of(const Sites *sites, const Node *node); /* or NULL */
Site site_at(Arena *arena, const xj_graph *graph, const Node *node, Id id, const char *weight);

/* "layer3/attention, fc.weight", or "layer3/attention, line 13 > 5:14" */
const char *site_label(Arena *arena, const Site *site);

/* Adds the site to the open JSON object. Returns its source, or its node in words. */
const char *site_describe(xj_report *report, const Listing *listing, const Site *site);

/* The text of a policy file with a rule for each site that has a precision, after one for `everywhere`. */
void print_policy(Text *text, Sites sites, Policy everywhere);
