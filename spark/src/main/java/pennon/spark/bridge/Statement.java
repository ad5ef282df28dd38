package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * A statement on a table that Spark's own SQL lacks. {@code upkeep.rs} has a variant for each
 * record. One that is {@code lenient} has IF EXISTS or IF NOT EXISTS.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface Statement extends Serializable {
  /** What the executors have to do for it. The texts are JSON, which only Rust looks into. */
  record Work(String plan, List<String> tasks) {}

  record Optimize(Map<String, String> options) implements Statement {}

  record Vacuum(Map<String, String> options) implements Statement {}

  record CreateIndex(String name, String method, List<String> path, Map<String, String> options)
      implements Statement {}

  record RefreshIndex(String name, Map<String, String> options) implements Statement {}

  record DropIndex(String name, boolean lenient) implements Statement {}

  record CreateTag(String name, VersionChoice at, boolean lenient) implements Statement {}

  record DropTag(String name, boolean lenient) implements Statement {}

  record CreateBranch(String name, VersionChoice at, boolean lenient) implements Statement {}

  record DropBranch(String name, boolean lenient) implements Statement {}

  record ShowIndexes() implements Statement {}

  record ShowTags() implements Statement {}

  record ShowBranches() implements Statement {}

  record ShowHistory() implements Statement {}
}
