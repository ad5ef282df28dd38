package pennon.spark.write;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.DataType;
import pennon.spark.bridge.ArrowBuilder;
import pennon.spark.bridge.NativeWriter;
import pennon.spark.bridge.WriteJob;

/** One task's part of a write. Closing it before it commits removes its files. */
final class LanceWriter implements DataWriter<InternalRow> {
  private static final int BATCH_ROWS = 16384;
  private static final long BATCH_BYTES = 16 << 20;

  private final NativeWriter writer;
  private final ArrowBuilder batch;
  private long batchBytes;

  LanceWriter(WriteJob job, DataType rows) {
    writer = new NativeWriter(job);
    batch = new ArrowBuilder(rows);
  }

  @Override
  public void write(InternalRow row) {
    batchBytes += batch.addRow(row);
    if (batch.length() == BATCH_ROWS || batchBytes >= BATCH_BYTES) {
      flush();
    }
  }

  private void flush() {
    if (batch.length() > 0) {
      writer.writeBatch(batch);
      batch.clear();
      batchBytes = 0;
    }
  }

  @Override
  public WriterCommitMessage commit() {
    flush();
    return new TaskResult(writer.finishFiles());
  }

  @Override
  public void abort() {
    writer.close();
  }

  @Override
  public void close() {
    writer.close();
    batch.close();
  }
}
