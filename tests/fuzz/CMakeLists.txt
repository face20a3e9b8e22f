# NAME_fuzzer.cc makes the libFuzzer program NAME_fuzzer. scripts/fuzz runs them.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE sard_objects)
  # Only the paths through the library should count as progress.
  target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(model_fuzzer PRIVATE model_mutator.cc)
