package pennon.spark.bridge;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/** A Spark column that reads an {@code ArrowArray} in place. Rust owns the memory. */
final class ArrowVector extends ColumnVector {
  private final long offset;
  private final int nulls;
  private final long validity;
  private final long values;
  private final long bytes;
  private final ArrowVector[] children;

  ArrowVector(DataType type, long array) {
    this(type, array, 0);
  }

  private ArrowVector(DataType type, long array, long parentOffset) {
    super(type);
    offset = parentOffset + ArrowLayout.get(array, ArrowLayout.OFFSET);
    boolean allNull = type instanceof NullType;
    nulls = (int) ArrowLayout.get(array, allNull ? ArrowLayout.LENGTH : ArrowLayout.NULL_COUNT);
    validity = ArrowLayout.buffer(array, 0);
    values = ArrowLayout.buffer(array, 1);
    bytes = ArrowLayout.buffer(array, 2);
    if (type instanceof StructType struct) {
      children = new ArrowVector[struct.size()];
      Arrays.setAll(
          children,
          i -> new ArrowVector(struct.fields()[i].dataType(), ArrowLayout.child(array, i), offset));
    } else if (type instanceof ArrayType list) {
      children =
          new ArrowVector[] {new ArrowVector(list.elementType(), ArrowLayout.child(array, 0))};
    } else if (type instanceof MapType map) {
      StructType entry = new StructType().add("key", map.keyType()).add("value", map.valueType());
      children = new ArrowVector(entry, ArrowLayout.child(array, 0)).children;
    } else {
      children = null;
    }
  }

  /** The rows of a struct array. */
  static ColumnarBatch batch(StructType schema, long array) {
    int rows = (int) ArrowLayout.get(array, ArrowLayout.LENGTH);
    return new ColumnarBatch(new ArrowVector(schema, array).children, rows);
  }

  private boolean bit(long bitmap, int row) {
    long index = offset + row;
    return (Platform.getByte(null, bitmap + (index >>> 3)) >> (index & 7) & 1) != 0;
  }

  @Override
  public void close() {}

  @Override
  public boolean hasNull() {
    return nulls != 0;
  }

  @Override
  public int numNulls() {
    return nulls;
  }

  @Override
  public boolean isNullAt(int row) {
    return nulls != 0 && (validity == 0 || !bit(validity, row));
  }

  @Override
  public boolean getBoolean(int row) {
    return bit(values, row);
  }

  @Override
  public byte getByte(int row) {
    return Platform.getByte(null, values + offset + row);
  }

  @Override
  public short getShort(int row) {
    return Platform.getShort(null, values + 2 * (offset + row));
  }

  @Override
  public int getInt(int row) {
    return Platform.getInt(null, values + 4 * (offset + row));
  }

  @Override
  public long getLong(int row) {
    return Platform.getLong(null, values + 8 * (offset + row));
  }

  @Override
  public float getFloat(int row) {
    return Platform.getFloat(null, values + 4 * (offset + row));
  }

  @Override
  public double getDouble(int row) {
    return Platform.getDouble(null, values + 8 * (offset + row));
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (isNullAt(row)) {
      return null;
    }
    long address = values + 16 * (offset + row);
    long low = Platform.getLong(null, address);
    if (precision <= 18) {
      return Decimal.createUnsafe(low, precision, scale);
    }
    long high = Platform.getLong(null, address + 8);
    byte[] bigEndian = java.nio.ByteBuffer.allocate(16).putLong(high).putLong(low).array();
    return Decimal.apply(new BigDecimal(new BigInteger(bigEndian), scale), precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    long start = getLong(row);
    return UTF8String.fromAddress(null, bytes + start, Math.toIntExact(getLong(row + 1) - start));
  }

  @Override
  public byte[] getBinary(int row) {
    if (isNullAt(row)) {
      return null;
    }
    long start = getLong(row);
    byte[] value = new byte[Math.toIntExact(getLong(row + 1) - start)];
    Platform.copyMemory(null, bytes + start, value, Platform.BYTE_ARRAY_OFFSET, value.length);
    return value;
  }

  @Override
  public ColumnarArray getArray(int row) {
    int start = getInt(row);
    return isNullAt(row) ? null : new ColumnarArray(children[0], start, getInt(row + 1) - start);
  }

  @Override
  public ColumnarMap getMap(int row) {
    int start = getInt(row);
    return isNullAt(row)
        ? null
        : new ColumnarMap(children[0], children[1], start, getInt(row + 1) - start);
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    return children[ordinal];
  }
}
