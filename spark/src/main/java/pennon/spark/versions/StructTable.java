package pennon.spark.versions;

import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.types.StructType;

/** A table that gives its columns in both of the forms for which the versions of Spark ask. */
public interface StructTable extends Table {
  StructType struct();

  @Override
  @SuppressWarnings("deprecation")
  default StructType schema() {
    return struct();
  }

  @Override
  default Column[] columns() {
    return SparkVersions.columns(struct());
  }
}
