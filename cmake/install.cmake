# What `cmake --install` puts in place, and the .deb and tarball that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Every path is relative, so that an installed tree may be moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_target_properties(xjit-command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})

install(TARGETS xjit-command)
install(TARGETS xjit xjit-runtime xjit-runtime-static EXPORT xjit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/xjit)
install(EXPORT xjit FILE xjit-config.cmake NAMESPACE xjit:: DESTINATION ${package_folder})
write_basic_package_version_file(xjit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/xjit-config-version.cmake DESTINATION ${package_folder})
foreach(library xjit xjit-runtime)
  configure_file(packaging/xjit.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

install(FILES packaging/xjit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME xjit)
install(FILES LICENSE TYPE DOC)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs examples TYPE DOC OPTIONAL)
# The library holds part of LLVM, whose licence asks to go with it.
install(FILES /usr/share/doc/llvm-19-dev/copyright TYPE DOC RENAME LICENSE.LLVM OPTIONAL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_VENDOR "The xjit authors")
  set(CPACK_PACKAGE_CONTACT "The xjit authors")
  set(CPACK_PACKAGE_DESCRIPTION "Fuses array programs and compiles them, in-process, to x86 code or PTX.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "liblapacke, libopenblas0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin | mpich")
  include(CPack)
endif()
