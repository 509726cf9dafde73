/* What this machine has, and how much of it this process may use. */
#pragma once

#include <xjit.h>

/* By affinity; and by that and the cgroup's quota. */
int allowed_processors(void);
int usable_processors(void);

/* The processors that the quotas of a cgroup and its ancestors pay for, or INT_MAX. `membership` is the text
 * of /proc/self/cgroup, and `root` is where cgroups are mounted. */
int cgroup_processors(const char *root, const char *membership);
int64_t cgroup_memory_left(const char *root, const char *membership); /* likewise, in bytes; or INT64_MAX */

int64_t host_total_bytes(void);
int64_t host_available_bytes(void); /* swap included */

/* Sets the kind and the vendor. */
void describe_processor(xj_device_info *info);
