package sard;

import java.util.List;
import java.util.Optional;

/** A release of ONNX and its versions. The training opset is 0 where there is none. */
public record Release(String name, long irVersion, long opset, long mlOpset, long trainingOpset) {
  /** The releases that changed one of these numbers, oldest first. */
  public static List<Release> all() {
    return Native.call("releases").list(Release.class);
  }

  /** The IR version of the first release that has all these opsets. Custom ones do not count. */
  public static Optional<Long> minimumIrVersion(List<Opset> opsets) {
    return Native.call("minimumIrVersion", opsets).optional(Long.class);
  }
}
