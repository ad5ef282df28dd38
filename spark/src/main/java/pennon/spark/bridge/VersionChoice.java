package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;

/** Which version of a table to load. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface VersionChoice extends Serializable {
  record Latest() implements VersionChoice {}

  record Number(long version) implements VersionChoice {}

  record Tag(String name) implements VersionChoice {}

  record Time(long micros) implements VersionChoice {}

  record Branch(String name, VersionChoice at) implements VersionChoice {}

  static VersionChoice numberOrTag(String text) {
    return text.matches("[0-9]{1,18}") ? new Number(Long.parseLong(text)) : new Tag(text);
  }
}
