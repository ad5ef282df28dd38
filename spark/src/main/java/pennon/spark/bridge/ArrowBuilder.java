package pennon.spark.bridge;

import java.math.BigInteger;
import java.util.Arrays;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/** Gathers Spark's values into an {@code ArrowArray}, in memory that each batch uses again. */
public final class ArrowBuilder implements AutoCloseable {
  /** How a type is laid out: its count of buffers, and the width of an item in the second. */
  private enum Shape {
    NULL(0, 0),
    BOOLEAN(2, 1),
    BYTE(2, 1),
    SHORT(2, 2),
    INT(2, 4),
    LONG(2, 8),
    FLOAT(2, 4),
    DOUBLE(2, 8),
    DECIMAL(2, 16),
    STRING(3, 8),
    BINARY(3, 8),
    ARRAY(2, 4),
    MAP(2, 4),
    STRUCT(1, 0);

    final int buffers;
    final int width;

    Shape(int buffers, int width) {
      this.buffers = buffers;
      this.width = width;
    }

    static Shape of(DataType type) {
      return switch (type.typeName().replaceAll("[( ].*", "")) {
        case "void" -> NULL;
        case "boolean" -> BOOLEAN;
        case "byte" -> BYTE;
        case "short" -> SHORT;
        case "integer", "date" -> INT;
        case "long", "timestamp", "timestamp_ntz", "interval" -> LONG;
        case "float" -> FLOAT;
        case "double" -> DOUBLE;
        case "decimal" -> DECIMAL;
        case "string", "char", "varchar" -> STRING;
        case "binary" -> BINARY;
        case "array" -> ARRAY;
        case "map" -> MAP;
        case "struct" -> STRUCT;
        default -> throw new IllegalStateException("Rust should have refused " + type.sql());
      };
    }
  }

  private final DataType type;
  private final Shape shape;
  private final ArrowBuilder[] children;
  private long array;
  private long validity;
  private long values;
  private long bytes;
  private long byteCapacity;
  private long byteCount;
  private int capacity;
  private int length;
  private int nulls;

  public ArrowBuilder(DataType type) {
    this.type = type;
    shape = Shape.of(type);
    children = childTypes(type).map(ArrowBuilder::new).toArray(ArrowBuilder[]::new);
    // The struct is followed by its three buffer pointers and by its child pointers.
    long size = ArrowLayout.SIZE + 8L * (3 + children.length);
    array = Platform.allocateMemory(size);
    Platform.setMemory(array, (byte) 0, size);
    grow();
  }

  private static Stream<DataType> childTypes(DataType type) {
    if (type instanceof StructType struct) {
      return Arrays.stream(struct.fields()).map(StructField::dataType);
    }
    if (type instanceof MapType map) {
      return Stream.of(new StructType().add("key", map.keyType()).add("value", map.valueType()));
    }
    return type instanceof ArrayType list ? Stream.of(list.elementType()) : Stream.empty();
  }

  public int length() {
    return length;
  }

  /** Adds a row to a builder of structs, and returns roughly how many bytes that took. */
  public long addRow(InternalRow row) {
    if (length == capacity) {
      grow();
    }
    long size = addFields(row);
    length++;
    return size;
  }

  private long addFields(InternalRow row) {
    long size = 0;
    for (int i = 0; i < children.length; i++) {
      size += children[i].add(row, i);
    }
    return size;
  }

  private long add(SpecializedGetters from, int index) {
    if (from.isNullAt(index)) {
      addNull();
      return shape.width;
    }
    if (length == capacity) {
      grow();
    }
    long slot = values + (long) length * shape.width;
    long size = shape.width;
    switch (shape) {
      case BOOLEAN -> setBit(values, from.getBoolean(index));
      case BYTE -> Platform.putByte(null, slot, from.getByte(index));
      case SHORT -> Platform.putShort(null, slot, from.getShort(index));
      case INT -> Platform.putInt(null, slot, from.getInt(index));
      case LONG -> Platform.putLong(null, slot, from.getLong(index));
      case FLOAT -> Platform.putFloat(null, slot, from.getFloat(index));
      case DOUBLE -> Platform.putDouble(null, slot, from.getDouble(index));
      case DECIMAL -> putDecimal(slot, from, index);
      case STRING -> size += putBytes(slot, from.getUTF8String(index));
      case BINARY -> size += putBytes(slot, UTF8String.fromBytes(from.getBinary(index)));
      case ARRAY -> size += putItems(slot, from.getArray(index));
      case MAP -> size += putEntries(slot, from.getMap(index));
      case STRUCT -> size += addFields(from.getStruct(index, children.length));
      case NULL -> nulls++;
    }
    length++;
    return size;
  }

  private void addNull() {
    if (length == capacity) {
      grow();
    }
    long slot = values + (long) length * shape.width;
    switch (shape) {
      case BOOLEAN -> setBit(values, false);
      case STRING, BINARY -> Platform.putLong(null, slot + 8, byteCount);
      case ARRAY, MAP -> Platform.putInt(null, slot + 4, children[0].length);
      case STRUCT -> Arrays.stream(children).forEach(ArrowBuilder::addNull);
      default -> Platform.setMemory(slot, (byte) 0, shape.width);
    }
    setBit(validity, false);
    nulls++;
    length++;
  }

  private void setBit(long bitmap, boolean on) {
    long address = bitmap + (length >>> 3);
    int others = Platform.getByte(null, address) & ~(1 << (length & 7));
    Platform.putByte(null, address, (byte) (others | (on ? 1 : 0) << (length & 7)));
  }

  private void putDecimal(long slot, SpecializedGetters from, int index) {
    DecimalType decimal = (DecimalType) type;
    Decimal value = from.getDecimal(index, decimal.precision(), decimal.scale());
    if (decimal.precision() <= 18 && value.scale() == decimal.scale()) {
      long unscaled = value.toUnscaledLong();
      Platform.putLong(null, slot, unscaled);
      Platform.putLong(null, slot + 8, unscaled >> 63);
    } else {
      BigInteger unscaled = value.toJavaBigDecimal().setScale(decimal.scale()).unscaledValue();
      Platform.putLong(null, slot, unscaled.longValue());
      Platform.putLong(null, slot + 8, unscaled.shiftRight(64).longValue());
    }
  }

  private long putBytes(long slot, UTF8String value) {
    long end = byteCount + value.numBytes();
    if (end > byteCapacity) {
      long wanted = Math.max(end, 2 * byteCapacity);
      bytes = Platform.reallocateMemory(bytes, byteCount, wanted);
      byteCapacity = wanted;
    }
    value.writeToMemory(null, bytes + byteCount);
    byteCount = end;
    Platform.putLong(null, slot + 8, end);
    return value.numBytes();
  }

  private long putItems(long slot, ArrayData items) {
    long size = 0;
    for (int i = 0; i < items.numElements(); i++) {
      size += children[0].add(items, i);
    }
    Platform.putInt(null, slot + 4, children[0].length);
    return size;
  }

  private long putEntries(long slot, MapData map) {
    ArrowBuilder entries = children[0];
    long size = 0;
    for (int i = 0; i < map.numElements(); i++) {
      if (entries.length == entries.capacity) {
        entries.grow();
      }
      size += entries.children[0].add(map.keyArray(), i);
      size += entries.children[1].add(map.valueArray(), i);
      entries.length++;
    }
    Platform.putInt(null, slot + 4, entries.length);
    return size;
  }

  /** Doubles the room for values. Validity bits start set, and offsets have one slot more. */
  private void grow() {
    int wanted = capacity == 0 ? 256 : Math.multiplyExact(capacity, 2);
    validity = Platform.reallocateMemory(validity, capacity / 8, wanted / 8);
    Platform.setMemory(validity + capacity / 8, (byte) -1, (wanted - capacity) / 8);
    long used = capacity == 0 ? 0 : (long) capacity * shape.width + 8;
    values = Platform.reallocateMemory(values, used, (long) wanted * shape.width + 8);
    if (capacity == 0) {
      Platform.putLong(null, values, 0);
    }
    capacity = wanted;
  }

  /** The address of the array as it stands. It has no release callback: it is only lent. */
  long export() {
    ArrowLayout.set(array, ArrowLayout.LENGTH, length);
    ArrowLayout.set(array, ArrowLayout.NULL_COUNT, nulls);
    ArrowLayout.set(array, ArrowLayout.BUFFER_COUNT, shape.buffers);
    ArrowLayout.set(array, ArrowLayout.CHILD_COUNT, children.length);
    long buffers = array + ArrowLayout.SIZE;
    ArrowLayout.set(array, ArrowLayout.BUFFERS, buffers);
    ArrowLayout.set(array, ArrowLayout.CHILDREN, buffers + 24);
    ArrowLayout.set(buffers, 0, nulls == 0 ? 0 : validity);
    ArrowLayout.set(buffers, 8, values);
    ArrowLayout.set(buffers, 16, bytes);
    for (int i = 0; i < children.length; i++) {
      ArrowLayout.set(buffers, 24 + 8 * i, children[i].export());
    }
    return array;
  }

  public void clear() {
    if (nulls != 0) {
      Platform.setMemory(validity, (byte) -1, capacity / 8);
    }
    length = nulls = 0;
    byteCount = 0;
    Arrays.stream(children).forEach(ArrowBuilder::clear);
  }

  @Override
  public void close() {
    LongStream.of(array, validity, values, bytes).forEach(Platform::freeMemory);
    array = validity = values = bytes = 0;
    Arrays.stream(children).forEach(ArrowBuilder::close);
  }
}
