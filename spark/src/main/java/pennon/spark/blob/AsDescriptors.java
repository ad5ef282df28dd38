package pennon.spark.blob;

import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.IntegralType;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.PennonException;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.UnaryCall;

/**
 * A value with a descriptor for each of its blobs, whatever their form, since Spark wants an
 * assignment to have the type of its column. In place of a reference such a descriptor holds the
 * bytes or the URI. Public for Spark, which copies it.
 */
public final class AsDescriptors extends UnaryCall {
  private static final long serialVersionUID = 1L;

  /** {@code from_spark.rs} has the same constants. */
  private static final UTF8String BYTES = UTF8String.fromString("lance-bytes:"),
      URI = UTF8String.fromString("lance-uri:");

  private static final List<String> PARTS = List.of("data", "uri", "position", "size");

  private final DataType stored;
  private final DataType type;

  public AsDescriptors(Expression child, DataType stored) {
    super(child);
    this.stored = stored;
    type = described(child.dataType(), stored);
  }

  /** The value itself, if it has nothing but descriptors where {@code stored} has. */
  public static Expression of(Expression value, DataType stored) {
    return DataType.equalsIgnoreNullability(described(value.dataType(), stored), value.dataType())
        ? value
        : new AsDescriptors(value, stored);
  }

  private static DataType described(DataType given, DataType stored) {
    if (stored == null || given instanceof NullType || !BlobMode.DESCRIPTOR.isWithin(stored)) {
      return given;
    } else if (BlobMode.DESCRIPTOR.isForm(stored)) {
      if (!isForm(given)) {
        throw PennonException.invalid(
            "a blob is bytes, a URI, a struct of data, uri, position and size, or another blob, and cannot be "
                + given.sql());
      }
      return stored;
    } else if (given instanceof ArrayType items && stored instanceof ArrayType own) {
      return new ArrayType(described(items.elementType(), own.elementType()), true);
    } else if (given instanceof StructType struct) {
      return new StructType(
          Arrays.stream(struct.fields())
              .map(
                  it ->
                      new StructField(
                          it.name(),
                          described(it.dataType(), BlobForms.match(stored, it.name(), 0, true)),
                          true,
                          it.metadata()))
              .toArray(StructField[]::new));
    }
    return given;
  }

  private static boolean isForm(DataType given) {
    if (given instanceof StructType struct && !BlobMode.isBlob(given)) {
      return Arrays.stream(struct.fields())
          .allMatch(
              part ->
                  PARTS.contains(part.name())
                      && (part.dataType() instanceof NullType
                          || switch (part.name()) {
                            case "data" -> part.dataType() instanceof BinaryType;
                            case "uri" -> part.dataType() instanceof StringType;
                            default -> part.dataType() instanceof IntegralType;
                          }));
    }
    return given instanceof StructType
        || given instanceof BinaryType
        || given instanceof StringType;
  }

  @Override
  public Object evaluate(Object value) {
    return convert(value, child.dataType(), type);
  }

  private static Object convert(Object value, DataType given, DataType wanted) {
    if (value == null || given.equals(wanted)) {
      return value;
    } else if (BlobMode.DESCRIPTOR.isForm(wanted)) {
      return descriptor(value, given);
    } else if (given instanceof ArrayType array) {
      DataType item = array.elementType(), own = ((ArrayType) wanted).elementType();
      ArrayData items = (ArrayData) value;
      Object[] all = new Object[items.numElements()];
      Arrays.setAll(all, i -> items.isNullAt(i) ? null : convert(items.get(i, item), item, own));
      return new GenericArrayData(all);
    }
    Object[] fields = fields((InternalRow) value, (StructType) given);
    Arrays.setAll(
        fields,
        i ->
            convert(
                fields[i],
                ((StructType) given).fields()[i].dataType(),
                ((StructType) wanted).fields()[i].dataType()));
    return new GenericInternalRow(fields);
  }

  private static Object[] fields(InternalRow row, StructType type) {
    Object[] fields = new Object[type.size()];
    Arrays.setAll(fields, i -> row.isNullAt(i) ? null : row.get(i, type.fields()[i].dataType()));
    return fields;
  }

  private static InternalRow descriptor(Object value, DataType given) {
    Object[] parts = new Object[PARTS.size()];
    if (given instanceof StructType struct) {
      Object[] fields = fields((InternalRow) value, struct);
      if (BlobMode.isBlob(given)) {
        return new GenericInternalRow(
            new Object[] {fields[0], fields[1], fields[2], fields[3], fields[fields.length - 1]});
      }
      for (int i = 0; i < fields.length; i++) {
        parts[PARTS.indexOf(struct.fields()[i].name())] =
            fields[i] instanceof Number it ? (Object) it.longValue() : fields[i];
      }
    } else {
      parts[value instanceof byte[] ? 0 : 1] = value;
    }
    if (Arrays.stream(parts).allMatch(Objects::isNull)) {
      return null;
    } else if (parts[0] == null
        ? parts[1] == null
        : Arrays.stream(parts).skip(1).anyMatch(Objects::nonNull)) {
      throw PennonException.invalid("a blob has either its data, or a uri and perhaps a range");
    }
    UTF8String text =
        parts[0] instanceof byte[] bytes
            ? UTF8String.concat(BYTES, UTF8String.fromBytes(Base64.getEncoder().encode(bytes)))
            : UTF8String.concat(URI, (UTF8String) parts[1]);
    return new GenericInternalRow(new Object[] {null, parts[2], parts[3], null, text});
  }

  @Override
  public boolean nullable() {
    return true;
  }

  @Override
  public DataType dataType() {
    return type;
  }

  @Override
  public String prettyName() {
    return "as_blob";
  }

  @Override
  protected Expression withChild(Expression other) {
    return new AsDescriptors(other, stored);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(child, stored);
  }
}
