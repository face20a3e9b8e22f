add_executable(classify digits/classify.cc)
target_link_libraries(classify PRIVATE sard::sard)
add_test(NAME classify COMMAND classify ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx)
set_tests_properties(classify PROPERTIES PASS_REGULAR_EXPRESSION "float\\[1, 10\\].*Digit 0,.*Digit 6,")
