package pennon.spark.blob;

import java.io.Serializable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.JoinedRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import pennon.spark.bridge.NativeBlobFetcher;
import pennon.spark.bridge.Snapshot;
import pennon.spark.versions.Members;
import pennon.spark.versions.Scala;
import scala.Function1;

/** Rows with their blobs' bytes added, fetched for a batch of rows at a time. */
final class FetchedRows implements Iterator<InternalRow> {
  private static final long BATCH_BYTES = 32 << 20;

  /** {@code blobs} are the expressions, over {@code input}, whose bytes are wanted. */
  record Plan(
      List<Attribute> input,
      List<Expression> blobs,
      List<Snapshot> sources,
      int batchRows,
      SQLMetric fetched,
      SQLMetric reads,
      SQLMetric bytesRead)
      implements Function1<
              scala.collection.Iterator<InternalRow>, scala.collection.Iterator<InternalRow>>,
          Serializable {
    @Override
    public scala.collection.Iterator<InternalRow> apply(
        scala.collection.Iterator<InternalRow> rows) {
      return Scala.iterator(new FetchedRows(this, rows));
    }
  }

  /** A row that waits, with the place in the batch of each of its blobs, or -1 for null. */
  private record Waiting(InternalRow row, int[] places) {}

  private final Plan plan;
  private final scala.collection.Iterator<InternalRow> input;
  private final UnsafeProjection keep;
  private final UnsafeProjection describe;
  private final UnsafeProjection emit;
  private final BlobFetcher fetcher;
  private final Deque<Waiting> waiting = new ArrayDeque<>();
  private ColumnVector bytes;

  private FetchedRows(Plan plan, scala.collection.Iterator<InternalRow> input) {
    this.plan = plan;
    this.input = input;
    List<DataType> types = new ArrayList<>();
    plan.input().forEach(column -> types.add(column.dataType()));
    keep = UnsafeProjection.create(types.toArray(DataType[]::new));
    types.addAll(Collections.nCopies(plan.blobs().size(), DataTypes.BinaryType));
    emit = UnsafeProjection.create(types.toArray(DataType[]::new));
    describe = Members.call(UnsafeProjection.class, "create", plan.blobs(), plan.input());
    fetcher = new BlobFetcher(plan.sources());
  }

  @Override
  public boolean hasNext() {
    return !waiting.isEmpty() || input.hasNext();
  }

  @Override
  public InternalRow next() {
    if (waiting.isEmpty()) {
      fetchBatch();
    }
    Waiting next = waiting.remove();
    Object[] values = new Object[next.places().length];
    Arrays.setAll(values, i -> next.places()[i] < 0 ? null : bytes.getBinary(next.places()[i]));
    return emit.apply(new JoinedRow(next.row(), new GenericInternalRow(values)));
  }

  private void fetchBatch() {
    List<BlobFetcher.Blob> blobs = new ArrayList<>();
    long size = 0;
    while (waiting.size() < plan.batchRows() && size < BATCH_BYTES && input.hasNext()) {
      UnsafeRow row = keep.apply(input.next()).copy();
      UnsafeRow descriptors = describe.apply(row);
      int[] places = new int[descriptors.numFields()];
      for (int i = 0; i < places.length; i++) {
        places[i] = descriptors.isNullAt(i) ? -1 : blobs.size();
        if (places[i] >= 0) {
          int fields = ((StructType) plan.blobs().get(i).dataType()).size();
          blobs.add(BlobFetcher.Blob.of(descriptors.getStruct(i, fields)));
          size += fetcher.size(blobs.get(places[i]));
        }
      }
      waiting.add(new Waiting(row, places));
      size += row.getSizeInBytes();
    }
    bytes = fetcher.fetch(blobs);
    plan.fetched().add(blobs.size());
    NativeBlobFetcher.StorageReads reads = fetcher.reads();
    plan.reads().set(reads.reads());
    plan.bytesRead().set(reads.bytes());
  }
}
