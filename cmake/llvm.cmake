# Finds LLVM 19 or later. Sets llvm_include_dir, llvm_libraries and llvm_link_options.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config REQUIRED)

function(ask_llvm result)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "xjit needs LLVM 19 or later, and ${LLVM_CONFIG} is ${llvm_version}: install llvm-19-dev, "
                      "or pass -DLLVM_CONFIG=PATH")
endif()
ask_llvm(llvm_include_dir --includedir)

if(XJIT_SHARED_LLVM)
  ask_llvm(llvm_libraries --link-shared --libfiles)
  set(llvm_link_options "")
else()
  ask_llvm(llvm_libraries --link-static --libfiles x86codegen nvptxcodegen passes irreader bitwriter)
  # With the C++ runtime inside, and relocations packed, the loader has little to do at start-up.
  list(APPEND llvm_libraries -l:libstdc++.a zstd)
  set(llvm_link_options -static-libgcc LINKER:--gc-sections)
  include(CheckLinkerFlag)
  check_linker_flag(C LINKER:--fatal-warnings,-z,pack-relative-relocs XJIT_CAN_PACK_RELOCATIONS)
  if(XJIT_CAN_PACK_RELOCATIONS)
    list(APPEND llvm_link_options LINKER:-z,pack-relative-relocs)
  endif()
endif()
