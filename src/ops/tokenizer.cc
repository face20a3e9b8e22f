#include "ops/tokenizer.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/working_memory.h"
#include "sard/cancel.h"

namespace sard::ops {
namespace {

constexpr std::string_view kAnyCharacter = "(?s).";

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// Adds the matches of `pattern`, or the pieces between them, if they have enough characters. As in
// ONNX Runtime, the search goes on one character after the start of a match that is of no use, so
// an empty separator swallows a character.
void Cut(std::string_view text, const RE2& pattern, bool between, int64_t least,
         std::vector<std::string_view>& pieces) {
  const auto add = [&](std::string_view piece) {
    const bool is_long = std::count_if(piece.begin(), piece.end(), StartsCharacter) >= least;
    if (is_long) pieces.push_back(piece);
    return is_long;
  };
  if (pattern.pattern() == kAnyCharacter && !between &&
      std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) {
    for (size_t at = 0; at < text.size(); ++at) add(text.substr(at, 1));
    return;
  }
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece match;
  const auto find = [&](size_t from) {
    CheckCancelled();
    const WorkingMemory uncounted(nullptr);  // RE2 has its own budget, and expects no exception.
    return pattern.Match(whole, from, text.size(), RE2::UNANCHORED, &match, 1);
  };
  size_t from = 0;
  while (std::cmp_greater_equal(text.size() - from, least) && find(from)) {
    const size_t start = match.data() - text.data();
    if (between) add(text.substr(from, start - from));
    if (between ? !match.empty() : add(text.substr(start, match.size()))) {
      from = start + match.size();
      continue;
    }
    from = std::min(start + 1, text.size());
    while (from < text.size() && !StartsCharacter(text[from])) ++from;
  }
  if (between) add(text.substr(from));
}

}  // namespace

Schema Tokenizer::Describe() {
  return Schema("Tokenizer", {1}, "Cuts each string into tokens, along a new and padded last axis.")
      .Domain("com.microsoft")
      .Input("X", "T")
      .Output("Y", "T")
      .RequiredAttr("mark", AttrType::kInt)
      .RequiredAttr("mincharnum", AttrType::kInt)
      .RequiredAttr("pad_value", AttrType::kString)
      .Attr("separators", AttrType::kStrings)
      .Attr("tokenexp", AttrType::kString)
      .Allow("T", kString);
}

Tokenizer Tokenizer::Parse(const OpNode& node) {
  std::vector<std::string> texts = node.Strings("separators");
  Tokenizer op{.splits = !texts.empty(),
               .min_characters = std::max<int64_t>(node.Int("mincharnum"), 1),
               .marks = node.Int("mark") != 0,
               .padding = node.String("pad_value")};
  if (op.splits == node.Has("tokenexp"))
    Fail<ModelError>("it needs one way to find tokens. Set either separators or tokenexp.");
  if (!op.splits) texts = {node.String("tokenexp")};
  // With either of these, each character is a token, even a line break.
  if (texts.size() == 1 && texts[0] == (op.splits ? "" : ".")) {
    op.splits = false;
    texts = {std::string(kAnyCharacter)};
  }
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(true);
  for (const std::string& text : texts) {
    const RE2& pattern = *op.patterns.emplace_back(std::make_shared<const RE2>(text, options));
    if (!pattern.ok()) {
      Fail<ModelError>("the pattern {} has the fault {}. Write it in RE2's syntax.", Quoted(text),
                       Quoted(pattern.error()));
    }
  }
  return op;
}

void Tokenizer::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  dims.push_back(Dim::Unknown());
  ctx.SetDims(0, std::move(dims));
}

std::vector<std::string_view> Tokenizer::Tokens(std::string_view text) const {
  std::vector<std::string_view> tokens = {text};
  for (const auto& pattern : patterns) {
    std::vector<std::string_view> pieces;
    for (const std::string_view token : tokens)
      Cut(token, *pattern, splits, min_characters, pieces);
    tokens = std::move(pieces);
  }
  if (marks) {
    tokens.insert(tokens.begin(), "\x02");
    tokens.emplace_back("\x03");
  }
  return tokens;
}

SARD_REGISTER_OPS(TokenizerOps);

}  // namespace sard::ops
