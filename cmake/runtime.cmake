# libxjit-runtime, shared and static: what runs a saved program, with no LLVM and no front end.
add_library(xjit-runtime SHARED)
target_link_libraries(xjit-runtime PRIVATE xjit-runtime-objects ${system_libraries})
target_link_options(xjit-runtime PRIVATE LINKER:--as-needed,--gc-sections,-Bsymbolic,-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(xjit-runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      EXPORT_NAME runtime)

# One object, in which only the API is global, so that no name of ours can clash with a user's.
add_custom_command(OUTPUT runtime.o DEPENDS $<TARGET_OBJECTS:xjit-runtime-objects> COMMAND_EXPAND_LISTS VERBATIM
                   COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:xjit-runtime-objects> -o runtime.o
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=xj_* runtime.o)
add_library(xjit-runtime-static STATIC runtime.o)
add_dependencies(xjit-runtime-static xjit-runtime-objects)
target_link_libraries(xjit-runtime-static INTERFACE z pthread dl m)
set_target_properties(xjit-runtime-static PROPERTIES OUTPUT_NAME xjit-runtime LINKER_LANGUAGE C
                      EXPORT_NAME runtime-static)

foreach(kind runtime runtime-static)
  add_library(xjit::${kind} ALIAS xjit-${kind})
  target_include_directories(xjit-${kind} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
