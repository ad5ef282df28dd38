package pennon.spark.catalog;

import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.VersionChoice;
import pennon.spark.read.BlobMode;
import pennon.spark.read.TableOptions;

/**
 * How a table was loaded, so that it can be again with other options.
 *
 * @param limitsBlobs whether the place's prefixes are a catalog's, which are not for a query to
 *     lift
 * @param travel that of an AS OF, or null
 * @param options those that decide what loading gives
 */
record Loading(
    Location place,
    boolean limitsBlobs,
    VersionChoice travel,
    Map<String, String> options,
    Access access) {
  enum Access {
    BY_NAME,
    BY_PATH,
    /**
     * As with files, a save creates a table that is absent, and an overwrite brings its columns.
     */
    TO_SAVE
  }

  static Loading byPath(Location place, CaseInsensitiveStringMap options, Access access) {
    return new Loading(place, false, null, TableOptions.ofLoading(options), access);
  }

  Loading with(CaseInsensitiveStringMap more) {
    Map<String, String> all = new TreeMap<>(options);
    all.putAll(TableOptions.ofLoading(more));
    return new Loading(place, limitsBlobs, travel, all, access);
  }

  BlobMode mode() {
    return BlobMode.of(new CaseInsensitiveStringMap(options));
  }

  /** Empty if no table is there. */
  Optional<Snapshot.Description> describe() {
    var given = new CaseInsensitiveStringMap(options);
    Location location =
        limitsBlobs
            ? place
            : new Location(place.uri(), place.storage(), TableOptions.externalPrefixes(given));
    return Snapshot.describe(location, TableOptions.at(travel, given));
  }
}
