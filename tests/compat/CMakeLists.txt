# This one is a client of the shared libraries, so it must not hold a copy of sard's objects.
add_executable(menoh_test menoh/api_test.cc menoh/errors_test.cc)
target_link_libraries(menoh_test PRIVATE menoh sard GTest::gmock GTest::gtest_main)
target_compile_options(menoh_test PRIVATE -O0 -Wno-deprecated-declarations)
add_test(NAME menoh COMMAND menoh_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
