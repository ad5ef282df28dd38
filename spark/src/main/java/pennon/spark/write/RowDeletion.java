package pennon.spark.write;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.roaringbitmap.longlong.Roaring64Bitmap;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.read.RowNumber;

/**
 * A DELETE whose condition only Spark can evaluate: tasks find the rows, and the driver commits.
 */
public record RowDeletion(SupportsRead table, Snapshot snapshot)
    implements SupportsDelta, DeltaWrite, DeltaBatchWrite {
  private record Found(Roaring64Bitmap addresses)
      implements DeltaWriter<InternalRow>, WriterCommitMessage {
    @Override
    public void delete(InternalRow metadata, InternalRow id) {
      addresses.addLong(id.getLong(0));
    }

    @Override
    public void update(InternalRow metadata, InternalRow id, InternalRow row) {
      throw new IllegalStateException("a DELETE updates no rows");
    }

    @Override
    public void insert(InternalRow row) {
      throw new IllegalStateException("a DELETE inserts no rows");
    }

    @Override
    public WriterCommitMessage commit() {
      return this;
    }

    @Override
    public void abort() {}

    @Override
    public void close() {}
  }

  @Override
  public Command command() {
    return Command.DELETE;
  }

  @Override
  public String description() {
    return "Pennon DELETE " + table.name();
  }

  @Override
  public NamedReference[] rowId() {
    return new NamedReference[] {Expressions.column(RowNumber.ADDRESS.name())};
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return table.newScanBuilder(options);
  }

  @Override
  public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new DeltaWriteBuilder() {
      @Override
      public DeltaWrite build() {
        return RowDeletion.this;
      }
    };
  }

  @Override
  public DeltaBatchWrite toBatch() {
    return this;
  }

  @Override
  public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return (partition, task) -> new Found(new Roaring64Bitmap());
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {
    Roaring64Bitmap all = new Roaring64Bitmap();
    for (WriterCommitMessage message : messages) {
      all.or(((Found) message).addresses());
    }
    Native.call(new Request.DeleteRows(snapshot, all.toArray()));
  }

  @Override
  public void abort(WriterCommitMessage[] messages) {}
}
