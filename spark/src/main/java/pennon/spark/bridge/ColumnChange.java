package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.util.List;

/** What an ALTER TABLE does to one column or nested field. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface ColumnChange {
  /** {@code field} is a struct of the one new field, in Spark's JSON. */
  record Add(List<String> parent, String field) implements ColumnChange {}

  record Rename(List<String> path, String name) implements ColumnChange {}

  record SetNullable(List<String> path, boolean nullable) implements ColumnChange {}

  record SetComment(List<String> path, String comment) implements ColumnChange {}

  /** {@code field} is a struct of one field of the new type. */
  record SetType(List<String> path, String field) implements ColumnChange {}

  record Drop(List<String> path) implements ColumnChange {}
}
