package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;

/** Which version of a table to load. */
@JsonTypeInfo(use = JsonTypeInfo.Id.SIMPLE_NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface VersionChoice {
  record Latest() implements VersionChoice {}

  record Number(long version) implements VersionChoice {}

  record Tag(String name) implements VersionChoice {}

  record Time(long micros) implements VersionChoice {}

  static VersionChoice numberOrTag(String text) {
    return text.matches("[0-9]{1,18}") ? new Number(Long.parseLong(text)) : new Tag(text);
  }
}
