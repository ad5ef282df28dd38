package pennon.spark.write;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import pennon.spark.bridge.WriteJob;

/** One task's part of a change to rows, each of which crosses with its address and what to do. */
final class EditWriter implements DeltaWriter<InternalRow> {
  /** {@code row_edits.rs} has the same numbers. */
  private static final byte DELETE = 0, UPDATE = 1, INSERT = 2;

  private final LanceWriter writer;
  private final int width;
  private final InternalRow edit = new GenericInternalRow(3);

  EditWriter(WriteJob job) {
    var rows = (StructType) DataType.fromJson(job.input());
    width = rows.size();
    StructType layout =
        new StructType()
            .add("what", DataTypes.ByteType)
            .add("address", DataTypes.LongType)
            .add("row", rows);
    writer = new LanceWriter(job, layout);
  }

  private void add(byte what, Long address, InternalRow row) {
    edit.update(0, what);
    edit.update(1, address);
    edit.update(2, row);
    writer.write(edit);
  }

  @Override
  public void delete(InternalRow metadata, InternalRow id) {
    add(DELETE, id.getLong(0), null);
  }

  @Override
  public void update(InternalRow metadata, InternalRow id, InternalRow row) {
    add(UPDATE, id.getLong(0), row);
  }

  @Override
  public void insert(InternalRow row) {
    add(INSERT, null, row);
  }

  /** A row of a backfill: its address, its fragment and a struct of its values. */
  @Override
  public void write(InternalRow row) {
    add(UPDATE, row.getLong(0), row.getStruct(2, width));
  }

  @Override
  public WriterCommitMessage commit() {
    return writer.commit();
  }

  @Override
  public void abort() {
    writer.abort();
  }

  @Override
  public void close() {
    writer.close();
  }
}
