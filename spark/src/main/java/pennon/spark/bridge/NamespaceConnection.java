package pennon.spark.bridge;

import java.util.Map;

/** The settings by which a catalog reaches its namespace, as the user gave them. */
public record NamespaceConnection(String implementation, Map<String, String> properties) {
  /** The properties hold secrets. */
  @Override
  public String toString() {
    return implementation;
  }
}
