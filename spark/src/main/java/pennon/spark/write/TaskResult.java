package pennon.spark.write;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.connector.write.WriterCommitMessage;

/** What a task has written, as JSON that only Rust looks into. Kryo cannot serialize a record. */
final class TaskResult implements WriterCommitMessage {
  private static final long serialVersionUID = 1L;

  private final String json;

  TaskResult(String json) {
    this.json = json;
  }

  /** A task that failed has no message. */
  static List<String> of(WriterCommitMessage[] messages) {
    return Arrays.stream(messages)
        .filter(Objects::nonNull)
        .map(it -> ((TaskResult) it).json)
        .toList();
  }
}
