package pennon.spark;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.analysis.TypeCheckResult;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.codegen.Block;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeBlock;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeGenerator;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.catalyst.expressions.codegen.Inline;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StructType;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;

/** {@code lance_blob} and {@code lance_blob_size}. Public for Spark's generated code. */
public final class BlobCall extends Expression implements Serializable {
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

  private final Expression child;
  private final Part part;
  private final List<Location> sources;
  private transient BlobFetcher fetcher;

  /** {@code sources} is null until {@link AttachReferences} has been here. */
  public BlobCall(Expression child, Part part, List<Location> sources) {
    this.child = child;
    this.part = part;
    this.sources = sources;
  }

  static Expression of(Part part, Seq<Expression> arguments) {
    if (arguments.size() != 1) {
      throw PennonException.invalid(part.function + " takes one argument, a blob column");
    }
    return new BlobCall(arguments.head(), part, null);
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

  List<Location> sources() {
    return sources;
  }

  /** Whether it reads bytes from storage, and is not just handed them. */
  boolean fetches() {
    return part == Part.BYTES && child.dataType() instanceof StructType;
  }

  Expression child() {
    return child;
  }

  @Override
  public Seq<Expression> children() {
    return Scala.seq(List.of(child));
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
  public boolean nullIntolerant() {
    return true;
  }

  @Override
  public String prettyName() {
    return part.function;
  }

  @Override
  public Object eval(InternalRow row) {
    Object blob = child.eval(row);
    return blob == null ? null : evaluate(blob);
  }

  /** Fetches one blob. {@link BatchBlobFetches} takes over wherever it can fetch many. */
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
  public ExprCode doGenCode(CodegenContext context, ExprCode code) {
    String call = context.addReferenceObj("blobCall", this, BlobCall.class.getName());
    ExprCode blob = child.genCode(context);
    String source =
        """
        %1$s
        boolean %2$s = %3$s;
        %4$s %5$s = %6$s;
        if (!%2$s) {
          %5$s = (%7$s) %8$s.evaluate(%9$s);
        }
        """
            .formatted(
                blob.code(),
                code.isNull(),
                blob.isNull(),
                CodeGenerator.javaType(dataType()),
                code.value(),
                CodeGenerator.defaultValue(dataType(), false),
                CodeGenerator.boxedType(dataType()),
                call,
                blob.value());
    Block block = new CodeBlock(Scala.seq(List.of("", "")), Scala.seq(List.of(new Inline(source))));
    return code.copy(block, code.isNull(), code.value());
  }

  @Override
  public Expression withNewChildrenInternal(IndexedSeq<Expression> children) {
    return new BlobCall(children.head(), part, sources);
  }

  @Override
  public scala.collection.Iterator<Object> stringArgs() {
    return Scala.<Object>seq(List.of(child)).iterator();
  }

  private List<Object> parts() {
    return Arrays.asList(child, part, sources);
  }

  @Override
  public int productArity() {
    return parts().size();
  }

  @Override
  public Object productElement(int index) {
    return parts().get(index);
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof BlobCall;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof BlobCall call && parts().equals(call.parts());
  }

  @Override
  public int hashCode() {
    return Objects.hash(child, part.function);
  }
}
