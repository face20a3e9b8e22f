#include "ops/text.h"

#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/working_memory.h"
#include "sard/cancel.h"

namespace sard::ops {
namespace {

int32_t ChangeCase(int32_t character, bool upper, bool turkic) {
  constexpr int32_t kSharpS = 0xDF, kDottedCapitalI = 0x130, kDotlessI = 0x131;
  if (turkic && character == (upper ? 'i' : 'I')) return upper ? kDottedCapitalI : kDotlessI;
  if (character == kSharpS) return character;  // utf8proc gives it a capital, but Unicode does not.
  return upper ? utf8proc_toupper(character) : utf8proc_tolower(character);
}

// The pool as tokens. Strings are numbered as they come.
std::vector<int64_t> ReadPool(const OpNode& node, StringMap<int64_t>& words) {
  std::vector<int64_t> pool = node.Ints("pool_int64s");
  const std::vector<std::string> strings = node.Strings("pool_strings");
  if (pool.empty() == strings.empty()) {
    Fail<ModelError>("pool_int64s has {} entries and pool_strings has {}. Fill exactly one.",
                     pool.size(), strings.size());
  }
  for (const std::string& word : strings) {
    pool.push_back(words.emplace(word, std::ssize(words)).first->second);
  }
  return pool;
}

void AddNGrams(const OpNode& node, TfIdfVectorizer& op) {
  const std::vector<int64_t> pool = ReadPool(node, op.words);
  const std::vector<int64_t> starts = node.Ints("ngram_counts");
  const std::vector<int64_t> columns = node.Ints("ngram_indexes");
  const std::vector<float> weights = node.Floats("weights");
  std::vector<int64_t> ends;  // The prefix in which each n-gram ends.
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t first = starts[length - 1];
    const int64_t last = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (first < 0 || first > last || last > std::ssize(pool) || (last - first) % length != 0) {
      Fail<ModelError>(
          "ngram_counts puts the {}-grams from {} to {} in a pool of {}. Give where the n-grams of "
          "each length start.",
          length, first, last, pool.size());
    }
    for (int64_t start = first; start < last; start += length) {
      int64_t prefix = 0;
      for (int64_t i = start; i < start + length; ++i) {
        prefix = op.longer.try_emplace({prefix, pool[i]}, std::ssize(op.longer) + 1).first->second;
      }
      ends.push_back(prefix);
    }
  }
  if (columns.size() != ends.size() || (!weights.empty() && weights.size() != ends.size())) {
    Fail<ModelError>(
        "the pool has {} n-grams, with {} ngram_indexes and {} weights. Give one for each n-gram.",
        ends.size(), columns.size(), weights.size());
  }
  op.prefixes.resize(op.longer.size() + 1);
  for (size_t i = 0; i < ends.size(); ++i) {
    if (columns[i] < 0) Fail<ModelError>("ngram_indexes has {}. Use 0 or more.", columns[i]);
    const bool weighted = !weights.empty() && op.mode != TfIdfVectorizer::Mode::kTf;
    op.prefixes[ends[i]] = {columns[i], weighted ? weights[i] : 1};
    op.num_columns = std::max(op.num_columns, CheckedAdd(columns[i], 1));
  }
}

}  // namespace

Schema StringConcat::Describe() {
  return Schema("StringConcat", {20}, "Joins two strings for each element, with broadcasting.")
      .Allow("T", kString)
      .Input("X", "T", kNoDiff)
      .Input("Y", "T", kNoDiff)
      .Output("Z", "T", kNoDiff);
}

void StringConcat::Infer(ShapeContext& ctx) const {
  if (std::optional<Dims> dims = ctx.BroadcastInputs()) ctx.SetDims(0, std::move(*dims));
}

Schema StringSplit::Describe() {
  return Schema("StringSplit", {20}, "Cuts each string into pieces, and counts them.")
      .Allow("T1", kString)
      .Allow("T2", kString)
      .Allow("T3", kInt64)
      .Input("X", "T1", kNoDiff)
      .Output("Y", "T2", kNoDiff)
      .Output("Z", "T3", kNoDiff)
      .Attr("delimiter", AttrType::kString)
      .Attr("maxsplit", AttrType::kInt);
}

StringSplit StringSplit::Parse(const OpNode& node) {
  const int64_t limit = node.Int("maxsplit", -1);
  return {.delimiter = node.Has("delimiter") ? node.String("delimiter") : "",
          .max_splits = limit < 0 ? INT64_MAX : limit};
}

void StringSplit::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  dims.push_back(Dim::Unknown());
  ctx.SetDims(0, std::move(dims));
  ctx.CopyDims(0, 1);
}

Schema StringNormalizer::Describe() {
  return Schema("StringNormalizer", {10}, "Drops stop words, and changes the case of the rest.")
      .Input("X", "tensor(string)")
      .Output("Y", "tensor(string)")
      .Attr("case_change_action", "NONE")
      .Attr("is_case_sensitive", 0)
      .Attr("locale", AttrType::kString)
      .Attr("stopwords", AttrType::kStrings);
}

StringNormalizer StringNormalizer::Parse(const OpNode& node) {
  const std::string locale = node.Has("locale") ? node.String("locale") : "";
  const std::string language = locale.substr(0, locale.find_first_of("_-."));
  StringNormalizer op{
      .output_case =
          static_cast<Case>(node.Choice("case_change_action", {"NONE", "LOWER", "UPPER"})),
      .stop_word_case = node.Int("is_case_sensitive") != 0 ? Case::kKeep : Case::kLower,
      .turkic = language == "tr" || language == "az",
      .stop_words = node.Strings("stopwords")};
  for (std::string& word : op.stop_words) word = op.InCase(op.stop_word_case, word);
  std::sort(op.stop_words.begin(), op.stop_words.end());
  return op;
}

void StringNormalizer::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  if (dims.size() != 1 && (dims.size() != 2 || SurelyDifferent(dims[0], 1))) {
    Fail<ShapeError>("{} is not one row of words. Give it the shape [n] or [1, n].",
                     ctx.DescribeInput(0));
  }
  // If no word is left, the output has one empty string.
  dims.back() = stop_words.empty() ? Max(dims.back(), 1) : Dim::Unknown();
  ctx.SetDims(0, std::move(dims));
}

std::string StringNormalizer::InCase(Case wanted, std::string_view text) const {
  if (wanted == Case::kKeep) return std::string(text);
  std::string result;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (int64_t at = 0; at < std::ssize(text);) {
    if (bytes[at] < 0x80 && !turkic) {
      const char c = text[at++], first = wanted == Case::kUpper ? 'a' : 'A';
      result += c >= first && c < first + 26 ? static_cast<char>(c ^ 0x20) : c;
      continue;
    }
    int32_t character = 0;
    const int64_t length = utf8proc_iterate(bytes + at, std::ssize(text) - at, &character);
    if (length < 0) {
      Fail<RunError>("byte {} of the string {} is not UTF-8. Encode it as UTF-8.", at,
                     Quoted(text));
    }
    utf8proc_uint8_t encoded[4];
    const int32_t changed = ChangeCase(character, wanted == Case::kUpper, turkic);
    result.append(reinterpret_cast<const char*>(encoded), utf8proc_encode_char(changed, encoded));
    at += length;
  }
  return result;
}

Schema RegexFullMatch::Describe() {
  return Schema("RegexFullMatch", {20}, "Whether all of each string matches an RE2 pattern.")
      .Allow("T1", kString)
      .Allow("T2", kBool)
      .Input("X", "T1", kNoDiff)
      .Output("Y", "T2", kNoDiff)
      .Attr("pattern", AttrType::kString);
}

RegexFullMatch RegexFullMatch::Parse(const OpNode& node) {
  const std::string text = node.String("pattern");
  auto pattern = std::make_shared<const RE2>(text, RE2::Quiet);
  if (!pattern->ok()) {
    Fail<ModelError>("the pattern {} has the fault {}. Write it in RE2's syntax.", Quoted(text),
                     Quoted(pattern->error()));
  }
  return {std::move(pattern)};
}

bool RegexFullMatch::Matches(const std::string& text) const {
  const WorkingMemory uncounted(nullptr);  // RE2 has its own budget, and expects no exception.
  return RE2::FullMatch(text, *pattern);
}

Schema TfIdfVectorizer::Describe() {
  return Schema("TfIdfVectorizer", {9},
                "Counts and weighs the known n-grams in each row of tokens.")
      .Allow("T", kIndexTypes | kString)
      .Allow("T1", kFloat32)
      .Input("X", "T", kNoDiff)
      .Output("Y", "T1", kNoDiff)
      .RequiredAttr("mode", AttrType::kString)
      .RequiredAttr("min_gram_length", AttrType::kInt)
      .RequiredAttr("max_gram_length", AttrType::kInt)
      .RequiredAttr("max_skip_count", AttrType::kInt)
      .RequiredAttr("ngram_counts", AttrType::kInts)
      .RequiredAttr("ngram_indexes", AttrType::kInts)
      .Attr("pool_int64s", AttrType::kInts)
      .Attr("pool_strings", AttrType::kStrings)
      .Attr("weights", AttrType::kFloats);
}

TfIdfVectorizer TfIdfVectorizer::Parse(const OpNode& node) {
  TfIdfVectorizer op{};
  op.mode = static_cast<Mode>(node.Choice("mode", {"TF", "IDF", "TFIDF"}));
  op.min_length = node.Int("min_gram_length");
  op.max_length = node.Int("max_gram_length");
  op.max_skip = node.Int("max_skip_count");
  if (op.min_length < 1 || op.max_length < op.min_length) {
    Fail<ModelError>("min_gram_length is {} and max_gram_length is {}. Use 1 <= min <= max.",
                     op.min_length, op.max_length);
  }
  if (op.max_skip < 0) Fail<ModelError>("max_skip_count is {}. Make it 0 or more.", op.max_skip);
  AddNGrams(node, op);
  return op;
}

void TfIdfVectorizer::ReadTokens(const Tensor& input, int64_t first,
                                 std::span<int64_t> tokens) const {
  for (int64_t& token : tokens) {
    if (input.type() == kString) {
      const auto word = words.find(input.data<std::string>()[first++]);
      token = word == words.end() ? -1 : word->second;
    } else {
      token = input.At<int64_t>(first++);
    }
  }
}

void TfIdfVectorizer::ForEachNGram(std::span<const int64_t> row,
                                   FunctionRef<void(int64_t)> visit) const {
  const int64_t last_skip = max_length > 1 ? std::min<int64_t>(max_skip, std::ssize(row)) : 0;
  for (int64_t skip = 0; skip <= last_skip; ++skip) {
    CheckCancelled();
    // A single token has no gaps, so it counts only once.
    const int64_t least = skip == 0 ? min_length : std::max<int64_t>(min_length, 2);
    for (int64_t start = 0; start < std::ssize(row); ++start) {
      int64_t prefix = 0;
      for (int64_t length = 1, at = start; length <= max_length && at < std::ssize(row);
           ++length, at += skip + 1) {
        const auto next = longer.find({prefix, row[at]});
        if (next == longer.end()) break;
        prefix = next->second;
        if (length >= least && prefixes[prefix].column >= 0) visit(prefix);
      }
    }
  }
}

void TfIdfVectorizer::Infer(ShapeContext& ctx) const {
  const ElementType type = ctx.Input(0).element_type();
  if (type != kUndefined && (type == kString) == words.empty()) {
    Fail<ShapeError>("{} does not have the type of the pool. Fill {} instead.",
                     ctx.DescribeInput(0), type == kString ? "pool_strings" : "pool_int64s");
  }
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  if (dims.size() != 1 && dims.size() != 2) {
    Fail<ShapeError>("{} is not rows of tokens. Give it rank 1 or 2.", ctx.DescribeInput(0));
  }
  dims.back() = num_columns;
  ctx.SetDims(0, std::move(dims));
}

SARD_REGISTER_OPS(TextOps);

}  // namespace sard::ops
