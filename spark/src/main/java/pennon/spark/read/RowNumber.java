package pennon.spark.read;

import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** The columns that every table has, and shows only when they are selected by name. */
public record RowNumber(String name, DataType dataType, String comment) implements MetadataColumn {
  public static final RowNumber ID = new RowNumber("_rowid", DataTypes.LongType, "the row's id");
  public static final RowNumber ADDRESS =
      new RowNumber(
          "_rowaddr",
          DataTypes.LongType,
          "the row's fragment id, shifted left by 32, plus its offset");
  public static final RowNumber FRAGMENT =
      new RowNumber("_fragid", DataTypes.IntegerType, "the id of the row's fragment");

  @Override
  public boolean isNullable() {
    return false;
  }
}
