package pennon.spark.blob;

import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.ArrayBasedMapData;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.UnaryCall;

/**
 * A value as users see it, with the true {@code blob_uri} in place of each reference. The argument
 * holds descriptors, or is nothing but that field of them. Public for Spark, which copies it.
 */
public final class RevealBlobUris extends UnaryCall {
  private static final long serialVersionUID = 1L;

  /** Rust has the same constant. */
  private static final UTF8String SCHEME = UTF8String.fromString("lance-blob:");

  private static final UTF8String SPACE = UTF8String.fromString(" ");

  private final boolean ofUris;

  public RevealBlobUris(Expression child) {
    super(child);
    ofUris = !BlobPlans.holdsBlobs(child);
  }

  @Override
  public Object evaluate(Object value) {
    return reveal(value, child.dataType(), ofUris);
  }

  /** With {@code isUri}, every string within is a reference. */
  private static Object reveal(Object value, DataType type, boolean isUri) {
    if (value instanceof UTF8String text && isUri && text.startsWith(SCHEME)) {
      return text.substring(text.indexOf(SPACE, 0) + 1, Integer.MAX_VALUE);
    } else if (value instanceof InternalRow row && type instanceof StructType struct) {
      boolean isBlob = BlobMode.DESCRIPTOR.isForm(struct);
      Object[] fields = new Object[struct.size()];
      for (int i = 0; i < fields.length; i++) {
        DataType own = struct.fields()[i].dataType();
        fields[i] = row.isNullAt(i) ? null : reveal(row.get(i, own), own, isBlob);
      }
      return new GenericInternalRow(fields);
    } else if (value instanceof ArrayData items && type instanceof ArrayType array) {
      return revealItems(items, array.elementType(), isUri);
    } else if (value instanceof MapData entries && type instanceof MapType map) {
      return new ArrayBasedMapData(
          revealItems(entries.keyArray(), map.keyType(), false),
          revealItems(entries.valueArray(), map.valueType(), false));
    }
    return value;
  }

  private static ArrayData revealItems(ArrayData items, DataType type, boolean isUri) {
    if (!isUri && !BlobMode.DESCRIPTOR.isWithin(type)) {
      return items;
    }
    Object[] revealed = new Object[items.numElements()];
    for (int i = 0; i < revealed.length; i++) {
      revealed[i] = items.isNullAt(i) ? null : reveal(items.get(i, type), type, isUri);
    }
    return new GenericArrayData(revealed);
  }

  @Override
  public boolean nullable() {
    return child.nullable();
  }

  @Override
  public DataType dataType() {
    return child.dataType();
  }

  @Override
  public String prettyName() {
    return "revealed";
  }

  @Override
  protected Expression withChild(Expression other) {
    return new RevealBlobUris(other);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(child);
  }
}
