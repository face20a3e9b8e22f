// The C API's programs and sessions.
#include "sard/session.h"

#include "c_api/boundary.h"
#include "c_api/report.h"
#include "sard/cancel.h"

using namespace sard;
using namespace sard::c;

struct sard_program {
  Program program;
};

struct sard_session {
  Session session;
};

struct sard_cancel_token {
  CancelToken token;
};

namespace {

const Program& Open(const sard_program* program) { return NonNull(program, "program")->program; }
Session& Open(sard_session* session) { return NonNull(session, "session")->session; }

ProgramOptions Translate(const sard_program_options& given, const Limits& limits) {
  ProgramOptions options{
      .backend = static_cast<Backend>(InRange(given.backend, SARD_BACKEND_REFERENCE, "backend")),
      .precision =
          static_cast<Precision>(InRange(given.precision, SARD_PRECISION_BF16, "precision")),
      .threads = static_cast<int>(InRange(given.threads, INT32_MAX, "threads")),
      .outputs = ReadNames(given.outputs, given.num_outputs, "outputs"),
      .dims = ReadDims(given.dims, given.num_dims),
      .seed = given.seed,
      .limits = limits,
  };
  for (const auto& input : Array(given.input_shapes, given.num_input_shapes, "input_shapes")) {
    AddOnce(options.input_shapes, input.name, ReadShape(input.shape, input.rank));
  }
  for (const sard_state& state : Array(given.state, given.num_state, "state")) {
    AddOnce<std::string>(options.state, state.input, NonNull(state.output, "a state's output"));
  }
  return options;
}

}  // namespace

sard_status sard_program_create(const sard_model* model, const sard_program_options* options,
                                sard_program** program) {
  const auto body = [&] {
    NonNull(model, "model");
    const sard_program_options given = Read(options);
    const CancelScope scope(given.cancel_token ? given.cancel_token->token : CancelToken());
    *program = new sard_program{Program(model->model, Translate(given, model->limits))};
  };
  return Guard(__func__, body, program);
}

sard_status sard_program_inputs(const sard_program* program, sard_report** ports) {
  return Guard(__func__, [&] { *ports = ReportPorts(Open(program).inputs()); }, ports);
}

sard_status sard_program_outputs(const sard_program* program, sard_report** ports) {
  return Guard(__func__, [&] { *ports = ReportPorts(Open(program).outputs()); }, ports);
}

sard_status sard_program_type_of(const sard_program* program, const char* name, sard_type** type) {
  return Guard(
      __func__, [&] { *type = new OwnedType(Open(program).TypeOf(NonNull(name, "name"))); }, type);
}

void sard_program_free(sard_program* program) { delete program; }

sard_status sard_session_create(const sard_program* program, sard_session** session) {
  return Guard(__func__, [&] { *session = new sard_session{Session(Open(program))}; }, session);
}

sard_status sard_session_set_input(sard_session* session, const char* name,
                                   const sard_value* value) {
  return Guard(__func__, [&] {
    Open(session).SetInput(NonNull(name, "name"), NonNull(value, "value")->value);
  });
}

sard_status sard_session_clear_inputs(sard_session* session) {
  return Guard(__func__, [&] { Open(session).ClearInputs(); });
}

sard_status sard_session_copy_state(const sard_session* session, const char* input,
                                    sard_value** value) {
  const auto body = [&] {
    *value =
        new sard_value{NonNull(session, "session")->session.CopyOfState(NonNull(input, "input"))};
  };
  return Guard(__func__, body, value);
}

sard_status sard_session_reset_state(sard_session* session) {
  return Guard(__func__, [&] { Open(session).ResetState(); });
}

sard_status sard_session_truncate_state(sard_session* session, int64_t length) {
  return Guard(__func__, [&] { Open(session).TruncateState(length); });
}

sard_status sard_session_attach_output(sard_session* session, const char* name,
                                       sard_value* tensor) {
  return Guard(__func__, [&] {
    Open(session).AttachOutput(NonNull(name, "name"), NonNull(tensor, "tensor")->value.tensor());
  });
}

sard_status sard_session_detach_output(sard_session* session, const char* name) {
  return Guard(__func__, [&] { Open(session).AttachOutput(NonNull(name, "name"), Tensor()); });
}

sard_status sard_session_run(sard_session* session) {
  return Guard(__func__, [&] { Open(session).Run(); });
}

sard_status sard_session_run_until(sard_session* session, const sard_cancel_token* token) {
  return Guard(__func__, [&] {
    const CancelScope scope(NonNull(token, "token")->token);
    Open(session).Run();
  });
}

sard_status sard_session_profile(sard_session* session, sard_report** steps) {
  const auto body = [&] {
    auto report = std::make_unique<sard_report>();
    for (const StepProfile& step : Open(session).Profile()) {
      report->steps.push_back({
          .name = report->Keep(step.name),
          .op_type = report->Keep(step.op_type),
          .kernel = report->Keep(step.kernel),
          .output_type = report->Keep(step.output_type),
          .start_seconds = step.start_seconds,
          .seconds = step.seconds,
          .flops = step.flops,
          .bytes = step.bytes,
          .tuned = step.tuned,
          .nodes = report->Keep(step.nodes),
          .num_nodes = step.nodes.size(),
          .parent = step.parent.value_or(-1),
          .subgraph = report->Keep(step.subgraph),
          .calls = step.calls,
      });
    }
    *steps = report.release();
  };
  return Guard(__func__, body, steps);
}

sard_status sard_session_output(const sard_session* session, const char* name, sard_value** value) {
  const auto body = [&] {
    *value = new sard_value{NonNull(session, "session")->session.Output(NonNull(name, "name"))};
  };
  return Guard(__func__, body, value);
}

sard_status sard_session_release_memory(sard_session* session) {
  return Guard(__func__, [&] { Open(session).ReleaseMemory(); });
}

void sard_session_free(sard_session* session) { delete session; }

sard_status sard_cancel_token_create(double timeout_seconds, sard_cancel_token** token) {
  return Guard(
      __func__, [&] { *token = new sard_cancel_token{CancelToken(timeout_seconds)}; }, token);
}

sard_status sard_cancel_token_cancel(const sard_cancel_token* token) {
  return Guard(__func__, [&] { NonNull(token, "token")->token.Cancel(); });
}

void sard_cancel_token_free(sard_cancel_token* token) { delete token; }
