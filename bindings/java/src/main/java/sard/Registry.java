package sard;

import java.util.List;
import java.util.Optional;

/**
 * A set of schemas, which any thread may use. Closing a private one releases its callbacks, and
 * later use throws an {@link IllegalStateException}. Open sessions keep working.
 */
public final class Registry implements AutoCloseable {
  private static final Registry GLOBAL = Native.call("globalRegistry").get(Registry.class);

  private Handle handle;

  private Registry() {}

  /** The registry that serves unless another is given. Closing it does nothing. */
  public static Registry global() {
    return GLOBAL;
  }

  public static Registry empty() {
    return Native.call("emptyRegistry").get(Registry.class);
  }

  /** A private registry that starts with this one's schemas. */
  public Registry copy() {
    return Native.call("copyRegistry", this).get(Registry.class);
  }

  /** A private registry that has, of the opset's domain, only the schemas current in it. */
  public Registry restrictedTo(Opset opset) {
    return Native.call("restrictRegistry", this, opset).get(Registry.class);
  }

  /** Throws if the declaration is faulty, or if this version is registered already. */
  public void register(Operator operator) {
    Native.call("register", this, operator);
  }

  /** Removes all versions of an operator. */
  public void deregister(String name, String domain) {
    Native.call("deregister", this, name, domain, Optional.empty());
  }

  public void deregister(String name, String domain, int sinceVersion) {
    Native.call("deregister", this, name, domain, Optional.of(sinceVersion));
  }

  /** The newest version of an operator. */
  public Optional<Schema> find(String name, String domain) {
    return find(name, Opset.of(domain, Long.MAX_VALUE));
  }

  /** The version of an operator that is current in an opset. */
  public Optional<Schema> find(String name, Opset opset) {
    return Native.call("findSchema", this, name, opset.domain(), opset.version())
        .optional(Schema.class);
  }

  /** The newest version of each operator, by domain and name. */
  public List<Schema> schemas() {
    return Native.call("listSchemas", this, false).list(Schema.class);
  }

  /** Every version of each operator. */
  public List<Schema> history() {
    return Native.call("listSchemas", this, true).list(Schema.class);
  }

  public Optional<Long> newestOpset(String domain) {
    return Native.call("newestOpset", this, domain).optional(Long.class);
  }

  /** One message for each way in which the node breaks a schema of this registry. */
  public List<String> verify(Schema schema, Node node) {
    return Native.call("verify", this, schema.name(), schema.domain(), schema.sinceVersion(), node)
        .list(String.class);
  }

  /** Whether a schema of this registry has a function body in this opset of the default domain. */
  public boolean hasBody(Schema schema, long opset) {
    return Native.call(
            "hasBody", this, schema.name(), schema.domain(), schema.sinceVersion(), opset)
        .flag();
  }

  @Override
  public void close() {
    if (this != GLOBAL) {
      handle.close();
    }
  }
}
