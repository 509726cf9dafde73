/* Reads the processor's name, and the limits on processors and memory, from cpuid, /proc and cgroups. */
#include "runtime/cpu/machine.h"
#include "base/text.h"

#include <cpuid.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static const char CGROUP_ROOT[] = "/sys/fs/cgroup";

/* The start of a file; empty if it cannot be read. */
typedef struct {
    char at[4096];
} Page;

static Page read_page(const char *folder, const char *name) {
    Page page = {0};
    int file = open(phrase_printf("%s/%s", folder, name).at, O_RDONLY | O_CLOEXEC);
    if (file < 0) return page;
    if (read(file, page.at, sizeof page.at - 1) < 0) page.at[0] = 0;
    close(file);
    return page;
}

/* The number after `label`, or 0. */
static int64_t number_after(const Page *page, const char *label) {
    const char *at = strstr(page->at, label);
    return at ? strtoll(at + strlen(label), NULL, 10) : 0;
}

static int64_t read_number(const char *folder, const char *name) {
    Page page = read_page(folder, name);
    return number_after(&page, "");
}

/* Each of these gives what one cgroup allows, or INT64_MAX, in either version of the interface. */
typedef int64_t (*Limit)(const char *folder);

static int64_t processor_limit(const char *folder) {
    Page both = read_page(folder, "cpu.max");
    int64_t quota = both.at[0] ? number_after(&both, "") : read_number(folder, "cpu.cfs_quota_us");
    if (quota <= 0) return INT64_MAX;
    int64_t period = both.at[0] ? number_after(&both, " ") : read_number(folder, "cpu.cfs_period_us");
    return period > 0 ? ceil_div(quota, period) : INT64_MAX;
}

static int64_t memory_limit(const char *folder) {
    int64_t limit = read_number(folder, "memory.max");
    if (limit <= 0) limit = read_number(folder, "memory.limit_in_bytes");
    return limit > 0 ? limit : INT64_MAX;
}

/* Cached files do not count as used: the kernel gives them up. In version 1, only the total_ counters take in
 * the groups below. */
static int64_t memory_left(const char *folder) {
    int64_t limit = memory_limit(folder);
    if (limit == INT64_MAX) return limit;
    Page use = read_page(folder, "memory.stat");
    int64_t total = number_after(&use, "total_inactive_anon ") + number_after(&use, "total_active_anon ");
    int64_t used = total ?: number_after(&use, "inactive_anon ") + number_after(&use, "\nactive_anon ");
    return MAX(0, limit - used);
}

static int64_t tightest_up_from(const char *root, const char *group, Limit limit) {
    Phrase folder = phrase_printf("%s%.*s", root, (int)strcspn(group, "\n"), group);
    int64_t tightest = INT64_MAX;
    for (char *end = strchr(folder.at, 0); end && end >= folder.at + strlen(root);
         end = strrchr(folder.at, '/')) {
        *end = 0;
        int64_t here = limit(folder.at);
        tightest = MIN(tightest, here);
    }
    return tightest;
}

/* Version 1 has a line such as "3:cpu,cpuacct:/path" for each controller; version 2 has "0::/path". */
static int64_t cgroup_limit(const char *root, const char *membership, const char *controller, Limit limit) {
    size_t length = strlen(controller);
    for (const char *at = strstr(membership, controller); at; at = strstr(at + 1, controller)) {
        const char *group = at + strcspn(at, ":\n");
        if (at > membership && strchr(":,", at[-1]) && strchr(":,", at[length]) && *group == ':')
            return tightest_up_from(phrase_printf("%s/%s", root, controller).at, group + 1, limit);
    }
    const char *unified = strstr(membership, "0::");
    return unified ? tightest_up_from(root, unified + 3, limit) : INT64_MAX;
}

int cgroup_processors(const char *root, const char *membership) {
    int64_t limit = cgroup_limit(root, membership, "cpu", processor_limit);
    return (int)MIN(limit, INT_MAX);
}

int64_t cgroup_memory_left(const char *root, const char *membership) {
    return cgroup_limit(root, membership, "memory", memory_left);
}

int allowed_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? get_nprocs() : CPU_COUNT(&allowed);
}

int usable_processors(void) {
    int count = allowed_processors();
    int paid_for = cgroup_processors(CGROUP_ROOT, read_page("/proc/self", "cgroup").at);
    return MIN(count, paid_for);
}

static int64_t within_cgroup(const char *memory, const char *swap, Limit limit) {
    Page page = read_page("/proc", "meminfo");
    int64_t bytes = (number_after(&page, memory) + number_after(&page, swap)) * 1024;
    int64_t allowed = cgroup_limit(CGROUP_ROOT, read_page("/proc/self", "cgroup").at, "memory", limit);
    return page.at[0] ? MIN(bytes, allowed) : -1;
}

int64_t host_total_bytes(void) { return within_cgroup("MemTotal:", "SwapTotal:", memory_limit); }
int64_t host_available_bytes(void) { return within_cgroup("MemAvailable:", "SwapFree:", memory_left); }

void describe_processor(xj_device_info *info) {
    unsigned vendor[5] = {0};
    __cpuid(0, vendor[3], vendor[0], vendor[2], vendor[1]);
    snprintf(info->vendor, sizeof info->vendor, "%.12s", (const char *)vendor);

    unsigned brand[4][4] = {0};
    for (int i = 0; i < 3; i++) __cpuid(0x80000002 + i, brand[i][0], brand[i][1], brand[i][2], brand[i][3]);
    const char *name = (const char *)brand;
    int length = snprintf(info->kind, sizeof info->kind, "%s", name + strspn(name, " "));
    while (length > 0 && info->kind[length - 1] == ' ') info->kind[--length] = 0;
}
