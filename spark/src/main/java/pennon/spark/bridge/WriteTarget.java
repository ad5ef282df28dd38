package pennon.spark.bridge;

import java.io.Serializable;
import java.util.Map;
import org.apache.spark.sql.types.StructType;

/**
 * The table to be written.
 *
 * @param base the version that the write began from, if there is one
 * @param schema the new columns in Spark's JSON, or null to keep those of {@code base}
 */
public record WriteTarget(
    Location location, Mode mode, Snapshot base, String schema, Map<String, String> properties)
    implements Serializable {
  public enum Mode {
    CREATE,
    APPEND,
    OVERWRITE
  }

  public WriteTarget withSchema(StructType columns) {
    return new WriteTarget(location, mode, base, columns.json(), properties);
  }
}
