package pennon.spark;

import org.apache.spark.QueryContext;
import org.apache.spark.SparkRuntimeException;
import scala.collection.immutable.Map;

/** An error of Pennon's. Its condition is {@code PENNON_} and a kind, such as {@code CONFLICT}. */
public final class PennonException extends SparkRuntimeException {
  private static final long serialVersionUID = 1L;

  private final String kind;
  private final String message;

  /** Called from Rust. */
  PennonException(String kind, String message) {
    // Spark's constructors take only its own conditions, so this stands in for ours.
    super(
        "USER_RAISED_EXCEPTION",
        new Map.Map1<>("errorMessage", message),
        null,
        new QueryContext[0],
        "");
    this.message = message;
    this.kind = kind;
  }

  public static PennonException invalid(String message) {
    return new PennonException("INVALID", message);
  }

  public static PennonException unsupported(String message) {
    return new PennonException("UNSUPPORTED", message);
  }

  public boolean isNotFound() {
    return kind.equals("NOT_FOUND");
  }

  public boolean isAlreadyExists() {
    return kind.equals("ALREADY_EXISTS");
  }

  public boolean isUnreadable() {
    return kind.equals("CORRUPT") || kind.equals("UNSUPPORTED");
  }

  @Override
  public String getMessage() {
    return message;
  }

  @Override
  public String getCondition() {
    return "PENNON_" + kind;
  }
}
