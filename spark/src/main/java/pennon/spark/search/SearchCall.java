package pennon.spark.search;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Inline;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.util.TaskCompletionListener;
import pennon.spark.bridge.NativeSearcher;
import pennon.spark.bridge.SearchQuery;
import pennon.spark.bridge.Snapshot;
import pennon.spark.versions.UnaryCall;

/**
 * The rows that a search finds for its argument, as an array. Public for Spark, which copies it.
 */
public final class SearchCall extends UnaryCall {
  private static final long serialVersionUID = 1L;

  /** What to search, and the columns that are wanted. */
  record Terms(Snapshot.Description table, SearchQuery query, StructType columns)
      implements Serializable {}

  private final Terms terms;
  private transient NativeSearcher searcher;
  private transient UnsafeProjection copy;

  public SearchCall(Expression child, Terms terms) {
    super(child);
    this.terms = terms;
  }

  /** The search whose rows a node gives, if it does. */
  public static Optional<SearchCall> of(Generate node) {
    return node.generator() instanceof Inline rows && rows.child() instanceof SearchCall call
        ? Optional.of(call)
        : Optional.empty();
  }

  public Snapshot.Description table() {
    return terms.table();
  }

  StructType columns() {
    return terms.columns();
  }

  SearchCall withColumns(StructType columns) {
    return new SearchCall(child, new Terms(terms.table(), terms.query(), columns));
  }

  @Override
  public synchronized Object evaluate(Object query) {
    if (searcher == null) {
      NativeSearcher opened = searcher = new NativeSearcher(terms.query(), columns());
      copy = UnsafeProjection.create(columns());
      TaskContext task = TaskContext.get();
      if (task != null) {
        task.addTaskCompletionListener((TaskCompletionListener) context -> opened.close());
      }
    }
    ColumnarBatch found = searcher.rowsFor((InternalRow) query);
    Object[] rows = new Object[found == null ? 0 : found.numRows()];
    Arrays.setAll(rows, i -> copy.apply(found.getRow(i)).copy());
    return new GenericArrayData(rows);
  }

  @Override
  public boolean nullable() {
    return true;
  }

  @Override
  public DataType dataType() {
    return new ArrayType(columns(), false);
  }

  @Override
  public String prettyName() {
    return "pennon_search";
  }

  @Override
  protected Expression withChild(Expression other) {
    return new SearchCall(other, terms);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(child, terms);
  }
}
