/* The processes of a job, and how they stay in step. */
#pragma once

#include "runtime/calls.h"

/* Whether mpirun started this process, even as the only one. */
bool world_is_launched(void);

/* Checks a collective against the size of the world, and waits until every rank has come to the same one. If
 * one comes to another, or ends, this fails on them all. */
xj_status world_meet(const Call *call);

/* After a meeting: gives each rank the `bytes` of every one, in order. */
xj_status world_gather(const void *mine, void *all, int64_t bytes);
