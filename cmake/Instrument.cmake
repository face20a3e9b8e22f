# The builds of docs/testing.md.

if(SARD_INSTRUMENT STREQUAL "asan")
  # One build serves the tests and the fuzzers. The library's assertions see an index that is past
  # a vector's size but within its capacity, which ASan does not.
  set(flags -O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link)
  # A call into libFuzzer at each comparison would take most of the time. src/CMakeLists.txt asks
  # for it in the parsers, where it helps to guess bytes.
  list(APPEND flags -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(SARD_INSTRUMENT STREQUAL "tsan")
  set(flags -O0 -gline-tables-only -fsanitize=thread)
  # Its operator new would clash with the allocation tests'. TSan still sees the malloc under it.
  add_link_options(-fno-sanitize-link-c++-runtime)
elseif(SARD_INSTRUMENT STREQUAL "coverage")
  # Counts go nowhere unless LLVM_PROFILE_FILE names a file.
  set(flags -O1 -fprofile-instr-generate=/dev/null -fcoverage-mapping)
else()
  message(FATAL_ERROR "SARD_INSTRUMENT is \"${SARD_INSTRUMENT}\". Use asan, tsan or coverage.")
endif()

# With a time in it, ccache could not keep a precompiled header.
add_compile_options(${flags} "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(${flags})
