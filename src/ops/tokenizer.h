// Tokenizer is not in the standard, but skl2onnx puts it in every pipeline that reads text.
#pragma once

#include "ops/operator.h"

namespace re2 {
class RE2;
}

namespace sard::ops {

struct Tokenizer {
  // With `splits`, each in turn cuts the text. Otherwise there is one, and it matches the tokens.
  std::vector<std::shared_ptr<const re2::RE2>> patterns;
  bool splits;
  int64_t min_characters;
  bool marks;  // Whether the characters 2 and 3 stand before and after each text's tokens.
  std::string padding;

  static Schema Describe();
  static Tokenizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // The results point into `text`.
  std::vector<std::string_view> Tokens(std::string_view text) const;
};

using TokenizerOps = OpList<Tokenizer>;

}  // namespace sard::ops
