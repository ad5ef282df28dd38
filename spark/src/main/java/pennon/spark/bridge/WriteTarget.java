package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;
import java.util.List;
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
  @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
  public sealed interface Mode extends Serializable {
    record Create() implements Mode {}

    record Append() implements Mode {}

    record Overwrite() implements Mode {}

    record OverwriteWhere(Condition filter) implements Mode {}

    /** An UPDATE, a MERGE or a DELETE. {@code assigned} is null if any column may change. */
    record EditRows(List<String> assigned) implements Mode {}

    /** Sets some columns, which it may add, in the rows whose addresses are given. */
    record Backfill(boolean adds) implements Mode {}
  }

  public WriteTarget withMode(Mode other) {
    return new WriteTarget(location, other, base, schema, properties);
  }

  public WriteTarget withSchema(StructType columns) {
    return new WriteTarget(location, mode, base, columns.json(), properties);
  }
}
