package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;
import java.util.List;

/**
 * A filter on the values that Spark is shown. {@code condition.rs} has a variant of the same name
 * and fields for each record. A {@code path} names a column or a nested field.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface Condition extends Serializable {
  /**
   * How deep conditions may nest. Rust's JSON reader takes 127 levels, and each condition costs
   * three. That is well within what an expression may have.
   */
  int MAX_DEPTH = 36;

  /** {@code SAME} is Spark's {@code <=>}. */
  enum Comparison {
    EQUAL,
    NOT_EQUAL,
    SAME,
    LESS,
    LESS_OR_EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    STARTS_WITH,
    ENDS_WITH,
    CONTAINS
  }

  /** True if there are no terms. */
  record And(List<Condition> terms) implements Condition {}

  /** False if there are no terms. */
  record Or(List<Condition> terms) implements Condition {}

  record Not(Condition term) implements Condition {}

  record IsNull(List<String> path) implements Condition {}

  /** The field is on the left, and {@code value} is a list of one. */
  record Compare(List<String> path, Comparison how, Literals value) implements Condition {}

  record In(List<String> path, Literals values) implements Condition {}
}
