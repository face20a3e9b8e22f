package sard;

/**
 * Input past one of these is refused before the work is done.
 *
 * @param maxDepth nested subgraphs, types and function calls
 * @param maxRank axes of one tensor
 * @param maxNodes nodes after inlining
 * @param maxMemory bytes of tensors that one run holds
 */
public record Limits(int maxDepth, int maxRank, long maxNodes, long maxMemory) {
  /** 64 deep, rank 32, 10 million nodes, and the memory that this process may use. */
  public static Limits defaults() {
    return Native.call("limits").get(Limits.class);
  }
}
