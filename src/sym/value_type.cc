#include "sard/value_type.h"

#include "base/format.h"

namespace sard {
namespace {

bool HoldsItem(ValueKind kind) {
  return kind == ValueKind::kSequence || kind == ValueKind::kMap || kind == ValueKind::kOptional;
}

bool ElementTypesClash(const ValueType& a, const ValueType& b) {
  return a.element_type() != b.element_type() && a.element_type() != kUndefined &&
         b.element_type() != kUndefined;
}

// `outer`, which is a sequence, map or optional, with other contents.
ValueType WithItem(const ValueType& outer, ElementType key, ValueType item) {
  if (outer.kind() == ValueKind::kMap) return ValueType::Map(key, std::move(item));
  if (outer.kind() == ValueKind::kSequence) return ValueType::Sequence(std::move(item));
  return ValueType::Optional(std::move(item));
}

ElementType EitherElementType(const ValueType& a, const ValueType& b) {
  return a.element_type() == kUndefined ? b.element_type() : a.element_type();
}

std::string TensorText(const ValueType& type) {
  const std::string element =
      type.element_type() == kUndefined ? "?" : ToString(type.element_type());
  return element + (type.has_rank() ? ToString(type.dims()) : "[...]");
}

}  // namespace

SARD_DEFINE_VALUE_TYPE(ValueType);

ValueType::ValueType(ElementType element_type)
    : kind_(ValueKind::kTensor), element_type_(element_type) {}

ValueType::ValueType(ElementType element_type, Dims dims)
    : kind_(ValueKind::kTensor),
      element_type_(element_type),
      has_rank_(true),
      dims_(std::move(dims)) {}

ValueType ValueType::SparseTensor(ElementType element_type, std::optional<Dims> dims) {
  ValueType type = dims ? ValueType(element_type, *std::move(dims)) : ValueType(element_type);
  type.kind_ = ValueKind::kSparseTensor;
  return type;
}

ValueType ValueType::Holding(ValueKind kind, ValueType item) {
  ValueType type;
  type.kind_ = kind;
  type.item_ = std::make_shared<ValueType>(std::move(item));
  return type;
}

ValueType ValueType::Sequence(ValueType item) {
  return Holding(ValueKind::kSequence, std::move(item));
}

ValueType ValueType::Map(ElementType key, ValueType item) {
  ValueType type = Holding(ValueKind::kMap, std::move(item));
  type.element_type_ = key;
  return type;
}

ValueType ValueType::Optional(ValueType item) {
  return Holding(ValueKind::kOptional, std::move(item));
}

ValueType ValueType::Opaque(std::string domain, std::string name) {
  ValueType type;
  type.kind_ = ValueKind::kOpaque;
  Notes notes;
  notes.opaque_domain = std::move(domain);
  notes.opaque_name = std::move(name);
  type.set_notes(std::move(notes));
  return type;
}

ValueType ValueType::Of(const Value& value) {
  if (value.is_tensor()) return {value.tensor().type(), ToDims(value.tensor().shape())};
  if (!HoldsItem(value.kind())) return {};
  ValueType item;
  if (!value.items().empty()) {
    const Value& first = value.items()[0];
    const bool shapes_vary = first.is_tensor() && value.kind() != ValueKind::kOptional;
    item = shapes_vary ? ValueType(first.tensor().type()) : Of(first);
  } else if (value.kind() == ValueKind::kSequence && value.element_type() != kUndefined) {
    item = ValueType(value.element_type());
  }
  if (value.kind() == ValueKind::kMap) return Map(value.keys().type(), std::move(item));
  return Holding(value.kind(), std::move(item));
}

const ValueType& ValueType::item() const {
  static const ValueType kUnknown;
  return item_ ? *item_ : kUnknown;
}

const Dim& ValueType::dim(int axis) const {
  if (axis < -rank() || axis >= rank()) {
    Fail<ShapeError>("a value of type {} has no axis {}. Give it a higher rank.", *this, axis);
  }
  return dims_[axis < 0 ? axis + rank() : axis];
}

std::optional<Shape> ValueType::shape() const { return has_rank_ ? ToShape(dims_) : std::nullopt; }

void ValueType::set_element_type(ElementType type) {
  if (!is_known()) kind_ = ValueKind::kTensor;
  element_type_ = type;
}

void ValueType::set_dims(Dims dims) {
  if (!is_known()) kind_ = ValueKind::kTensor;
  has_rank_ = true;
  dims_ = std::move(dims);
}

void ValueType::clear_dims() {
  if (!is_known()) kind_ = ValueKind::kTensor;
  has_rank_ = false;
  dims_.clear();
}

const ValueType::Notes& ValueType::notes() const {
  static const Notes kNone;
  return notes_ ? *notes_ : kNone;
}

void ValueType::set_notes(Notes notes) { notes_ = std::make_shared<Notes>(std::move(notes)); }

ValueType ValueType::MapDims(const std::function<Dim(const Dim&)>& change) const {
  ValueType changed = *this;
  for (Dim& dim : changed.dims_) dim = change(dim);
  if (item_) changed.item_ = std::make_shared<ValueType>(item_->MapDims(change));
  return changed;
}

bool ValueType::operator==(const ValueType& other) const {
  return kind_ == other.kind_ && element_type_ == other.element_type_ &&
         has_rank_ == other.has_rank_ && dims_ == other.dims_ &&
         (item_ == other.item_ || item() == other.item());
}

std::optional<ValueType> Merge(const ValueType& a, const ValueType& b) {
  if (!a.is_known() || !b.is_known()) return a.is_known() ? a : b;
  if (a.kind() != b.kind() || ElementTypesClash(a, b)) return std::nullopt;
  if (HoldsItem(a.kind())) {
    std::optional<ValueType> item = Merge(a.item(), b.item());
    if (!item) return std::nullopt;
    return WithItem(a, EitherElementType(a, b), *std::move(item));
  }
  ValueType merged = a.has_rank() || !b.has_rank() ? a : b;
  merged.set_element_type(EitherElementType(a, b));
  if (!a.has_rank() || !b.has_rank() || a.dims() == b.dims()) return merged;
  if (a.rank() != b.rank()) return std::nullopt;
  Dims dims;
  for (int axis = 0; axis < a.rank(); ++axis) {
    std::optional<Dim> dim = UnifyDim(a.dim(axis), b.dim(axis));
    if (!dim) return std::nullopt;
    dims.push_back(*std::move(dim));
  }
  merged.set_dims(std::move(dims));
  return merged;
}

std::optional<ValueType> Union(const ValueType& a, const ValueType& b) {
  // A value has one kind and element type whichever way it comes, so one side can tell those.
  if (!a.is_known() || !b.is_known()) {
    const ValueType& known = a.is_known() ? a : b;
    if (HoldsItem(known.kind())) {
      return WithItem(known, known.element_type(), Union(known.item(), {}).value_or(ValueType()));
    }
    ValueType shapeless = known;
    if (shapeless.has_rank()) shapeless.clear_dims();
    return shapeless;
  }
  if (a.kind() != b.kind() || ElementTypesClash(a, b)) return std::nullopt;
  if (HoldsItem(a.kind())) {
    std::optional<ValueType> item = Union(a.item(), b.item());
    if (!item) return std::nullopt;
    return WithItem(a, EitherElementType(a, b), *std::move(item));
  }
  ValueType common = a;
  common.set_element_type(EitherElementType(a, b));
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) {
    common.clear_dims();
    return common;
  }
  Dims dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (dims[axis] != b.dim(axis)) dims[axis] = Dim::Unknown();
  }
  common.set_dims(std::move(dims));
  return common;
}

std::string ToString(const ValueType& type) {
  switch (type.kind()) {
    case ValueKind::kTensor: return TensorText(type);
    case ValueKind::kSparseTensor: return Format("sparse_tensor({})", TensorText(type));
    case ValueKind::kSequence: return Format("seq({})", type.item());
    case ValueKind::kMap: return Format("map({}, {})", type.element_type(), type.item());
    case ValueKind::kOptional: return Format("optional({})", type.item());
    case ValueKind::kOpaque:
      return Format("opaque({}, {})", type.notes().opaque_domain, type.notes().opaque_name);
    case ValueKind::kUnknown: break;
  }
  return "?";
}

}  // namespace sard
