# The tests, examples and benchmarks.

# Each C file of a folder is a program of its own, left in `destination` under the build folder.
function(add_programs folder destination library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(${destination}-${name} ${source})
    set_target_properties(${destination}-${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${destination})
    target_link_libraries(${destination}-${name} PRIVATE ${library} Threads::Threads ZLIB::ZLIB m)
  endforeach()
endfunction()

add_programs(examples examples xjit)
add_programs(examples/embed examples xjit-runtime)
add_programs(bench bench xjit)
add_programs(bench/runtime bench xjit-runtime-static)

if(XJIT_SANITIZE MATCHES fuzzer)
  add_programs(tests/fuzz fuzz "xjit;-fsanitize=fuzzer")
  add_custom_target(fuzzers DEPENDS fuzz-array_file fuzz-bytecode fuzz-call fuzz-policy fuzz-saved fuzz-stablehlo fuzz-xir)
endif()

find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  message(STATUS "cmocka is not installed, so the tests will not be built")
  return()
endif()

# The library with its internal symbols visible, the GPU emulator, and a heap that can be made to fail.
file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS tests/support/*.c)
xjit_add_library(xjit-testing ${support_sources})
target_include_directories(xjit-testing INTERFACE . include)
target_include_directories(xjit-testing SYSTEM INTERFACE ${llvm_include_dir})
target_link_options(xjit-testing PRIVATE LINKER:--wrap=heap_alloc,--wrap=heap_alloc_aligned)

add_executable(xjit-emulated)
target_link_libraries(xjit-emulated PRIVATE xjit-command-objects xjit-testing m)

file(GLOB test_sources CONFIGURE_DEPENDS tests/*.c tests/harness/*.c)
add_executable(xjit-tests ${test_sources})
target_link_libraries(xjit-tests PRIVATE xjit-testing ${CMOCKA_LIBRARY} Threads::Threads ZLIB::ZLIB m)

add_programs(tests/programs programs xjit-testing)

# Where the toolkit is installed, tests check our own declarations against its headers.
find_path(CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(CUDA_INCLUDE_DIR)
  target_include_directories(xjit-tests SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()

# Stand-ins for libraries that xjit opens at run time: tests/standin/cuda.c is standin/libcuda.so.1.
set(soversion_of_cuda 1)
set(soversion_of_cusolver 12)
set(soversion_of_cublas 13)
set(soversion_of_nccl 2)
set(soversion_of_lapacke 3)
file(GLOB standin_sources CONFIGURE_DEPENDS tests/standin/*.c)
foreach(source ${standin_sources})
  cmake_path(GET source STEM name)
  add_library(standin-${name} SHARED ${source})
  target_include_directories(standin-${name} PRIVATE . include)
  set_target_properties(standin-${name} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY standin
                        SOVERSION ${soversion_of_${name}})
endforeach()

enable_testing()
add_test(NAME xjit-tests COMMAND xjit-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
