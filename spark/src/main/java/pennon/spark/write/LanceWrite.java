package pennon.spark.write;

import java.util.HashMap;
import java.util.List;
import java.util.function.BiConsumer;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteJob;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.TableOptions;

/** The driver's side of a write: it collects the tasks' files, and commits them once. */
public class LanceWrite implements Write, BatchWrite {
  record WriterFactory(WriteJob job) implements DataWriterFactory, StreamingDataWriterFactory {
    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task) {
      return new LanceWriter(job, DataType.fromJson(job.input()));
    }

    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
      return createWriter(partition, task);
    }
  }

  final WriteJob job;
  private final String query;
  private final BiConsumer<WriteJob, List<String>> finish;
  private boolean finishing;

  LanceWrite(WriteJob job, String query, BiConsumer<WriteJob, List<String>> finish) {
    this.job = job;
    this.query = query;
    this.finish = finish;
  }

  public static LanceWrite of(WriteTarget target, LogicalWriteInfo info, List<Snapshot> sources) {
    return new LanceWrite(
        job(target, info.schema(), info.options(), sources), info.queryId(), LanceWrite::commit);
  }

  static WriteJob job(
      WriteTarget target,
      StructType input,
      CaseInsensitiveStringMap options,
      List<Snapshot> sources) {
    TableOptions.checkWrite(options);
    return new WriteJob(target, input.json(), new HashMap<>(options.asCaseSensitiveMap()), sources);
  }

  static void commit(WriteJob job, List<String> results) {
    Native.call(new Request.CommitWrite(job, results, null));
  }

  static void discard(WriteJob job, List<String> results) {
    Native.call(new Request.DiscardWrite(job, results));
  }

  @Override
  public String description() {
    return "Pennon "
        + job.target().mode().getClass().getSimpleName()
        + " "
        + job.target().location();
  }

  @Override
  public BatchWrite toBatch() {
    Native.call(new Request.CheckWrite(job));
    return this;
  }

  @Override
  public StreamingWrite toStreaming() {
    return new EpochWrite(job, query);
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
    finish.accept(job, TaskResult.of(messages));
  }

  /** A commit that reported failure may yet have happened, so its files are left to cleanup. */
  @Override
  public void abort(WriterCommitMessage[] messages) {
    if (!finishing) {
      discard(job, TaskResult.of(messages));
    }
  }

  @Override
  public String toString() {
    return description();
  }
}
