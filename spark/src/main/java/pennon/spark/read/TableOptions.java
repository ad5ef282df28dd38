package pennon.spark.read;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.spark.sql.connector.catalog.TableContext;
import org.apache.spark.sql.connector.catalog.TimeTravel;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.bridge.VersionChoice;

/** The options of reads and writes, and the keys that a catalog shares with them. */
public final class TableOptions {
  static final String BLOB_MODE = "blob_mode";
  static final String VERSION = "version";
  static final String TAG = "tag";
  public static final String EXTERNAL_PREFIXES = "external_blob_prefixes";

  /** Those that decide what loading a table gives. */
  public static final Set<String> OF_LOADING = Set.of(BLOB_MODE, VERSION, TAG, EXTERNAL_PREFIXES);

  private static final String STORAGE = "storage.";

  private TableOptions() {}

  public static Map<String, String> storage(CaseInsensitiveStringMap options) {
    Map<String, String> storage = new TreeMap<>();
    options
        .asCaseSensitiveMap()
        .forEach(
            (key, value) -> {
              if (key.regionMatches(true, 0, STORAGE, 0, STORAGE.length())) {
                storage.put(key.substring(STORAGE.length()), value);
              }
            });
    return storage;
  }

  /** Null if the option is not given. */
  public static List<String> externalPrefixes(CaseInsensitiveStringMap options) {
    String text = options.get(EXTERNAL_PREFIXES);
    return text == null
        ? null
        : Arrays.stream(text.split(",")).map(String::strip).filter(s -> !s.isEmpty()).toList();
  }

  public static VersionChoice at(TableContext context, CaseInsensitiveStringMap options) {
    List<VersionChoice> given = new ArrayList<>();
    TimeTravel travel = context.timeTravel().orElse(null);
    if (travel instanceof TimeTravel.AsOfVersion version) {
      given.add(VersionChoice.numberOrTag(version.version()));
    } else if (travel instanceof TimeTravel.AsOfTimestamp time) {
      given.add(new VersionChoice.Time(time.micros()));
    }
    if (options.containsKey(VERSION)) {
      given.add(VersionChoice.numberOrTag(options.get(VERSION)));
    }
    if (options.containsKey(TAG)) {
      given.add(new VersionChoice.Tag(options.get(TAG)));
    }
    if (given.size() > 1) {
      throw PennonException.invalid("give only one of a version, a tag and a timestamp");
    }
    if (!given.isEmpty() && !context.writePrivileges().isEmpty()) {
      throw PennonException.invalid("a write goes to the latest version; give no version or tag");
    }
    return given.isEmpty() ? new VersionChoice.Latest() : given.get(0);
  }

  /** Refuses an option that a scan would not honour. */
  public static void checkRead(CaseInsensitiveStringMap options, boolean byPath) {
    Set<String> others = Set.of("path", "batch_size", "versionasof", "timestampasof");
    for (String key : options.keySet()) {
      if (!OF_LOADING.contains(key)
          && !others.contains(key)
          && !(byPath && key.startsWith(STORAGE))) {
        throw PennonException.invalid("there is no read option '" + key + "' for this table");
      }
    }
  }

  static int batchSize(CaseInsensitiveStringMap options) {
    String text = options.getOrDefault("batch_size", "8192");
    if (!text.matches("[1-9][0-9]{0,8}")) {
      throw PennonException.invalid("batch_size must be a positive number, not '" + text + "'");
    }
    return Integer.parseInt(text);
  }
}
