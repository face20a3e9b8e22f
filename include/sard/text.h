// ONNX's text syntax, as onnx.parser reads it and onnx.printer writes it.
//
// It has no place for the docs and metadata of anything but a model, nor for denotations,
// quantization annotations and training info. docs/files.md lists what sard adds to it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sard/io.h"

namespace sard {

struct TextOptions {
  // Larger tensors are printed as {...}, which cannot be read back.
  int64_t max_elements = INT64_MAX;
  // Whether external weights are printed too, in place of their location.
  bool inline_external_data = false;
};

// Part is Model, Graph, Node, Attribute, Function, ValueType or StoredTensor. A syntax error is a
// FormatError that gives the line and column.
template <class Part>
SARD_API Part ParseText(std::string_view text, const LoadOptions& options = {});
// Numbers are printed so that they read back to the same bits.
template <class Part>
SARD_API std::string ToText(const Part& part, const TextOptions& options = {});

}  // namespace sard
