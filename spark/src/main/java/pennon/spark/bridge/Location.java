package pennon.spark.bridge;

import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * Where a table is, and how to reach it.
 *
 * @param externalPrefixes the places, besides the table's folder, from which blobs may be read
 */
public record Location(String uri, Map<String, String> storage, List<String> externalPrefixes)
    implements Serializable {
  public Location {
    externalPrefixes = externalPrefixes == null ? List.of() : externalPrefixes;
  }

  /** Storage options hold secrets, and plans print their parts. */
  @Override
  public String toString() {
    return uri;
  }
}
