package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DocsTest {
  @TempDir private Path folder;

  @Test
  void thePageRuns() throws Exception {
    String code = Pattern.compile("```java\n(.*?)```", Pattern.DOTALL)
        .matcher(Files.readString(Fixtures.SOURCE.resolve("docs/java.md")))
        .results().map(block -> block.group(1)).collect(Collectors.joining());
    Path page = Files.writeString(folder.resolve("Page.java"), """
        import sard.*; import java.util.*; import java.nio.file.*;
        class Page { public static void main(String[] arguments) { %s } }
        """.formatted(code));
    launch(page);
    assertEquals(21, Model.load(folder.resolve("digit.onnx")).opsets.get(0).version());
  }

  @Test
  void theExampleReadsItsDigits() throws Exception {
    assertEquals(
        "This is a 0.\nThis is a 6.\n",
        launch(Fixtures.SOURCE.resolve("bindings/java/example/Classify.java")));
  }

  private String launch(Path source) throws IOException, InterruptedException {
    Files.copy(Fixtures.DIGITS, folder.resolve("digits.onnx"));
    Path java = Path.of(System.getProperty("java.home"), "bin", "java");
    Process process =
        new ProcessBuilder(java.toString(), "-ea", "-cp", System.getProperty("sard.classes"),
                source.toString(), "digits.onnx")
            .directory(folder.toFile()).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertEquals(0, process.waitFor(), output);
    return output;
  }
}
