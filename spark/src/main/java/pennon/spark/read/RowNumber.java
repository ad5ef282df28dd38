package pennon.spark.read;

import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** The columns that every table has, and shows only when they are selected by name. */
public record RowNumber(String name, String comment) implements MetadataColumn {
  public static final RowNumber ID = new RowNumber("_rowid", "the row's id");
  public static final RowNumber ADDRESS =
      new RowNumber("_rowaddr", "the row's fragment id, shifted left by 32, plus its offset");

  @Override
  public DataType dataType() {
    return DataTypes.LongType;
  }

  @Override
  public boolean isNullable() {
    return false;
  }
}
