package pennon.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.StructType;

/** The driver's side of a write: it collects the tasks' fragments, and commits them once. */
final class LanceWrite implements Write, BatchWrite {
  enum Mode {
    CREATE,
    APPEND,
    OVERWRITE
  }

  /**
   * The table to be written.
   *
   * @param base the version that the write began from, if there is one
   * @param schema the new columns in Spark's JSON, or null to keep those of {@code base}
   */
  record Target(
      Location location, Mode mode, Snapshot base, String schema, Map<String, String> properties)
      implements Serializable {
    Target withSchema(StructType columns) {
      return new Target(location, mode, base, columns.json(), properties);
    }
  }

  /** All that a task needs. {@code input} is the schema of its rows, in Spark's JSON. */
  record Job(Target target, String input, Map<String, String> options, List<Snapshot> sources)
      implements DataWriterFactory {
    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task) {
      return new LanceWriter(this);
    }
  }

  /** The fragments of one task, which only Rust looks into. */
  record Written(List<JsonNode> fragments) implements WriterCommitMessage {}

  private final Job job;
  private final BiConsumer<Job, List<JsonNode>> finish;
  private boolean finishing;

  LanceWrite(
      Target target,
      StructType input,
      Map<String, String> options,
      List<Snapshot> sources,
      BiConsumer<Job, List<JsonNode>> finish) {
    job = new Job(target, input.json(), new HashMap<>(options), sources);
    this.finish = finish;
    Native.call("check_write", job);
  }

  static void commit(Job job, List<JsonNode> fragments) {
    Native.call("commit", Map.of("job", job, "fragments", fragments));
  }

  static void discard(Job job, List<JsonNode> fragments) {
    Native.call("discard", Map.of("job", job, "fragments", fragments));
  }

  @Override
  public String description() {
    return "Pennon " + job.target().mode() + " " + job.target().location();
  }

  @Override
  public BatchWrite toBatch() {
    return this;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return job;
  }

  /** Attempts write files of their own, and Spark hands over one result for each partition. */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {
    finishing = true;
    finish.accept(job, fragments(messages));
  }

  /** A commit that reported failure may yet have happened, so its files are left to cleanup. */
  @Override
  public void abort(WriterCommitMessage[] messages) {
    if (!finishing) {
      discard(job, fragments(messages));
    }
  }

  private static List<JsonNode> fragments(WriterCommitMessage[] messages) {
    return Arrays.stream(messages)
        .filter(Objects::nonNull)
        .flatMap(message -> ((Written) message).fragments().stream())
        .toList();
  }

  @Override
  public String toString() {
    return description();
  }
}
