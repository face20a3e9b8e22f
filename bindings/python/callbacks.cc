#include "callbacks.h"

#include <thread>

#include "bindings.h"
#include "sard/kernel_context.h"
#include "sard/shape_context.h"
#include "values.h"

namespace sard::python {
namespace {

// What Python sees of a context. It may outlive the call, so the call empties it at its end.
struct NodeHandle {
  const OpNode* op = nullptr;
  std::thread::id thread = std::this_thread::get_id();

  const OpNode& Op() const {
    if (op && thread == std::this_thread::get_id()) return *op;
    throw InputError(
        "a context works only during the call that received it, on that thread. Keep the values "
        "that you need instead.");
  }
};

template <class Context>
struct Handle : NodeHandle {
  Context* context = nullptr;

  Context* operator->() const {
    Op();
    return context;
  }
};

using ShapeHandle = Handle<ShapeContext>;
using KernelHandle = Handle<KernelContext>;
using BodyHandle = Handle<BodyBuilder>;

// Calls `use` with the GIL and with a handle of the context.
template <class Context, class Use>
void WithHandle(const OpNode& op, Context& context, const Use& use) {
  const WithGil locked;
  struct Lease {
    nb::object handle;
    ~Lease() { nb::inst_ptr<Handle<Context>>(handle)->op = nullptr; }
  } const lease{nb::cast(Handle<Context>{{&op}, &context})};
  try {
    use(lease.handle);
  } catch (const nb::python_error& error) {
    // Ours become the library's own, so that callers add the place. Any other exception is a bug
    // in the callback, and reaches the user with its traceback.
    if (!error.matches(nb::module_::import_("sard._errors").attr("Error"))) throw;
    Throw(FromPython<ErrorKind>(error.type()), FromPython<std::string>(nb::str(error.value())));
  }
}

std::shared_ptr<PyObject> HoldFunction(nb::handle function) {
  if (!PyCallable_Check(function.ptr())) FailToConvert(function, "a function");
  return Hold(function);
}

// One value stands for a tuple of one.
nb::tuple Results(const nb::object& result, size_t count) {
  nb::tuple results = PyTuple_Check(result.ptr()) ? nb::tuple(result) : nb::make_tuple(result);
  if (results.size() < count) {
    throw InputError("the node has " + std::to_string(count) + " outputs, but the function gave " +
                     std::to_string(results.size()) + ". Return a tuple with one for each.");
  }
  return results;
}

int Checked(int index, const std::vector<std::string>& names) {
  if (index >= 0 && index < std::ssize(names)) return index;
  throw InputError("the index is " + std::to_string(index) + ", but the node has " +
                   std::to_string(names.size()) + " such values. Count them from 0.");
}

// An optional input or output may lie past the end.
int NotNegative(int index) { return index >= 0 ? index : Checked(index, {}); }

void BindNodeHandle(nb::module_& module) {
  using Self = const NodeHandle;
  nb::class_<NodeHandle>(module, "NodeContext", "A node, seen through its schema.")
      .def_prop_ro("node", Method(+[](Self& self) { return self.Op().node(); }))
      .def_prop_ro("version", [](Self& self) { return self.Op().version(); })
      .def_prop_ro("num_inputs", [](Self& self) { return self.Op().node().inputs.size(); })
      .def_prop_ro("num_outputs", [](Self& self) { return self.Op().node().outputs.size(); })
      .def(
          "has_input", [](Self& self, size_t index) { return self.Op().node().HasInput(index); },
          nb::arg("index"))
      .def(
          "has_output", [](Self& self, size_t index) { return self.Op().node().HasOutput(index); },
          nb::arg("index"))
      .def("attribute", Method(+[](Self& self, const std::string& name) {
             const Attribute* found = self.Op().Find(name);
             return found ? nb::getattr(ToPython(*found), "value") : nb::object(nb::none());
           }),
           nb::arg("name"), "The value of the node's attribute, else its default, else None.");
}

void BindShapeHandle(nb::module_& module) {
  using Self = const ShapeHandle;
  const nb::arg index("index");
  nb::class_<ShapeHandle, NodeHandle>(module, "ShapeContext", nb::is_final(),
                                      "What a shape rule reads and writes.")
      .def("input", Method(+[](Self& self, int i) { return self->Input(NotNegative(i)); }), index)
      .def("input_dims", Method(+[](Self& self, int i, uint8_t rank) {
             return self->InputDims(Checked(i, self->node().inputs), rank);
           }),
           index, nb::arg("rank"))
      .def("constant", Method(+[](Self& self, int i) {
             const Tensor* tensor = self->Constant(NotNegative(i));
             return tensor ? std::optional(*tensor) : std::nullopt;
           }),
           index)
      .def("values", Method(+[](Self& self, int i) { return self->Values(NotNegative(i)); }), index)
      .def("shape_from_values",
           Method(+[](Self& self, int i) { return self->ShapeFromValues(NotNegative(i)); }), index)
      .def("output", Method(+[](Self& self, int i) {
             return self->Output(Checked(i, self->node().outputs));
           }),
           index)
      .def("set_output", Method(+[](Self& self, int i, ValueType type) {
             self->SetOutput(NotNegative(i), std::move(type));
           }),
           index, nb::arg("type"))
      .def("set_dims", Method(+[](Self& self, int i, std::optional<Dims> dims) {
             if (dims) self->SetDims(NotNegative(i), std::move(*dims));
           }),
           index, nb::arg("dims"))
      .def("set_element_type", Method(+[](Self& self, int i, ElementType type) {
             self->SetElementType(NotNegative(i), type);
           }),
           index, nb::arg("type"))
      .def("set_values", Method(+[](Self& self, int i, std::optional<Dims> values) {
             if (values) self->SetValues(NotNegative(i), std::move(*values));
           }),
           index, nb::arg("values"))
      .def("infer_subgraph",
           Method(+[](Self& self, const std::string& name, const std::vector<ValueType>& inputs) {
             return self->InferSubgraph(name, inputs);
           }),
           nb::arg("attribute"), nb::arg("inputs"))
      .def("axis", Method(+[](Self& self, const std::string& name, int64_t axis, int rank) {
             return self->Axis(name, axis, rank);
           }),
           nb::arg("name"), nb::arg("axis"), nb::arg("rank"))
      .def("unify", Method(+[](Self& self, const Dim& a, const Dim& b, const std::string& what) {
             return self->Unify(a, b, what);
           }),
           nb::arg("a"), nb::arg("b"), nb::arg("what"))
      .def("broadcast",
           Method(+[](Self& self, const Dims& a, const Dims& b) { return self->Broadcast(a, b); }),
           nb::arg("a"), nb::arg("b"))
      .def("broadcast_inputs", Method(+[](Self& self) { return self->BroadcastInputs(); }));
}

void BindKernelHandle(nb::module_& module) {
  using Self = const KernelHandle;
  nb::class_<KernelHandle, NodeHandle>(module, "KernelContext", nb::is_final(),
                                       "One run of a node.")
      .def("seed", [](Self& self) { return self->Seed(); })
      .def("run_subgraph",
           Method(+[](Self& self, const std::string& name, const std::vector<Value>& inputs) {
             KernelContext* const context = self.operator->();
             const WithoutGil unlocked;
             return context->RunSubgraph(name, inputs);
           }),
           nb::arg("attribute"), nb::arg("inputs"));
}

void BindBodyHandle(nb::module_& module) {
  using Self = const BodyHandle;
  nb::class_<BodyHandle, NodeHandle>(module, "BodyBuilder", nb::is_final(),
                                     "Collects the nodes of a body.")
      .def_prop_ro("opset", [](Self& self) { return self->opset(); })
      .def("input_type", Method(+[](Self& self, int i) { return self->InputType(NotNegative(i)); }),
           nb::arg("index"))
      .def("constant", Method(+[](Self& self, const Tensor& value) {
             return self->Constant(StoredTensor(value));
           }),
           nb::arg("value"))
      .def("add_node", Method(+[](Self& self, Node node, uint16_t num_outputs) {
             return self->AddNode(std::move(node), num_outputs);
           }),
           nb::arg("node"), nb::arg("num_outputs") = 1)
      .def(
          "add",
          [](Self& self, nb::handle op_type, const nb::args& inputs, const nb::kwargs& attributes) {
            static const nb::handle make_node = Import("sard", "Node");
            auto node = FromPython<Node>(make_node(op_type, inputs, nb::tuple(), attributes));
            return ToPython(self->AddNode(std::move(node))[0]);
          },
          nb::arg("op_type"), nb::arg("inputs"), nb::arg("attributes"));
}

}  // namespace

Schema::ShapeRule ShapeRuleOf(nb::handle function) {
  return [held = HoldFunction(function)](const OpNode& op, ShapeContext& context) {
    WithHandle(op, context,
               [&](nb::handle handle) { CallOrPark(held.get(), nb::make_tuple(handle)); });
  };
}

Schema::KernelFunction KernelOf(nb::handle function) {
  return [held = HoldFunction(function)](const OpNode& op, KernelContext& context) {
    WithHandle(op, context, [&](nb::handle handle) {
      nb::list inputs;
      inputs.append(handle);
      for (int i = 0; i < context.num_inputs(); ++i) {
        // Copies, as the kernel might keep an array for longer than the session keeps its memory.
        inputs.append(context.HasInput(i) ? ToPython(context.InputValue(i)) : nb::none());
      }
      const nb::tuple results =
          Results(CallOrPark(held.get(), nb::tuple(inputs)), context.num_outputs());
      std::vector<nb::object> sources;
      for (int i = 0; i < context.num_outputs(); ++i) {
        if (context.HasOutput(i)) context.SetOutput(i, ViewOfPython(results[i], {}, sources));
      }
    });
  };
}

Schema::BodyFunction BodyOf(nb::handle function) {
  return [held = HoldFunction(function)](BodyBuilder& builder) {
    WithHandle(builder.node(), builder, [&](nb::handle handle) {
      const Node& node = builder.node().node();
      nb::list inputs(ToPython(node.inputs));
      inputs.insert(0, handle);
      const nb::tuple results =
          Results(CallOrPark(held.get(), nb::tuple(inputs)), node.outputs.size());
      for (int i = 0; i < std::ssize(node.outputs); ++i) {
        if (node.HasOutput(i)) builder.SetOutput(i, FromPython<std::string>(results[i]));
      }
    });
  };
}

Schema::CountRule CountRuleOf(nb::handle function) {
  return [held = HoldFunction(function)](int num_inputs, int num_outputs) {
    const WithGil locked;
    return FromPython<bool>(CallOrPark(held.get(), nb::make_tuple(num_inputs, num_outputs)));
  };
}

void BindContexts(nb::module_& module) {
  BindNodeHandle(module);
  BindShapeHandle(module);
  BindKernelHandle(module);
  BindBodyHandle(module);
}

}  // namespace sard::python
