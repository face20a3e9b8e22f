# What the wheel holds beside the Python sources. It stands alone, and has one copy of the engine.

# Installs a target in `folder`, from where it finds the libraries in sard/.
function(sard_add_to_wheel target folder)
  file(RELATIVE_PATH to_libraries /${folder} /sard)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${SARD_ORIGIN}/${to_libraries})
  # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may lead to another libsard.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
  install(TARGETS ${target} RUNTIME DESTINATION ${folder} LIBRARY DESTINATION ${folder} NAMELINK_SKIP)
endfunction()

# A wheel has no symbolic links, so each library is one file, under the name that is sought.
set_property(TARGET sard PROPERTY VERSION)
sard_add_to_wheel(sard sard)
set_property(TARGET sard_onnxruntime PROPERTY SOVERSION)
if(LINUX)
  set_target_properties(sard_onnxruntime PROPERTIES NO_SONAME ON)
  target_link_options(sard_onnxruntime PRIVATE LINKER:-soname,libonnxruntime.so.1)
endif()
sard_add_to_wheel(sard_onnxruntime sard/onnxruntime/lib)
# onnxruntime-genai loads the one in capi/ of whatever package `import onnxruntime` gives.
install(TARGETS sard_onnxruntime DESTINATION sard/onnxruntime/capi)
sard_add_to_wheel(sard_python sard)

# pip puts commands at no fixed distance from the package, so a script leads to this one.
sard_add_to_wheel(sard_cli sard/bin)
install(FILES bindings/python/_sard_command.py DESTINATION .)

# Where RE2 is a shared library, it lies beside ours.
file(REAL_PATH ${SARD_re2_LIBRARY} re2)
if(re2 MATCHES "libre2\\.so\\.[0-9]+")
  install(FILES ${re2} DESTINATION sard RENAME ${CMAKE_MATCH_0})
endif()
install(FILES ${SARD_NOTICES} DESTINATION sard)
