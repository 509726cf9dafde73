cmake_minimum_required(VERSION 3.22)

file(READ include/xjit.h header)
string(REGEX MATCH "MAJOR ([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]+)" version "${header}")
project(xjit VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3} LANGUAGES C
        DESCRIPTION "An array-expression JIT compiler for x86 and NVIDIA GPUs")

option(XJIT_DEVELOP "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(XJIT_SHARED_LLVM "Link LLVM as a shared library: quicker to link, slower to start" OFF)
option(XJIT_WERROR "Treat warnings as errors" OFF)
set(XJIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction would change the interpreter's results, which are the reference.
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-ffp-contract=off -fno-semantic-interposition -ffunction-sections -fdata-sections
                    -Wall -Wextra -Wno-missing-field-initializers -Wno-missing-braces
                    "$<$<C_COMPILER_ID:GNU>:-Wno-clobbered;-Wno-format-truncation>"
                    $<$<BOOL:${XJIT_WERROR}>:-Werror>)
if(XJIT_SANITIZE)
  add_compile_options(-fsanitize=${XJIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(XJIT_SANITIZED)
  add_link_options(-fsanitize=${XJIT_SANITIZE})
endif()

include(cmake/llvm.cmake)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ir/*.c frontend/*.c codegen/*.c jit/*.c lab/*.c)
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS base/*.c runtime/*.c)
list(APPEND runtime_sources ${PROJECT_SOURCE_DIR}/ir/type.c ${PROJECT_SOURCE_DIR}/ir/ops.c ${PROJECT_SOURCE_DIR}/ir/evaluate.c)
list(REMOVE_ITEM library_sources ${runtime_sources})
add_library(xjit-runtime-objects OBJECT ${runtime_sources})
target_include_directories(xjit-runtime-objects PUBLIC . include)
target_include_directories(xjit-runtime-objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
set(system_libraries ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(xjit-objects OBJECT ${library_sources})
set_source_files_properties(lab/page.c PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/lab/page.html)
file(GLOB_RECURSE modules frontend/modules/*.xir)
set_source_files_properties(frontend/xir/modules.c PROPERTIES OBJECT_DEPENDS "${modules}")
target_include_directories(xjit-objects PUBLIC . include)
target_include_directories(xjit-objects SYSTEM PUBLIC ${llvm_include_dir} ${XXHASH_INCLUDE_DIR})

# A shared library of xjit's code and LLVM. GPU, solver and MPI libraries are opened at run time.
function(xjit_add_library name)
  add_library(${name} SHARED ${ARGN})
  target_link_libraries(${name} PRIVATE xjit-objects xjit-runtime-objects ${llvm_libraries} ${system_libraries})
  target_link_options(${name} PRIVATE ${llvm_link_options}
                      LINKER:--as-needed,--build-id,-Bsymbolic,--exclude-libs=ALL,-z,nodelete)
endfunction()

xjit_add_library(xjit)
add_library(xjit::xjit ALIAS xjit)
set_target_properties(xjit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(xjit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(xjit PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

if(NOT SKBUILD)
  include(cmake/runtime.cmake)
endif()

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_library(xjit-command-objects OBJECT ${command_sources})
target_include_directories(xjit-command-objects PRIVATE . include)
add_executable(xjit-command)
set_target_properties(xjit-command PROPERTIES OUTPUT_NAME xjit)
target_link_libraries(xjit-command PRIVATE xjit-command-objects xjit m)

file(GLOB plugin_sources CONFIGURE_DEPENDS pjrt/*.c)
add_library(xjit-pjrt MODULE ${plugin_sources})
set_target_properties(xjit-pjrt PROPERTIES C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
target_include_directories(xjit-pjrt PRIVATE .)
target_link_libraries(xjit-pjrt PRIVATE xjit Threads::Threads)
target_link_options(xjit-pjrt PRIVATE LINKER:-z,nodelete)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()
if(XJIT_DEVELOP)
  include(cmake/develop.cmake)
endif()
