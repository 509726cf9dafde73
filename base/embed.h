/* A file of the source tree, as a string in the library. CMakeLists.txt must name it as a dependency. */
#pragma once

#define EMBED_TEXT(name, path)                                                                        \
    __asm__(".pushsection .rodata." #name "\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))
