package pennon.spark;

import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * Where a table is, and how to reach it.
 *
 * @param externalPrefixes the only places from which external blobs are read; null for anywhere
 */
record Location(String uri, Map<String, String> storage, List<String> externalPrefixes)
    implements Serializable {

  /** Storage options hold secrets, and plans print their parts. */
  @Override
  public String toString() {
    return uri;
  }
}
