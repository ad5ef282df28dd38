package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;
import java.util.List;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/**
 * What every task of a scan reads.
 *
 * @param order that in which the limit takes each task's rows
 * @param aggregates if there are any, each task gives one row of them
 */
public record ScanQuery(
    Snapshot snapshot,
    String schema,
    Condition filter,
    List<Order> order,
    Integer limit,
    List<Aggregate> aggregates,
    int batchSize)
    implements Serializable {
  public record Order(List<String> path, boolean descending, boolean nullsFirst)
      implements Serializable {}

  @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
  public sealed interface Aggregate extends Serializable {
    record CountRows() implements Aggregate {}

    record Count(String column) implements Aggregate {}

    record Min(String column) implements Aggregate {}

    record Max(String column) implements Aggregate {}
  }

  public StructType struct() {
    return (StructType) DataType.fromJson(schema);
  }
}
