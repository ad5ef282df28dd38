package pennon.spark.read;

import java.util.Arrays;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;

/** The forms in which a read can show a blob. */
public enum BlobMode {
  DESCRIPTOR(descriptor()),
  LAZY(descriptor().add("reference", DataTypes.StringType)),
  MATERIALIZE(DataTypes.BinaryType);

  private final DataType type;

  BlobMode(DataType type) {
    this.type = type;
  }

  private static StructType descriptor() {
    return new StructType()
        .add("kind", DataTypes.ShortType)
        .add("position", DataTypes.LongType)
        .add("size", DataTypes.LongType)
        .add("blob_id", DataTypes.LongType)
        .add("blob_uri", DataTypes.StringType);
  }

  public static BlobMode of(CaseInsensitiveStringMap options) {
    String name = options.getOrDefault(TableOptions.BLOB_MODE, "descriptor");
    for (BlobMode mode : values()) {
      if (mode.name().equalsIgnoreCase(name)) {
        return mode;
      }
    }
    throw PennonException.invalid(
        "blob_mode must be descriptor, lazy or materialize, not '" + name + "'");
  }

  public boolean isForm(DataType other) {
    return DataType.equalsIgnoreNullability(type, other);
  }

  /** Whether a type is a descriptor or a lazy blob. */
  public static boolean isBlob(DataType type) {
    return DESCRIPTOR.isForm(type) || LAZY.isForm(type);
  }

  /** Whether this form is anywhere inside a type. */
  public boolean isWithin(DataType other) {
    return other.existsRecursively(this::isForm);
  }

  /** A type with its descriptors, at any depth, in this form. */
  public DataType show(DataType described) {
    if (DESCRIPTOR.isForm(described)) {
      return type;
    }
    if (described instanceof ArrayType array) {
      return new ArrayType(show(array.elementType()), array.containsNull());
    }
    if (described instanceof MapType map) {
      return new MapType(map.keyType(), show(map.valueType()), map.valueContainsNull());
    }
    if (described instanceof StructType struct) {
      return new StructType(
          Arrays.stream(struct.fields())
              .map(f -> new StructField(f.name(), show(f.dataType()), f.nullable(), f.metadata()))
              .toArray(StructField[]::new));
    }
    return described;
  }
}
