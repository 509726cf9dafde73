/* xjit: an array-expression JIT compiler for x86 and NVIDIA GPUs. This is its whole public API. */
#ifndef XJIT_H
#define XJIT_H

#include "xjit/types.h"

#if __has_include("xjit/graph.h")
#include "xjit/graph.h"
#endif
#if __has_include("xjit/linalg.h")
#include "xjit/linalg.h"
#endif
#if __has_include("xjit/ranks.h")
#include "xjit/ranks.h"
#endif
#if __has_include("xjit/load.h")
#include "xjit/load.h"
#endif
#if __has_include("xjit/runtime.h")
#include "xjit/runtime.h"
#endif
#if __has_include("xjit/files.h")
#include "xjit/files.h"
#endif
#if __has_include("xjit/lab.h")
#include "xjit/lab.h"
#endif

#endif
