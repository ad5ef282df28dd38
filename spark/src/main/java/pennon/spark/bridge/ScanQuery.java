package pennon.spark.bridge;

import java.io.Serializable;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** What every task of a scan reads. With {@code count}, each gives one row: its count. */
public record ScanQuery(
    Snapshot snapshot, String schema, Condition filter, Integer limit, boolean count, int batchSize)
    implements Serializable {
  public StructType struct() {
    return (StructType) DataType.fromJson(schema);
  }
}
