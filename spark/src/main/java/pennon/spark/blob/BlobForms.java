package pennon.spark.blob;

import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.read.BlobMode;

/**
 * The forms in which a blob column takes a value: bytes, a URI, a struct of those, or another blob.
 */
public final class BlobForms {
  private BlobForms() {}

  /**
   * A table's type, with its blobs in the forms that {@code given} has there. That is null if it is
   * left out.
   */
  public static DataType accept(DataType stored, DataType given, boolean byName) {
    if (BlobMode.DESCRIPTOR.isForm(stored)) {
      boolean named = given instanceof StringType || given instanceof StructType;
      return named ? given.asNullable() : DataTypes.BinaryType;
    }
    if (stored instanceof ArrayType array) {
      DataType item = given instanceof ArrayType other ? other.elementType() : null;
      return new ArrayType(accept(array.elementType(), item, byName), array.containsNull());
    }
    if (stored instanceof MapType map) {
      DataType value = given instanceof MapType other ? other.valueType() : null;
      return new MapType(
          map.keyType(), accept(map.valueType(), value, byName), map.valueContainsNull());
    }
    if (stored instanceof StructType struct) {
      StructField[] fields = struct.fields().clone();
      for (int i = 0; i < fields.length; i++) {
        StructField field = fields[i];
        DataType type = accept(field.dataType(), match(given, field.name(), i, byName), byName);
        fields[i] = new StructField(field.name(), type, field.nullable(), field.metadata());
      }
      return new StructType(fields);
    }
    return stored;
  }

  /** The type of a struct's field, or null. */
  public static DataType match(DataType given, String name, int position, boolean byName) {
    StructField[] fields = given instanceof StructType s ? s.fields() : new StructField[0];
    for (int i = 0; i < fields.length; i++) {
      if (byName
          ? (Boolean) SQLConf.get().resolver().apply(fields[i].name(), name)
          : i == position) {
        return fields[i].dataType();
      }
    }
    return null;
  }
}
