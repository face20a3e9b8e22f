// The life cycle of a model in C: classify_c examples/digits/digits.onnx
#include <stdio.h>
#include <stdlib.h>

#include "sard/sard.h"

// Two digits side by side. A '#' is ink, and a '+' is half as much.
static const char* const kDrawing[] = {
    "  +##+     +#+  ", "  #++#+    ##   ", " +#  +#   +#    ", " +#   #   ##    ",
    " +#   #   ####+ ", " +#  +#   ## +#+", "  #++#+   +#++#+", "  +##+     +##+ ",
};

static void Check(sard_status status) {
  if (status == SARD_OK) return;
  fprintf(stderr, "%s\n", sard_last_error());
  exit(1);
}

// Compile once. Any number of threads may share a program, each with its own session.
static sard_program* Compile(const char* path) {
  const sard_dim batch = {"batch", 1};
  const sard_program_options options = {.size = sizeof options, .dims = &batch, .num_dims = 1};
  sard_model* model;
  sard_program* program;
  Check(sard_model_load(path, NULL, &model));
  Check(sard_program_create(model, &options, &program));
  sard_model_free(model);
  return program;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("Usage: classify_c digits.onnx\n", stderr);
    return 2;
  }
  sard_program* program = Compile(argv[1]);
  sard_type* type;
  Check(sard_program_type_of(program, "probabilities", &type));
  printf("The model gives %s.\n", type->text);
  sard_type_free(type);

  // Attach your own buffers. Every run reads and writes them in place.
  float pixels[64];
  float probabilities[10];
  sard_value* input;
  sard_value* output;
  sard_session* session;
  Check(sard_tensor_view(SARD_FLOAT32, (int64_t[]){1, 1, 8, 8}, 4, pixels, sizeof pixels, &input));
  Check(sard_tensor_view(SARD_FLOAT32, (int64_t[]){1, 10}, 2, probabilities, sizeof probabilities,
                         &output));
  Check(sard_session_create(program, &session));
  Check(sard_session_set_input(session, "image", input));
  Check(sard_session_attach_output(session, "probabilities", output));

  for (int left = 0; left < 16; left += 8) {
    for (int i = 0; i < 64; ++i) {
      const char ink = kDrawing[i / 8][left + i % 8];
      pixels[i] = ink == '#' ? 1 : ink == '+' ? 0.5f : 0;
    }
    Check(sard_session_run(session));
    int best = 0;
    for (int digit = 1; digit < 10; ++digit) {
      if (probabilities[digit] > probabilities[best]) best = digit;
    }
    printf("Digit %d, with probability %.3f.\n", best, probabilities[best]);
  }

  sard_session_free(session);
  sard_value_free(output);
  sard_value_free(input);
  sard_program_free(program);
  return 0;
}
