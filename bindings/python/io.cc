// Files, bytes and text.
#include "sard/io.h"

#include "bindings.h"
#include "sard/random_inputs.h"
#include "sard/report.h"
#include "sard/serialize.h"
#include "sard/tensor_io.h"
#include "sard/text.h"
#include "values.h"

namespace sard::python {

std::vector<std::string> Names(Tag<WeightStorage>) { return {"auto", "inside", "external"}; }

SARD_RECORD(LoadOptions, nullptr, SARD_FIELD(external_data_folder), SARD_FIELD(limits),
            SARD_FIELD(copy), SARD_FIELD(assume_newest_opset))
SARD_RECORD(SaveOptions, nullptr, SARD_FIELD(weights))
SARD_RECORD(TextOptions, nullptr, SARD_FIELD(max_elements), SARD_FIELD(inline_external_data))
SARD_RECORD(RandomInputOptions, nullptr, SARD_FIELD(seed), SARD_FIELD(dims),
            SARD_FIELD(default_size), SARD_FIELD(limits))

namespace {

using Text = const std::string&;

// Each class finds its own functions in these dicts, by its name.
struct Codecs {
  nb::dict to_bytes, from_bytes, to_text, from_text;

  template <class Part>
  void AddWireFormat(const char* name) {
    to_bytes[name] =
        nb::cpp_function(Unlocked(+[](const Part& part) { return Bytes(Serialize(part)); }));
    from_bytes[name] =
        nb::cpp_function(Unlocked(+[](const Bytes& bytes) { return Deserialize<Part>(bytes); }));
  }

  template <class Part>
  void AddText(const char* name) {
    to_text[name] = nb::cpp_function(Unlocked(ToText<Part>));
    from_text[name] = nb::cpp_function(Unlocked(+[](Text text) { return ParseText<Part>(text); }));
  }

  template <class Part>
  void AddBoth(const char* name) {
    AddWireFormat<Part>(name);
    AddText<Part>(name);
  }
};

void BindCodecs(nb::module_& module) {
  Codecs codecs;
  codecs.AddBoth<Graph>("Graph");
  codecs.AddBoth<Node>("Node");
  codecs.AddBoth<Attribute>("Attribute");
  codecs.AddBoth<Function>("Function");
  codecs.AddBoth<ValueType>("ValueType");
  codecs.AddBoth<StoredTensor>("StoredTensor");
  codecs.AddWireFormat<ValueInfo>("ValueInfo");
  codecs.AddWireFormat<SparseTensor>("SparseTensor");
  codecs.AddText<Model>("Model");
  codecs.to_bytes["Model"] =
      nb::cpp_function(Unlocked(+[](const Model& model) { return Bytes(SerializeModel(model)); }));
  codecs.from_bytes["Model"] =
      nb::cpp_function(Unlocked(+[](const Bytes& bytes) { return LoadModel(bytes); }));
  module.attr("to_bytes") = codecs.to_bytes;
  module.attr("from_bytes") = codecs.from_bytes;
  module.attr("to_text") = codecs.to_text;
  module.attr("from_text") = codecs.from_text;
}

nb::object LoadNamedTensors(Text path, const std::optional<Limits>& limits) {
  const std::vector<NamedTensor> tensors = [&] {
    const WithoutGil unlocked;
    return LoadTensors(path, limits.value_or(Limits()));
  }();
  nb::dict arrays;
  for (const NamedTensor& named : tensors) {
    arrays[ToPython(named.name)] = ToPython(named.tensor);
  }
  return arrays;
}

void SaveNamedTensors(const std::map<std::string, Tensor>& arrays, Text path) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, tensor] : arrays) tensors.push_back({name, tensor});
  SaveNpz(tensors, path);
}

}  // namespace

void BindIo(nb::module_& module) {
  BindCodecs(module);
  module
      .def("load_file", Unlocked(+[](Text path, const LoadOptions& options) {
             return LoadModel(path, options);
           }))
      .def("load_bytes", Unlocked(+[](const Bytes& bytes, const LoadOptions& options) {
             return LoadModel(bytes, options);
           }))
      .def("newer_opset_warning", Unlocked(NewerOpsetWarning))
      .def("save_model", Unlocked(SaveModel))
      .def("to_html", Unlocked(+[](const Model& model) { return ToHtml(model); }))
      .def("value_to_bytes", Converting(+[](const nb::object& value, const ValueType& type) {
             std::vector<nb::object> sources;
             return Bytes(SerializeValue(ViewOfPython(value, type, sources)));
           }))
      .def("value_from_bytes", Unlocked(+[](const Bytes& bytes, ValueKind kind) {
             return DeserializeValue(bytes, kind);
           }))
      .def("load_tensors", Converting(LoadNamedTensors))
      .def("save_npy", Unlocked(SaveNpy))
      .def("save_npz", Unlocked(SaveNamedTensors))
      .def("random_inputs",
           Converting(+[](const Model& model, const nb::object& given, RandomInputOptions options) {
             options.given = InputsFor(model, given);
             const WithoutGil unlocked;
             return RandomInputs(model, options);
           }));
}

}  // namespace sard::python
