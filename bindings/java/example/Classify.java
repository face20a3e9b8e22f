import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Map;
import sard.ElementType;
import sard.Session;
import sard.Tensor;

/** Reads two digits: java -cp sard-VERSION.jar Classify.java examples/digits/digits.onnx */
public final class Classify {
  // Eight rows of eight. A '#' is ink, and a '+' is half as much.
  private static final String[] DRAWINGS = {
    "  +##+  " + "  #++#+ " + " +#  +# " + " +#   # "
        + " +#   # " + " +#  +# " + "  #++#+ " + "  +##+  ",
    "   +#+  " + "   ##   " + "  +#    " + "  ##    "
        + "  ####+ " + "  ## +#+" + "  +#++#+" + "   +##+ ",
  };

  private Classify() {}

  public static void main(String[] arguments) {
    if (arguments.length != 1) {
      System.err.println("usage: Classify MODEL");
      System.exit(2);
    }
    // Every run reads and writes these two buffers in place.
    Tensor image = Tensor.allocate(ElementType.FLOAT32, 1, 1, 8, 8);
    Tensor probabilities = Tensor.allocate(ElementType.FLOAT32, 1, 10);
    FloatBuffer pixels = image.buffer().asFloatBuffer();
    FloatBuffer scores = probabilities.buffer().asFloatBuffer();

    try (Session session = Session.open(Path.of(arguments[0]))) {
      for (String drawing : DRAWINGS) {
        pixels.clear();
        drawing.chars().forEach(ink -> pixels.put(" +#".indexOf(ink) / 2f));
        session.run(Map.of("image", image), Map.of("probabilities", probabilities));
        int best = 0;
        for (int digit = 1; digit < 10; digit++) {
          best = scores.get(digit) > scores.get(best) ? digit : best;
        }
        System.out.println("This is a " + best + ".");
      }
    }
  }
}
