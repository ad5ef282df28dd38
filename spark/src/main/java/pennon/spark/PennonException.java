package pennon.spark;

import org.apache.spark.SparkThrowable;

/** An error of Pennon's. Its condition is {@code PENNON_} and a kind, such as {@code CONFLICT}. */
public final class PennonException extends RuntimeException implements SparkThrowable {
  private static final long serialVersionUID = 1L;

  private final String kind;

  /** Called from Rust. */
  PennonException(String kind, String message) {
    super(message);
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

  @Override
  public String getCondition() {
    return "PENNON_" + kind;
  }
}
