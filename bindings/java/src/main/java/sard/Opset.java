package sard;

/** A version of a domain's operators. The default domain is "". */
public record Opset(String domain, long version, String unknownFields) {
  public static Opset of(long version) {
    return of("", version);
  }

  public static Opset of(String domain, long version) {
    return new Opset(domain, version, "");
  }
}
