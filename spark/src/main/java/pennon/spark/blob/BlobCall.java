package pennon.spark.blob;

import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.analysis.TypeCheckResult;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.bridge.Snapshot;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.UnaryCall;

/** {@code lance_blob} and {@code lance_blob_size}. Public for Spark's generated code. */
public final class BlobCall extends UnaryCall {
  private static final long serialVersionUID = 1L;

  /** What a call gives of a blob. */
  public enum Part {
    BYTES("lance_blob", "_FUNC_(blob) - Returns the bytes of a Lance blob."),
    SIZE("lance_blob_size", "_FUNC_(blob) - Returns the size of a Lance blob in bytes.");

    final String function;
    final String usage;

    Part(String function, String usage) {
      this.function = function;
      this.usage = usage;
    }
  }

  private final Part part;
  private final List<Snapshot> sources;
  private transient BlobFetcher fetcher;

  /** {@code sources} is null until {@link NameBlobSources} has been here. */
  public BlobCall(Expression child, Part part, List<Snapshot> sources) {
    super(child);
    this.part = part;
    this.sources = sources;
  }

  static Expression of(Part part, List<Expression> arguments) {
    if (arguments.size() != 1) {
      throw PennonException.invalid(part.function + " takes one argument, a blob column");
    }
    return new BlobCall(arguments.get(0), part, null);
  }

  @Override
  public TypeCheckResult checkInputDataTypes() {
    DataType type = child.dataType();
    return type instanceof NullType
            || Arrays.stream(BlobMode.values()).anyMatch(m -> m.isForm(type))
        ? TypeCheckResult.TypeCheckSuccess$.MODULE$
        : new TypeCheckResult.TypeCheckFailure(
            part.function + " needs a blob column, and was given " + type.simpleString());
  }

  Part part() {
    return part;
  }

  List<Snapshot> sources() {
    return sources;
  }

  /** Whether it reads bytes from storage, and is not just handed them. */
  boolean fetches() {
    return part == Part.BYTES && child.dataType() instanceof StructType;
  }

  @Override
  public boolean nullable() {
    return true;
  }

  @Override
  public DataType dataType() {
    return part == Part.BYTES ? DataTypes.BinaryType : DataTypes.LongType;
  }

  @Override
  public String prettyName() {
    return part.function;
  }

  /** Fetches one blob. {@link BatchBlobFetches} takes over wherever it can fetch many. */
  @Override
  public synchronized Object evaluate(Object blob) {
    if (blob instanceof byte[] bytes) {
      return part == Part.BYTES ? bytes : (Object) (long) bytes.length;
    }
    BlobFetcher.Blob described = BlobFetcher.Blob.of((InternalRow) blob);
    if (part == Part.SIZE && described.size() != null) {
      return described.size();
    }
    if (fetcher == null) {
      fetcher = new BlobFetcher(sources == null ? List.of() : sources);
    }
    return part == Part.SIZE
        ? (Object) fetcher.size(described)
        : fetcher.fetch(List.of(described)).getBinary(0);
  }

  @Override
  protected Expression withChild(Expression other) {
    return new BlobCall(other, part, sources);
  }

  /** A cached call serves a larger query too, which reads more tables. */
  @Override
  public Expression canonicalized() {
    return new BlobCall(child.canonicalized(), part, null);
  }

  @Override
  public List<Object> constructorArguments() {
    return Arrays.asList(child, part, sources);
  }
}
