# What the Python package holds. A wheel has no symbolic links, so the library is there by its soname alone.
set_target_properties(xjit PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(xjit-command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS xjit xjit-pjrt LIBRARY DESTINATION xjit/lib NAMELINK_SKIP)
install(TARGETS xjit-command DESTINATION xjit/bin)
install(DIRECTORY include DESTINATION xjit)
install(FILES /usr/share/doc/llvm-19-dev/copyright DESTINATION xjit RENAME LICENSE.LLVM OPTIONAL)
