package sard;

import java.time.Duration;

/**
 * A request to stop compiling or running, which is never taken back. Any thread may use it. The
 * work ends in a {@link SardException} of the kind {@code CANCELLED}.
 */
public final class CancelToken {
  private Handle handle;

  private CancelToken() {}

  public static CancelToken create() {
    return Native.call("newToken").get(CancelToken.class);
  }

  /** A token that also cancels itself, this long from now. */
  public static CancelToken after(Duration timeout) {
    return Native.call("newTimedToken", timeout.getSeconds(), timeout.getNano())
        .get(CancelToken.class);
  }

  public void cancel() {
    Native.call("cancel", this);
  }

  public boolean isCancelled() {
    return Native.call("isCancelled", this).flag();
  }
}
