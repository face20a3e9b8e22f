# What `cmake --install` and `cpack` give. All paths are relative, so a prefix can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS sard EXPORT sard)
install(DIRECTORY include/sard TYPE INCLUDE)
install(FILES LICENSE ${SARD_NOTICES} TYPE DOC)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sard)
install(EXPORT sard NAMESPACE sard:: FILE sardConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(sardConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sardConfigVersion.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT sard.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@to_includes@

Name: sard
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Libs: -L${libdir} -lsard
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/sard.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Sard maintainers <maintainers@users.noreply.sard.example>")
set(CPACK_PACKAGE_DESCRIPTION "The shared libraries, their C and C++ headers, and the sard command.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
