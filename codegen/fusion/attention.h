/* Finding dot, softmax, dot, to be streamed as one kernel. */
#pragma once

#include "codegen/fusion/draft.h"

/* weights = softmax(scores), where the scores come from one dot and the weights go to another. */
typedef struct {
    Id scores, weights;
} Attention;

typedef VEC(Attention) Attentions;

/* Before the backward pass: marks both nodes of each to be stored. */
Attentions attention_mark(Fuser *f);

/* After it: merges each one's three groups into the last, where nothing else needs those nodes. */
void attention_merge(const Fuser *f, Arena *arena, Attentions found, Fusion *fusion);
