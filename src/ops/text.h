// Operators on strings, which hold UTF-8.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/function_ref.h"
#include "base/string_map.h"
#include "ops/operator.h"

namespace re2 {
class RE2;
}

namespace sard::ops {

struct StringConcat {
  static Schema Describe();
  static StringConcat Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct StringSplit {
  std::string delimiter;  // If empty, any run of white space.
  int64_t max_splits;

  static Schema Describe();
  static StringSplit Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct StringNormalizer {
  enum class Case { kKeep, kLower, kUpper };

  Case output_case;
  Case stop_word_case;  // The case in which words are compared.
  bool turkic;          // The locale pairs i with a dotted capital, and I with a dotless i.
  std::vector<std::string> stop_words;  // In `stop_word_case`, and sorted.

  static Schema Describe();
  static StringNormalizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // By Unicode's mappings of one character to one, whatever locales the machine has.
  std::string InCase(Case wanted, std::string_view text) const;
};

struct RegexFullMatch {
  std::shared_ptr<const re2::RE2> pattern;

  static Schema Describe();
  static RegexFullMatch Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const { ctx.CopyDims(0, 0); }

  bool Matches(const std::string& text) const;
};

struct TfIdfVectorizer {
  enum class Mode { kTf, kIdf, kTfIdf };

  // A node in the tree of the pool's n-grams. It ends one if it has a column.
  struct Prefix {
    int64_t column = -1;
    float weight = 1;
  };

  using Branch = std::pair<int64_t, int64_t>;  // A prefix, and the token after it.
  struct BranchHash {
    size_t operator()(const Branch& branch) const noexcept {
      return static_cast<uint64_t>(branch.first) * 0x9E3779B97F4A7C15 +
             static_cast<uint64_t>(branch.second);
    }
  };

  Mode mode;
  int64_t min_length;
  int64_t max_length;
  int64_t max_skip;
  int64_t num_columns;
  StringMap<int64_t> words;      // The token for each of the pool's strings, if it has strings.
  std::vector<Prefix> prefixes;  // The first is the root.
  std::unordered_map<Branch, int64_t, BranchHash> longer;  // The prefix that each leads to.

  static Schema Describe();
  static TfIdfVectorizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // Fills `tokens` from the input's element `first` on.
  void ReadTokens(const Tensor& input, int64_t first, std::span<int64_t> tokens) const;
  // Visits the prefix in which each occurrence of an n-gram ends.
  void ForEachNGram(std::span<const int64_t> row, FunctionRef<void(int64_t)> visit) const;
};

using TextOps =
    OpList<StringConcat, StringSplit, StringNormalizer, RegexFullMatch, TfIdfVectorizer>;

}  // namespace sard::ops
