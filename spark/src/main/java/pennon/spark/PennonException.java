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
    // Spark's constructors take only its own conditions, so one that every version has stands in.
    super("INTERNAL_ERROR", new Map.Map1<>("message", message), null, new QueryContext[0], "");
    this.message = message;
    this.kind = kind;
  }

  public static PennonException invalid(String message) {
    return new PennonException("INVALID", message);
  }

  public static PennonException unsupported(String message) {
    return new PennonException("UNSUPPORTED", message);
  }

  public static PennonException notFound(String message) {
    return new PennonException("NOT_FOUND", message);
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

  /** Spark 3.5's name for the condition. */
  @Override
  @SuppressWarnings("deprecation")
  public String getErrorClass() {
    return getCondition();
  }
}
