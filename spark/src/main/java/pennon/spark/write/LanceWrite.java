package pennon.spark.write;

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
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteJob;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.bridge.WrittenFragment;

/** The driver's side of a write: it collects the tasks' fragments, and commits them once. */
public final class LanceWrite implements Write, BatchWrite {
  private record WriterFactory(WriteJob job) implements DataWriterFactory {
    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task) {
      return new LanceWriter(job);
    }
  }

  /** The fragments of one task. */
  record Written(List<WrittenFragment> fragments) implements WriterCommitMessage {}

  private final WriteJob job;
  private final BiConsumer<WriteJob, List<WrittenFragment>> finish;
  private boolean finishing;

  public LanceWrite(
      WriteTarget target,
      StructType input,
      Map<String, String> options,
      List<Snapshot> sources,
      BiConsumer<WriteJob, List<WrittenFragment>> finish) {
    job = new WriteJob(target, input.json(), new HashMap<>(options), sources);
    this.finish = finish;
    Native.call(new Request.CheckWrite(job));
  }

  public static void commit(WriteJob job, List<WrittenFragment> fragments) {
    Native.call(new Request.CommitWrite(job, fragments));
  }

  static void discard(WriteJob job, List<WrittenFragment> fragments) {
    Native.call(new Request.DiscardWrite(job, fragments));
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
    return new WriterFactory(job);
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

  private static List<WrittenFragment> fragments(WriterCommitMessage[] messages) {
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
