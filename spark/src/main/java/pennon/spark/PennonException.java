package pennon.spark;

import java.util.Map;
import org.apache.spark.QueryContext;
import org.apache.spark.SparkRuntimeException;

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
        ScalaCollections.map(Map.of("errorMessage", message)),
        null,
        new QueryContext[0],
        "");
    this.message = message;
    this.kind = kind;
  }

  static PennonException invalid(String message) {
    return new PennonException("INVALID", message);
  }

  static PennonException unsupported(String message) {
    return new PennonException("UNSUPPORTED", message);
  }

  boolean isNotFound() {
    return kind.equals("NOT_FOUND");
  }

  boolean isAlreadyExists() {
    return kind.equals("ALREADY_EXISTS");
  }

  boolean isUnreadable() {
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
