package pennon.spark.write;

import java.util.Map;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import pennon.spark.PennonException;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.VersionChoice;
import pennon.spark.bridge.WriteJob;
import pennon.spark.bridge.WriteTarget;

/**
 * One batch of a streaming query. Its commit also records its number under the query's id, so a
 * batch that Spark runs again after a restart adds nothing.
 */
final class EpochWrite implements StreamingWrite {
  private final WriteJob planned;
  private final String query;
  private WriteJob job;
  private boolean finishing;

  EpochWrite(WriteJob planned, String query) {
    this.planned = planned;
    this.query = query;
  }

  /** Spark loads the table once, so each batch looks for the latest version. */
  @Override
  public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
    WriteTarget target = planned.target();
    Snapshot latest =
        Snapshot.describe(target.location(), new VersionChoice.Latest())
            .map(Snapshot.Description::snapshot)
            .orElse(null);
    if (latest == null && target.base() != null) {
      throw PennonException.notFound("the table at " + target.location() + " is gone");
    }
    job =
        latest == null
            ? planned
            : planned.withTarget(
                new WriteTarget(target.location(), target.mode(), latest, null, Map.of()));
    finishing = false;
    Native.call(new Request.CheckWrite(job));
    return new LanceWrite.WriterFactory(job);
  }

  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(long epoch, WriterCommitMessage[] messages) {
    finishing = true;
    Native.call(
        new Request.CommitWrite(job, TaskResult.of(messages), new WriteJob.Epoch(query, epoch)));
  }

  @Override
  public void abort(long epoch, WriterCommitMessage[] messages) {
    if (job != null && !finishing) {
      LanceWrite.discard(job, TaskResult.of(messages));
    }
  }

  @Override
  public String toString() {
    return "Pennon " + planned.target().location();
  }
}
