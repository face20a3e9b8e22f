#include "sard/session.h"

#include <atomic>
#include <cmath>
#include <set>
#include <tuple>

#include "bindings.h"
#include "lanes.h"
#include "values.h"

namespace sard::python {

std::vector<std::string> Names(Tag<Backend>) { return {"cpu", "reference"}; }
std::vector<std::string> Names(Tag<Precision>) { return {"fp32", "bf16"}; }

SARD_RECORD(ProgramOptions, nullptr, SARD_FIELD(backend), SARD_FIELD(precision),
            SARD_FIELD(threads), SARD_FIELD(outputs), SARD_FIELD(input_shapes), SARD_FIELD(dims),
            SARD_FIELD(state), SARD_FIELD(seed), SARD_FIELD(limits), SARD_FIELD(registry))
SARD_RECORD(StepProfile, "StepProfile", SARD_FIELD(name), SARD_FIELD(op_type), SARD_FIELD(kernel),
            SARD_FIELD(tuned), SARD_FIELD(nodes), SARD_FIELD(output_type),
            SARD_FIELD(start_seconds), SARD_FIELD(seconds), SARD_FIELD(flops), SARD_FIELD(bytes),
            SARD_FIELD(loops), SARD_FIELD(parent), SARD_FIELD(subgraph), SARD_FIELD(calls))

namespace {

class OptionalScope {
 public:
  explicit OptionalScope(const Argument& token) {
    if (token) scope_.emplace(FromPython<CancelToken>(*token));
  }

 private:
  std::optional<CancelScope> scope_;
};

// What a SharedSession needs to know of its program's options.
struct Sharing {
  uint64_t seed = 0;
  // There is one state, and runs that overlap could together pass a limit on memory.
  bool takes_turns = false;
};

// A Session that Python threads may share.
class SharedSession {
 public:
  SharedSession(const Program& program, Sharing sharing)
      : program_(program),
        sharing_(sharing),
        lanes_(program, sharing.seed, [this](Session& session) { AttachAgain(session); }),
        inputs_(program.inputs()),
        attached_(program.outputs().size()) {
    for (const ValueInfo& input : program.model().graph.inputs) inputs_.push_back(input);
    // The program's own types come first and win, as they hold the sizes that were fixed.
    for (size_t i = inputs_.size(); i-- > 0;) input_positions_[ToPython(inputs_[i].name)] = i;
    for (size_t i = 0; i < attached_.size(); ++i) {
      output_positions_[ToPython(program.outputs()[i].name)] = i;
    }
  }

  const Program& program() const { return program_; }
  Sharing sharing() const { return sharing_; }

  // With `steps`, it times each one.
  nb::list Run(const Argument& names, nb::handle feeds, const Argument& cancel,
               std::vector<StepProfile>* steps) {
    const OptionalScope scope(cancel);
    std::vector<Result> results;
    if (names) {
      for (const nb::handle name : Items(*names)) results.push_back({OutputPosition(name)});
    }
    if (results.empty()) {
      results.resize(attached_.size());
      for (size_t i = 0; i < results.size(); ++i) results[i].position = i;
    }
    WithInputs(feeds, [&](Lane& lane, bool is_first) {
      if (steps) {
        *steps = lane.session.Profile();
      } else {
        lane.session.Run();
      }
      lane.has_run = true;
      for (Result& result : results) {
        if (is_first) result.attached = attached_[result.position];
        if (!result.attached) result.value = lane.session.Output(result.position);
      }
    });
    nb::list outputs;
    for (const Result& result : results) {
      outputs.append(result.attached ? nb::borrow(result.attached.get())
                                     : ShareWithPython(result.value, Access::kWritable));
    }
    return outputs;
  }

  void AttachOutput(nb::handle name, nb::handle array) {
    const size_t position = OutputPosition(name);
    const Tensor buffer = WritableViewOfArray(array);
    const std::shared_ptr<PyObject> held = Hold(array);
    const Turn turn(lanes_.First());
    turn->AttachOutput(program().outputs()[position].name, buffer);
    attached_[position] = held;
    has_attached_ = true;
  }

  nb::object State(const std::string& name) {
    Value value;
    {
      const Turn turn(lanes_.First());
      value = turn->CopyOfState(name);
    }
    return ShareWithPython(value, Access::kWritable);
  }

  // All as of one moment. Before the first run there are none, as that run decides their sizes.
  std::map<std::string, Value> States(const std::vector<std::string>& names) {
    std::map<std::string, Value> values;
    if (names.empty()) return values;
    Lane& lane = lanes_.First();
    const Turn turn(lane);
    for (const std::string& name : names) {
      if (lane.has_run) values[name] = turn->CopyOfState(name);
    }
    return values;
  }

  void SetStates(nb::handle values) {
    WithInputs(values, [](Lane& lane, bool) { lane.has_run = true; });
  }

  void ResetState() {
    Lane& lane = lanes_.First();
    const Turn turn(lane);
    turn->ResetState();
    lane.has_run = false;
  }

  void TruncateState(int64_t length) {
    const Turn turn(lanes_.First());
    turn->TruncateState(length);
  }

  void ReleaseMemory() { lanes_.ReleaseMemory(); }

 private:
  struct Result {
    size_t position = 0;
    Value value = {};
    std::shared_ptr<PyObject> attached = {};
  };

  void AttachAgain(Session& session) const {
    for (size_t i = 0; i < attached_.size(); ++i) {
      if (!attached_[i]) continue;
      session.AttachOutput(program_.outputs()[i].name, WritableViewOfArray(attached_[i].get()));
    }
  }

  size_t OutputPosition(nb::handle name) const {
    if (PyObject* position = PyDict_GetItem(output_positions_.ptr(), name.ptr())) {
      return PyLong_AsSize_t(position);
    }
    throw InputError("the session has no output " + Repr(name) + ". Its outputs are " +
                     Repr(output_positions_.keys()) +
                     ". To get any other value, name it in Session(..., outputs=[...]).");
  }

  template <class Work>
  void WithInputs(nb::handle feeds, const Work& work) {
    const nb::dict entries = PyDict_Check(feeds.ptr())
                                 ? nb::borrow<nb::dict>(feeds)
                                 : nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(Pairs(feeds)));
    std::vector<nb::object> sources;
    std::vector<std::pair<const std::string*, Value>> values;
    std::string unknown_name;
    sources.reserve(entries.size());
    values.reserve(entries.size());
    for (const auto [name, object] : entries) {
      PyObject* const position = PyDict_GetItem(input_positions_.ptr(), name.ptr());
      if (!position) {  // The library words the refusal.
        unknown_name = FromPython<std::string>(name);
        values.emplace_back(&unknown_name, Value());
        break;
      }
      const ValueInfo& input = inputs_[PyLong_AsSize_t(position)];
      try {
        values.emplace_back(&input.name, ViewOfPython(object, input.type, sources));
      } catch (Error& error) {
        error.AddPlace("input " + Repr(name) + " (" + ToString(input.type) + ")");
        throw;
      }
    }
    Lane& first = lanes_.First();
    Lane& lane = sharing_.takes_turns || has_attached_ ? first : lanes_.Free();
    const Turn turn(lane);
    for (const auto& [name, value] : values) turn->SetInput(*name, value);
    work(lane, &lane == &first);
  }

  Program program_;
  Sharing sharing_;
  Lanes lanes_;
  std::atomic<bool> has_attached_ = false;
  std::vector<ValueInfo> inputs_;
  std::vector<std::shared_ptr<PyObject>> attached_;  // The first lane guards it.
  nb::dict input_positions_;
  nb::dict output_positions_;
};

Program Compile(Model model, ProgramOptions options) {
  const WithoutGil unlocked;
  return Program(std::move(model), std::move(options));
}

using Tensors = std::vector<const StoredTensor*>;

void AddTensors(const Graph& graph, Tensors& tensors);

void AddTensors(const std::vector<Node>& nodes, Tensors& tensors) {
  for (const Node& node : nodes) {
    for (const Attribute& attribute : node.attributes) {
      for (const StoredTensor& tensor : attribute.tensors) tensors.push_back(&tensor);
      for (const Graph& graph : attribute.graphs) AddTensors(graph, tensors);
    }
  }
}

void AddTensors(const Graph& graph, Tensors& tensors) {
  for (const StoredTensor& tensor : graph.initializers) tensors.push_back(&tensor);
  for (const SparseTensor& sparse : graph.sparse_initializers) {
    tensors.insert(tensors.end(), {&sparse.values, &sparse.indices});
  }
  AddTensors(graph.nodes, tensors);
}

Tensors TensorsOf(const Model& model) {
  Tensors tensors;
  AddTensors(model.graph, tensors);
  for (const Function& function : model.functions) AddTensors(function.nodes, tensors);
  return tensors;
}

// A program may keep a weight only in a form from which it cannot be read back.
bool HasAllWeights(const Program& program) try {
  for (const StoredTensor* tensor : TensorsOf(program.model())) {
    if (!tensor->data.empty()) std::ignore = tensor->data.Slice(0, 1).Loaded();
  }
  return true;
} catch (const UnsupportedError&) {
  return false;
}

std::vector<std::string> DataFiles(const Model& model) {
  std::set<std::string> locations;
  for (const StoredTensor* tensor : TensorsOf(model)) {
    for (const auto& [key, value] : tensor->external_data) {
      if (key == "location") locations.insert(value);
    }
  }
  return {locations.begin(), locations.end()};
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<CancelToken>(module, "CancelToken", nb::is_final(),
                          "A request to stop, which any thread may make. It also cancels itself "
                          "`timeout` seconds after it is made.")
      .def(
          "__init__",
          [](CancelToken* self, const Argument& timeout) {
            new (self) CancelToken(timeout ? FromPython<double>(*timeout) : INFINITY);
          },
          nb::arg("timeout") = nb::none())
      .def("cancel", &CancelToken::Cancel)
      .def_prop_ro("cancelled", &CancelToken::cancelled);

  using Self = SharedSession;
  nb::class_<Self>(module, "Session")
      .def("__init__",
           [](Self* self, nb::handle model, nb::handle options, const Argument& cancel) {
             const OptionalScope scope(cancel);
             auto given = FromPython<ProgramOptions>(options);
             const bool is_limited =
                 !options["limits"].is_none() && !options["limits"].attr("max_memory").is_none();
             const Sharing sharing = {given.seed, !given.state.empty() || is_limited};
             new (self) Self(Compile(FromPython<Model>(model), std::move(given)), sharing);
           })
      .def("__init__",
           [](Self* self, const Self& other) { new (self) Self(other.program(), other.sharing()); })
      .def(
          "run",
          [](Self& self, const Argument& names, nb::handle feeds, const Argument& cancel) {
            return self.Run(names, feeds, cancel, nullptr);
          },
          nb::arg("names"), nb::arg("feeds"), nb::arg("cancel") = nb::none(),
          "Runs the model, and returns the outputs of these names, or all if `names` is None.")
      .def("_run_and_profile",
           [](Self& self, const Argument& names, const Argument& feeds, const Argument& cancel) {
             std::vector<StepProfile> steps;
             const nb::list outputs = self.Run(names, feeds.value_or(Py_None), cancel, &steps);
             return nb::make_tuple(outputs, ToPython(steps));
           })
      .def("_states", Method(+[](Self& self, const std::vector<std::string>& names) {
             return self.States(names);
           }))
      .def("_set_states", &Self::SetStates)
      .def("_compiled_model", Method(+[](Self& self) { return Model(self.program().model()); }))
      .def("_has_all_weights", [](const Self& self) { return HasAllWeights(self.program()); })
      .def("attach_output", &Self::AttachOutput, nb::arg("name"), nb::arg("array"),
           "Makes every later run write this output into `array`, and return that array.")
      .def(
          "copy_of_state",
          [](Self& self, nb::handle name) { return self.State(FromPython<std::string>(name)); },
          nb::arg("name"), "The value that the next run would take for this state input.")
      .def("reset_state", &Self::ResetState, "Makes the next run start as the first did.")
      .def("truncate_state",
           Method(+[](Self& self, int64_t length) { self.TruncateState(length); }),
           nb::arg("length"), "Keeps the first `length` positions of each cache.")
      .def("release_memory", &Self::ReleaseMemory, "Frees the memory that runs have taken.")
      .def("type_of",
           Method(+[](Self& self, const std::string& name) { return self.program().TypeOf(name); }),
           nb::arg("name"), "The type of any value in the main graph.")
      .def_prop_ro("inputs", Method(+[](Self& self) { return self.program().inputs(); }))
      .def_prop_ro("outputs", Method(+[](Self& self) { return self.program().outputs(); }))
      .def_prop_ro("threads", [](Self& self) { return self.program().threads(); });
  module.def("data_files", Converting(DataFiles));
  module.def("instruction_set", Converting(Program::InstructionSet),
             "The vector instructions in use, such as 'avx2'.");
}

}  // namespace sard::python
