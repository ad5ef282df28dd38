package pennon.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.DataType;

/** One task's part of a write. Closing it before it commits removes its files. */
final class LanceWriter implements DataWriter<InternalRow> {
  private static final int BATCH_ROWS = 16384;
  private static final long BATCH_BYTES = 16 << 20;

  private final Worker worker;
  private final ArrowBuilder batch;
  private long batchBytes;

  LanceWriter(LanceWrite.Job job) {
    worker = new Worker("writer", job);
    batch = new ArrowBuilder(DataType.fromJson(job.input()));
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
      worker.push(batch.export());
      batch.clear();
      batchBytes = 0;
    }
  }

  @Override
  public WriterCommitMessage commit() {
    flush();
    return new LanceWrite.Written(List.of(worker.ask("finish", null, JsonNode[].class)));
  }

  @Override
  public void abort() {
    worker.close();
  }

  @Override
  public void close() {
    worker.close();
    batch.close();
  }
}
