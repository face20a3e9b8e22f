// Operators that pack small codes into words, and that read such words.
#pragma once

#include <string_view>

#include "ops/operator.h"

namespace sard::ops {

// Each group of codes is a number whose digits they are, the lowest first. The bits of these
// numbers follow one another through the words of a row, also the lowest first.
struct CodeGroups {
  int64_t radix;
  int64_t size;
  int bits;

  static CodeGroups Parse(const OpNode& node);
  Dim WordCount(const Dim& codes, ElementType word) const;
};

struct Pack {
  CodeGroups groups;
  int64_t axis;
  ElementType word;

  static Schema Describe();
  static Pack Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Unpack {
  CodeGroups groups;
  int64_t axis;

  static Schema Describe();
  static Unpack Parse(const OpNode& node) { return {CodeGroups::Parse(node), node.Int("axis")}; }
  void Infer(ShapeContext& ctx) const;
};

// Weights in the block formats of GGUF files.
struct DequantizePacked {
  struct Format {
    std::string_view name;
    int elements;  // In each block.
    int bytes;
  };

  Format format;
  std::vector<int64_t> shape;
  ElementType type;

  static Schema Describe();
  static DequantizePacked Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using PackingOps = OpList<Pack, Unpack, DequantizePacked>;

}  // namespace sard::ops
