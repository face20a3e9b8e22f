#include "io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/arithmetic.h"
#include "io/input_limits.h"
#include "sard/tensor_io.h"
#include "tensor/convert.h"

namespace sard::io {
namespace {

constexpr std::pair<std::string_view, ElementType> kTypeCodes[] = {
    {"f2", kFloat16}, {"f4", kFloat32}, {"f8", kFloat64},   {"i1", kInt8},       {"i2", kInt16},
    {"i4", kInt32},   {"i8", kInt64},   {"u1", kUInt8},     {"u2", kUInt16},     {"u4", kUInt32},
    {"u8", kUInt64},  {"b1", kBool},    {"c8", kComplex64}, {"c16", kComplex128}};

std::string_view TypeCode(ElementType type) {
  for (const auto& [code, known] : kTypeCodes) {
    if (known == type) return code;
  }
  return {};
}

struct Header {
  ElementType type = kUndefined;
  int64_t item_size = 0;
  size_t word_size = 1;  // The unit of byte order. For strings, that of a character.
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

[[noreturn]] void FailHeader(std::string_view header) {
  Fail<FormatError>("its .npy header {} is damaged. Save the array again.", Quoted(header));
}

// The rest of the header's Python dict, from the value of `key` on.
std::string_view FindValue(std::string_view header, std::string_view key) {
  const size_t at = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (at == std::string_view::npos) FailHeader(header);
  return header.substr(at);
}

void ParseType(std::string_view text, Header& header) {
  std::string_view code = text.substr(1, text.find(text[0], 1) - 1);
  header.big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  for (const auto& [known, type] : kTypeCodes) {
    if (known != code) continue;
    header.type = type;
    header.item_size = static_cast<int64_t>(ElementSize(type));
    header.word_size = header.item_size / (code.starts_with('c') ? 2 : 1);
    return;
  }
  uint32_t length = 0;
  if ((code.starts_with('U') || code.starts_with('S')) &&
      std::from_chars(code.begin() + 1, code.end(), length).ec == std::errc()) {
    header.type = kString;
    header.word_size = code.starts_with('U') ? 4 : 1;
    header.item_size = static_cast<int64_t>(length * header.word_size);
    return;
  }
  if (code.starts_with('O')) {
    Fail<FormatError>(
        "the array holds pickled Python objects. Save it after astype(str) or astype(np.float32).");
  }
  Fail<FormatError>(
      "the array has the NumPy type {}, which ONNX lacks. Save it as a plain type, such as "
      "float32.",
      text.starts_with('[') ? "of a record" : Quoted(code));
}

Header ParseHeader(std::string_view text, const Limits& limits) {
  Header header;
  ParseType(FindValue(text, "descr"), header);
  header.fortran_order = FindValue(text, "fortran_order").starts_with("True");
  std::string_view sizes = FindValue(text, "shape");
  while (true) {
    // Python 2 wrote an L after each size.
    sizes.remove_prefix(std::min(sizes.find_first_not_of("(, L"), sizes.size()));
    if (sizes.starts_with(')')) return header;
    int64_t size = 0;
    const auto [end, error] = std::from_chars(sizes.begin(), sizes.end(), size);
    if (error != std::errc() || size < 0) FailHeader(text);
    header.shape.push_back(size);
    CheckRank(header.shape.rank(), limits);
    sizes = {end, sizes.end()};
  }
}

void AppendUtf8(uint32_t code, std::string& text) {
  if (code > 0x10FFFF)
    Fail<FormatError>("a string holds {:#x}, which is no character. Save the array again.", code);
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int trailing = 1 + (code >= 0x800) + (code >= 0x10000);
  text.push_back(static_cast<char>(0xFF80 >> trailing | code >> 6 * trailing));
  for (int i = trailing - 1; i >= 0; --i)
    text.push_back(static_cast<char>(0x80 | (code >> 6 * i & 0x3F)));
}

// False if the text is not UTF-8.
bool DecodeUtf8(std::string_view text, std::u32string& codes) {
  std::string again;
  for (size_t at = 0; at < text.size();) {
    uint32_t code = static_cast<unsigned char>(text[at++]);
    const int trailing = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
    if (trailing > 0) code &= 0x3F >> trailing;
    for (int i = 0; i < trailing && at < text.size(); ++i) code = code << 6 | (text[at++] & 0x3F);
    if (code > 0x10FFFF) return false;
    codes.push_back(code);
    AppendUtf8(code, again);
  }
  return again == text;
}

std::string ReadString(std::string_view item, const Header& header) {
  std::string text;
  if (header.word_size == 1) text = item;
  for (size_t at = 0; header.word_size == 4 && at < item.size(); at += 4) {
    uint32_t code = 0;
    std::memcpy(&code, item.data() + at, 4);
    AppendUtf8(header.big_endian ? __builtin_bswap32(code) : code, text);
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

Tensor ReadElements(std::string_view data, const Header& header) {
  Tensor tensor(header.type, header.shape);
  if (header.type == kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.data<std::string>()[i] =
          ReadString(data.substr(i * header.item_size, header.item_size), header);
    }
    return tensor;
  }
  auto* bytes = reinterpret_cast<char*>(tensor.bytes());
  data.copy(bytes, tensor.byte_size());
  for (size_t at = 0; header.big_endian && at < tensor.byte_size(); at += header.word_size) {
    std::reverse(bytes + at, bytes + at + header.word_size);
  }
  for (int64_t i = 0; header.type == kBool && i < tensor.size(); ++i)
    bytes[i] = static_cast<char>(bytes[i] != 0);
  return tensor;
}

void WriteHeader(std::string_view type, const Shape& shape, Sink sink) {
  std::string sizes;
  for (const int64_t size : shape) sizes += Format("{}, ", size);
  std::string text =
      Format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", type, sizes);
  constexpr int64_t kPrefixSize = 10;
  const int64_t length =
      RoundUp(kPrefixSize + static_cast<int64_t>(text.size()) + 1, 64) - kPrefixSize;
  if (length > UINT16_MAX)
    Fail<LimitError>("NumPy cannot hold an array of rank {}. Reshape it first.", shape.rank());
  text.resize(length - 1, ' ');
  sink(std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(length) +
       static_cast<char>(length >> 8) + text + '\n');
}

// Strings that are not all UTF-8 are saved as NumPy's bytes.
void WriteStrings(const Tensor& tensor, Sink sink) {
  const std::span strings(tensor.data<std::string>(), tensor.size());
  size_t most_bytes = 1;
  size_t most_codes = 1;
  bool unicode = true;
  for (const std::string& text : strings) {
    if (text.ends_with('\0')) {
      Fail<InputError>(
          "the string {} ends in a zero byte, which NumPy would drop. Remove that byte.",
          Quoted(text));
    }
    std::u32string codes;
    unicode &= DecodeUtf8(text, codes);
    most_bytes = std::max(most_bytes, text.size());
    most_codes = std::max(most_codes, codes.size());
  }
  WriteHeader(unicode ? Format("<U{}", most_codes) : Format("|S{}", most_bytes), tensor.shape(),
              sink);
  for (std::string item : strings) {
    if (unicode) {
      std::u32string codes;
      DecodeUtf8(item, codes);
      item.assign(reinterpret_cast<const char*>(codes.data()), 4 * codes.size());
    }
    item.resize(unicode ? 4 * most_codes : most_bytes);
    sink(item);
  }
}

}  // namespace

Tensor ReadNpy(std::string_view content, const Limits& limits) {
  const auto take = [&](uint64_t size) {
    if (size > content.size()) {
      Fail<FormatError>(
          "the array is truncated: {} more bytes are needed, but {} are left. Save or copy it "
          "again.",
          size, content.size());
    }
    const std::string_view taken = content.substr(0, size);
    content.remove_prefix(size);
    return taken;
  };
  if (take(kNpyMagic.size()) != kNpyMagic)
    Fail<FormatError>("it is not a NumPy array. Save it with numpy.savez.");
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) {
    Fail<FormatError>("it has version {} of the .npy format. Save it with version 1, 2 or 3.",
                      version);
  }
  uint32_t header_size = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&header_size), sizeof header_size);
  const Header header = ParseHeader(take(header_size), limits);
  const int64_t count = header.shape.NumElements();
  const std::string_view data = take(CheckedMul(count, header.item_size));
  CheckMemory(CheckedMul(count, static_cast<int64_t>(ElementSize(header.type))), limits);
  Tensor stored = ReadElements(data, header);
  if (!header.fortran_order || count == 0) return stored;

  Shape strides;
  for (int axis = 0; axis < header.shape.rank(); ++axis)
    strides.push_back(header.shape.Product(0, axis));
  Tensor tensor(header.type, header.shape);
  CopyStrided(stored, 0, header.shape, strides, tensor);
  return tensor;
}

void WriteNpy(const Tensor& tensor, Sink sink) {
  if (tensor.type() == kString) return WriteStrings(tensor, sink);
  const ElementType type = NumpyElementType(tensor.type());
  const Tensor plain = type == tensor.type() ? tensor : tensor.Cast(type);
  WriteHeader(Format("{}{}", ElementSize(type) == 1 ? '|' : '<', TypeCode(type)), plain.shape(),
              sink);
  sink({reinterpret_cast<const char*>(plain.bytes()), plain.byte_size()});
}

}  // namespace sard::io

sard::ElementType sard::NumpyElementType(ElementType type) {
  if (type == kString || !IsKnown(type) || !io::TypeCode(type).empty()) return type;
  if (IsFloat(type)) return kFloat32;
  return IsSignedInteger(type) ? kInt8 : kUInt8;
}
