package pennon.spark.bridge;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/**
 * One version of a table.
 *
 * @param root where it is, spelt one way however the location is
 * @param stamp the time of the commit, which tells it from a later table at the same place
 */
public record Snapshot(Location location, String root, long version, long stamp)
    implements Serializable {
  /**
   * What Spark needs to know of a version.
   *
   * @param schema in Spark's JSON, with blobs as descriptors
   * @param inexact the paths of fields that Rust would compare otherwise than Spark does
   * @param rounded the columns in which Spark is shown some values rounded
   * @param ids those of the columns, which outlast their names
   */
  public record Description(
      Snapshot snapshot,
      String schema,
      List<List<String>> inexact,
      List<String> rounded,
      Map<String, Integer> ids,
      Map<String, String> properties)
      implements Serializable {
    public StructType struct() {
      return (StructType) DataType.fromJson(schema);
    }
  }

  /** Empty if no table is there. A missing version or tag is an error. */
  public static Optional<Description> describe(Location location, VersionChoice at) {
    return Optional.ofNullable(Native.call(new Request.DescribeTable(location, at)));
  }
}
