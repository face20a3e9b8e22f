# How Linux, macOS and Windows differ in compiling and linking.

if(APPLE)
  set(SARD_ORIGIN @loader_path)
  add_link_options(LINKER:-dead_strip)
elseif(WIN32)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
  # GCC cannot align the stack for AVX here (its bug 54412), so no move may rely on that.
  add_compile_options(-Wa,-muse-unaligned-vector-move,-mbig-obj)
  # A thread has the 8 MB of stack that the limits on depth assume, and not 2.
  add_link_options(LINKER:--gc-sections,--stack,8388608)
  # MinGW's own libraries have to lie beside ours.
  foreach(name libstdc++-6 libgcc_s_seh-1 libwinpthread-1)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}.dll
                    OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(EXISTS ${library})
      file(COPY ${library} DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
      install(FILES ${library} TYPE BIN)
    endif()
  endforeach()
  sard_add_notice(mingw-w64-common)
elseif(LINUX)
  set(SARD_ORIGIN $ORIGIN)
  add_link_options(LINKER:--gc-sections)
  # What is linked statically stays private, so it cannot clash with a copy in the same process.
  # A sanitizer's runtime is linked statically too, and must replace malloc for all.
  if(NOT SARD_INSTRUMENT)
    add_link_options(LINKER:--exclude-libs,ALL)
  endif()
else()
  message(FATAL_ERROR "sard has no port to ${CMAKE_SYSTEM_NAME}. It builds for Linux, macOS and "
                      "Windows; docs/architecture.md tells what a port needs.")
endif()

# On Linux, hidden visibility alone would still export the standard library's templates.
function(sard_export_only target version_script)
  if(LINUX)
    target_link_options(${target} PRIVATE LINKER:--version-script=${version_script})
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${version_script})
  endif()
endfunction()

# Sends the objects' allocations through base/working_memory.cc, which counts what containers take.
function(sard_wrap_new objects)
  if(APPLE)
    target_compile_options(${objects} PRIVATE
                           "SHELL:-include ${PROJECT_SOURCE_DIR}/src/base/os/macos_wrap.h")
  elseif(WIN32)
    target_link_options(${objects} INTERFACE LINKER:--wrap=_Znwy,--wrap=_ZdlPvy)
  else()
    target_link_options(${objects} INTERFACE LINKER:--wrap=_Znwm,--wrap=_ZdlPvm)
  endif()
endfunction()
