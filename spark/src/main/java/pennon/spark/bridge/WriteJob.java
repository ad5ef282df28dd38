package pennon.spark.bridge;

import java.io.Serializable;
import java.util.List;
import java.util.Map;

/** All that a writing task needs. {@code input} is the schema of its rows, in Spark's JSON. */
public record WriteJob(
    WriteTarget target, String input, Map<String, String> options, List<Snapshot> sources)
    implements Serializable {
  /** One batch of a streaming query. */
  public record Epoch(String query, long number) {}

  public WriteJob withTarget(WriteTarget other) {
    return new WriteJob(other, input, options, sources);
  }
}
