#include "sard/session.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <mutex>
#include <thread>

#include "bindings.h"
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

// Python forks with the GIL, which therefore guards this.
int forks = 0;

class OptionalScope {
 public:
  explicit OptionalScope(const Argument& token) {
    if (token) scope_.emplace(FromPython<CancelToken>(*token));
  }

 private:
  std::optional<CancelScope> scope_;
};

// A Session that Python threads may share. They take turns.
class SharedSession {
 public:
  explicit SharedSession(const Program& program)
      : program_(program), inputs_(program.inputs()), attached_(program.outputs().size()) {
    for (const ValueInfo& input : program.model().graph.inputs) inputs_.push_back(input);
    // The program's own types come first and win, as they hold the sizes that were fixed.
    for (size_t i = inputs_.size(); i-- > 0;) input_positions_[ToPython(inputs_[i].name)] = i;
    for (size_t i = 0; i < attached_.size(); ++i) {
      output_positions_[ToPython(program.outputs()[i].name)] = i;
    }
  }

  const Program& program() const { return program_; }

  nb::list Run(const Argument& names, nb::handle feeds, const Argument& cancel) {
    const OptionalScope scope(cancel);
    std::vector<Result> results;
    if (names) {
      for (const nb::handle name : Items(*names)) results.push_back({OutputPosition(name)});
    }
    if (results.empty()) {
      results.resize(attached_.size());
      for (size_t i = 0; i < results.size(); ++i) results[i].position = i;
    }
    WithInputs(feeds, [&] {
      turns_->session.Run();
      for (Result& result : results) {
        result.attached = attached_[result.position];
        if (!result.attached) result.value = turns_->session.Output(result.position);
      }
    });
    nb::list outputs;
    for (const Result& result : results) {
      outputs.append(result.attached ? nb::borrow(result.attached.get())
                                     : ShareWithPython(result.value, Access::kWritable));
    }
    return outputs;
  }

  std::vector<StepProfile> Profile(nb::handle feeds) {
    std::vector<StepProfile> steps;
    WithInputs(feeds, [&] { steps = turns_->session.Profile(); });
    return steps;
  }

  void AttachOutput(nb::handle name, nb::handle array) {
    const size_t position = OutputPosition(name);
    const Tensor buffer = WritableViewOfArray(array);
    const std::shared_ptr<PyObject> held = Hold(array);
    const Turn turn(*this);
    turns_->session.AttachOutput(program().outputs()[position].name, buffer);
    attached_[position] = held;
  }

  nb::object State(const std::string& name) {
    Value value;
    {
      const Turn turn(*this);
      value = turns_->session.CopyOfState(name);
    }
    return ShareWithPython(value, Access::kWritable);
  }

  void ResetState() {
    const Turn turn(*this);
    turns_->session.ResetState();
  }

  void ReleaseMemory() {
    const Turn turn(*this);
    turns_->session.ReleaseMemory();
  }

 private:
  struct Result {
    size_t position = 0;
    Value value = {};
    std::shared_ptr<PyObject> attached = {};
  };

  struct Turns {
    explicit Turns(const Program& program) : session(program) {}

    Session session;
    std::timed_mutex mutex;
    std::atomic<std::thread::id> user;
    int forks_before = forks;
  };

  // A thread that had the turn during a fork is not in the child, and its run is half done.
  Turns& TurnsOfThisProcess() {
    if (turns_->forks_before == forks || turns_->user == std::this_thread::get_id()) return *turns_;
    if (turns_->mutex.try_lock()) {
      turns_->forks_before = forks;
      turns_->mutex.unlock();
      return *turns_;
    }
    auto fresh = std::make_unique<Turns>(program_);
    for (size_t i = 0; i < attached_.size(); ++i) {
      if (!attached_[i]) continue;
      fresh->session.AttachOutput(program_.outputs()[i].name,
                                  WritableViewOfArray(attached_[i].get()));
    }
    std::ignore = std::exchange(turns_, std::move(fresh)).release();
    return *turns_;
  }

  // Gives up the GIL before it waits, as the thread that has the turn may need it for a callback.
  class Turn {
   public:
    explicit Turn(SharedSession& owner) : turns_(owner.TurnsOfThisProcess()) {
      if (turns_.user.load(std::memory_order_relaxed) == std::this_thread::get_id()) {
        throw InputError("the session was called from inside its own run. Use a second session.");
      }
      constexpr std::chrono::milliseconds kPatience{10};
      while (!turns_.mutex.try_lock() && !turns_.mutex.try_lock_for(kPatience)) CheckCancelled();
      turns_.user.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    ~Turn() {
      turns_.session.ClearInputs();
      turns_.user.store({}, std::memory_order_relaxed);
      turns_.mutex.unlock();
    }

   private:
    Turns& turns_;
    WithoutGil unlocked_;
  };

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
    const Turn turn(*this);
    for (const auto& [name, value] : values) turns_->session.SetInput(*name, value);
    work();
  }

  Program program_;
  std::unique_ptr<Turns> turns_ = std::make_unique<Turns>(program_);
  std::vector<ValueInfo> inputs_;
  std::vector<std::shared_ptr<PyObject>> attached_;
  nb::dict input_positions_;
  nb::dict output_positions_;
};

Program Compile(Model model, ProgramOptions options) {
  const WithoutGil unlocked;
  return Program(std::move(model), std::move(options));
}

}  // namespace

void BindSession(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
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
             new (self)
                 Self(Compile(FromPython<Model>(model), FromPython<ProgramOptions>(options)));
           })
      .def("__init__", [](Self* self, const Self& other) { new (self) Self(other.program()); })
      .def("run", &Self::Run, nb::arg("names"), nb::arg("feeds"), nb::arg("cancel") = nb::none(),
           "Runs the model, and returns the outputs of these names, or all if `names` is None.")
      .def("profile",
           Method(+[](Self& self, const nb::object& feeds) { return self.Profile(feeds); }),
           nb::arg("feeds"), "Runs the model, and times each step.")
      .def("attach_output", &Self::AttachOutput, nb::arg("name"), nb::arg("array"),
           "Makes every later run write this output into `array`, and return that array.")
      .def(
          "copy_of_state",
          [](Self& self, nb::handle name) { return self.State(FromPython<std::string>(name)); },
          nb::arg("name"), "The value that the next run would take for this state input.")
      .def("reset_state", &Self::ResetState, "Makes the next run start as the first did.")
      .def("release_memory", &Self::ReleaseMemory, "Frees the memory that runs have taken.")
      .def("type_of",
           Method(+[](Self& self, const std::string& name) { return self.program().TypeOf(name); }),
           nb::arg("name"), "The type of any value in the main graph.")
      .def_prop_ro("inputs", Method(+[](Self& self) { return self.program().inputs(); }))
      .def_prop_ro("outputs", Method(+[](Self& self) { return self.program().outputs(); }))
      .def_prop_ro("threads", [](Self& self) { return self.program().threads(); });
  module.def("instruction_set", Converting(Program::InstructionSet),
             "The vector instructions in use, such as 'avx2'.");
}

}  // namespace sard::python
