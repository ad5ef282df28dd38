package pennon.spark.bridge;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Searches one table in Rust, query after query. */
public final class NativeSearcher implements AutoCloseable {
  private record SearchTask(SearchQuery query, String schema) {}

  private final StructType columns;
  private final NativeHandle handle;
  private final ArrowBuilder input;

  public NativeSearcher(SearchQuery query, StructType columns) {
    this.columns = columns;
    handle =
        new NativeHandle(
            () -> open(Native.encode(new SearchTask(query, columns.json()))), NativeSearcher::free);
    input = new ArrowBuilder(DataType.fromJson(query.input()));
  }

  /**
   * The rows for a query of the input's type, valid until the next call or close; null for none.
   */
  public ColumnarBatch rowsFor(InternalRow query) {
    long array =
        handle.apply(
            searcher -> {
              input.clear();
              input.addRow(query);
              return search(searcher, input.export());
            });
    return array == 0 ? null : ArrowVector.batch(columns, array);
  }

  @Override
  public void close() {
    handle.close();
    input.close();
  }

  private static native long open(String task);

  private static native long search(long handle, long array);

  private static native void free(long handle);
}
