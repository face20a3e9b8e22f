# It has no SOVERSION, because Menoh's programs ask for plain libmenoh.so.
add_library(menoh SHARED boundary.cc config.cc dataflow.cc model.cc model_data.cc profile.cc
                         profile_table.cc translate.cc)
target_include_directories(menoh PUBLIC include)
target_link_libraries(menoh PRIVATE sard sard::fmt sard::json)
target_compile_definitions(menoh PRIVATE FMT_HEADER_ONLY)
sard_export_only(menoh ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(menoh PROPERTIES INSTALL_RPATH "${SARD_ORIGIN}")

file(STRINGS include/menoh/version.h line REGEX MENOH_VERSION_STRING)
string(REGEX MATCH "[0-9.]+" menoh_version "${line}")

# With lib/pkgconfig in PKG_CONFIG_PATH, programs build against the build folder.
set(libdir ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(includedir ${CMAKE_CURRENT_SOURCE_DIR}/include)
configure_file(menoh.pc.in ${libdir}/pkgconfig/menoh.pc @ONLY)

# The installed file has relative paths, so that it suits any prefix.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(libdir "\${pcfiledir}/..")
set(includedir "\${libdir}/${headers}")
configure_file(menoh.pc.in menoh.pc @ONLY)

install(TARGETS menoh)
install(DIRECTORY include/menoh TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/menoh.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
