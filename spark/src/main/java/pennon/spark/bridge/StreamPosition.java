package pennon.spark.bridge;

import java.util.List;

/**
 * The last version that a stream has read. Checkpoints keep it, as JSON.
 *
 * @param version null at the start, when all the rows of some version are still to be read
 * @param stamp as a {@link Snapshot} has it, or null if the version was never read
 */
public record StreamPosition(Long version, Long stamp) {
  /** How far a batch may go. {@code lastVersion} is null for the latest. */
  public record Limits(Long lastVersion, long mostVersions, boolean skipChanges) {}

  /** The fragments that a version added. */
  public record Appended(Snapshot snapshot, List<FragmentSize> fragments) {}

  public static StreamPosition parse(String json) {
    return Native.decode(json, StreamPosition.class);
  }

  public String json() {
    return Native.encode(this);
  }
}
