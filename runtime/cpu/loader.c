/* As much of a linker as kernels need. All of a program's objects go in one mapping, which is never writable
 * and executable at once. */
#include "runtime/device.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_ALIGNMENT = 4096 };

#define SYMBOL(name) {#name, (void *)(name)}

/* What LLVM calls where the processor has no instruction. Saved programs may call any of them. */
static const Symbol library_symbols[] = {
    SYMBOL(memcpy),     SYMBOL(memmove),   SYMBOL(memset), SYMBOL(fmaf),   SYMBOL(fma),   SYMBOL(floorf),
    SYMBOL(floor),      SYMBOL(ceilf),     SYMBOL(ceil),   SYMBOL(truncf), SYMBOL(trunc), SYMBOL(rintf),
    SYMBOL(nearbyintf), SYMBOL(nearbyint), SYMBOL(rint),   SYMBOL(fmodf),  SYMBOL(fmod),  {0},
};

/* A symbol's entry in the global offset table, and a jump through it. */
typedef struct {
    uint64_t address;
    uint8_t jump[8];
} Stub;

typedef struct {
    Bytes file;
    const Elf64_Shdr *sections;
    const Elf64_Sym *symbols;
    size_t section_count, symbol_count;
    const Elf64_Shdr *names;
    size_t *places, stubs; /* in the mapping: by section, 0 for one that is not loaded */
} Object;

static void need(bool holds) {
    if (!holds) fail(XJ_INVALID_FILE, "cannot load machine code: its object file is damaged");
}

static const void *part(const Object *o, uint64_t offset, uint64_t bytes, size_t alignment) {
    need(offset <= o->file.count && bytes <= o->file.count - offset && offset % alignment == 0);
    return (const char *)o->file.at + offset;
}

/* Gives each section a place from `*end` on. */
static Object lay_out(Arena *arena, Bytes file, size_t *end) {
    Object o = {file};
    const Elf64_Ehdr *header = part(&o, 0, sizeof *header, 1);
    need(!memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_type == ET_REL &&
         header->e_machine == EM_X86_64);
    o.section_count = header->e_shnum;
    o.sections = part(&o, header->e_shoff, o.section_count * sizeof *o.sections, 8);
    o.places = NEW(arena, size_t, o.section_count);
    for (size_t i = 0; i < o.section_count; i++) {
        const Elf64_Shdr *s = &o.sections[i];
        if (s->sh_type == SHT_SYMTAB) {
            need(s->sh_link < o.section_count);
            o.symbols = part(&o, s->sh_offset, s->sh_size, 8);
            o.symbol_count = s->sh_size / sizeof *o.symbols;
            o.names = &o.sections[s->sh_link];
        }
        if (s->sh_type != SHT_PROGBITS || !(s->sh_flags & SHF_ALLOC)) continue;
        need(s->sh_addralign <= MAX_ALIGNMENT);
        part(&o, s->sh_offset, s->sh_size, 1);
        o.places[i] = round_up((int64_t)*end, MAX((int64_t)s->sh_addralign, CACHE_LINE));
        *end = o.places[i] + s->sh_size;
    }
    o.stubs = round_up((int64_t)*end, sizeof(Stub));
    *end = o.stubs + o.symbol_count * sizeof(Stub);
    return o;
}

static const char *name_of(const Object *o, const Elf64_Sym *symbol) {
    const char *names = part(o, o->names->sh_offset, o->names->sh_size, 1);
    need(symbol->st_name < o->names->sh_size && !names[o->names->sh_size - 1]);
    return names + symbol->st_name;
}

static uint64_t address_of(const Object *o, const Elf64_Sym *symbol, const char *memory, const Symbol *more) {
    if (symbol->st_shndx != SHN_UNDEF) {
        need(symbol->st_shndx < o->section_count && o->places[symbol->st_shndx]);
        return (uintptr_t)memory + o->places[symbol->st_shndx] + symbol->st_value;
    }
    const Symbol *lists[] = {library_symbols, more};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const Symbol *known = lists[i]; known && known->name; known++)
            if (!strcmp(known->name, name_of(o, symbol))) return (uintptr_t)known->address;
    fail(XJ_DEVICE_ERROR, "cannot load machine code: it calls %.80s, which xjit lacks", name_of(o, symbol));
}

static void relocate(const Object *o, size_t section, const Elf64_Rela *r, char *memory, const Symbol *more) {
    size_t type = ELF64_R_TYPE(r->r_info), index = ELF64_R_SYM(r->r_info),
           bytes = type == R_X86_64_64 ? 8 : 4;
    uint64_t size = o->sections[section].sh_size;
    need(index < o->symbol_count && size >= bytes && r->r_offset <= size - bytes);
    char *place = memory + o->places[section] + r->r_offset;
    Stub *stub = (Stub *)(memory + o->stubs) + index;
    *stub = (Stub){address_of(o, &o->symbols[index], memory, more), {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff}};
    uint64_t value = stub->address;
    if (type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX)
        value = (uintptr_t)&stub->address;
    else if (type == R_X86_64_PLT32 && o->symbols[index].st_shndx == SHN_UNDEF)
        value = (uintptr_t)stub->jump;
    else
        need(type == R_X86_64_64 || type == R_X86_64_PC32 || type == R_X86_64_PLT32);
    value += (uint64_t)r->r_addend - (bytes == 4 ? (uintptr_t)place : 0);
    memcpy(place, &value, bytes);
}

/* Returns the symbol of its one function. */
static const Elf64_Sym *link_object(const Object *o, char *memory, const Symbol *more) {
    for (size_t i = 0; i < o->section_count; i++)
        if (o->places[i])
            memcpy(memory + o->places[i], (const char *)o->file.at + o->sections[i].sh_offset,
                   o->sections[i].sh_size);
    for (const Elf64_Shdr *s = o->sections; s < o->sections + o->section_count; s++) {
        if (s->sh_type != SHT_RELA || s->sh_info >= o->section_count || !o->places[s->sh_info]) continue;
        const Elf64_Rela *all = part(o, s->sh_offset, s->sh_size, 8);
        for (size_t i = 0; i < s->sh_size / sizeof *all; i++) relocate(o, s->sh_info, &all[i], memory, more);
    }
    size_t entry = 0;
    while (entry < o->symbol_count && o->symbols[entry].st_info != ELF64_ST_INFO(STB_GLOBAL, STT_FUNC))
        entry++;
    need(entry < o->symbol_count);
    return &o->symbols[entry];
}

/* perf reads the names of generated code from this file. A kernel has the number that `explain` gives it
 * first. */
static void tell_perf(const Plan *plan, int kernel, const void *address, uint64_t bytes) {
    int file = open(phrase_printf("/tmp/perf-%d.map", getpid()).at,
                    O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    int number = 0;
    FOR_EACH(step, plan->steps) {
        number += step->kind == STEP_LAUNCH;
        if (step->kind != STEP_LAUNCH || step->kernel != kernel) continue;
        dprintf(file, "%lx %lx xjit kernel %d: %s, line %d\n", (uintptr_t)address, bytes, number,
                step->launch.skeleton, step->origin.lines.count ? step->origin.lines.at[0] : 0);
        break;
    }
    if (file >= 0) close(file);
}

/* `code` is the mapping, which begins with its size. */
xj_status load_objects(xj_device *device, const Plan *plan, void **kernels, void **code) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        size_t bytes = sizeof bytes;
        Object *objects = NEW(arena, Object, plan->kernels.count);
        for (int i = 0; i < plan->kernels.count; i++)
            objects[i] = lay_out(arena, plan->kernels.at[i].code, &bytes);
        char *memory =
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (memory == MAP_FAILED)
            fail(XJ_OUT_OF_MEMORY, "out of memory for %s of machine code", bytes_text((int64_t)bytes).at);
        *code = memcpy(memory, &bytes, sizeof bytes);
        for (int i = 0; i < plan->kernels.count; i++) {
            const Elf64_Sym *entry = link_object(&objects[i], memory, device->backend->symbols);
            memcpy(&kernels[i], (uint64_t[]){address_of(&objects[i], entry, memory, NULL)}, sizeof *kernels);
            if (getenv("XJIT_PERF_MAP")) tell_perf(plan, i, kernels[i], entry->st_size);
        }
        if (mprotect(memory, bytes, PROT_READ | PROT_EXEC))
            fail(XJ_DEVICE_ERROR,
                 "cannot make machine code executable (%s): a security policy may forbid that",
                 strerror(errno));
    }
    return status;
}

void unload_objects(xj_device *device, void *code) {
    (void)device;
    munmap(code, *(size_t *)code);
}
