package pennon.spark.read;

import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.util.DateTimeUtils;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.PennonException;
import pennon.spark.bridge.VersionChoice;
import scala.Option;

/** The options of reads and writes, and the keys that a catalog shares with them. */
public final class TableOptions {
  static final String BLOB_MODE = "blob_mode";
  static final String VERSION = "version";
  static final String TAG = "tag";
  static final String BATCH_SIZE = "batch_size";
  static final String STARTING_VERSION = "starting_version";
  static final String MOST_VERSIONS = "max_versions_per_batch";
  static final String SKIP_CHANGES = "skip_changes";
  public static final String BRANCH = "branch";
  public static final String EXTERNAL_PREFIXES = "external_blob_prefixes";

  /** Those that decide what loading a table gives. */
  public static final Set<String> OF_LOADING =
      Set.of(BLOB_MODE, VERSION, TAG, BRANCH, EXTERNAL_PREFIXES);

  private static final Set<String> OF_STREAMS =
      Set.of(STARTING_VERSION, MOST_VERSIONS, SKIP_CHANGES);
  private static final Set<String> OF_HISTORY =
      Set.of(VERSION, TAG, "versionasof", "timestampasof");

  public static final String STORAGE = "storage.";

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

  public static Map<String, String> ofLoading(CaseInsensitiveStringMap options) {
    Map<String, String> own = new TreeMap<>(options);
    own.keySet().removeIf(key -> !OF_LOADING.contains(key) && !OF_HISTORY.contains(key));
    return own;
  }

  /** {@code travel} is that of an AS OF, or null. */
  public static VersionChoice at(VersionChoice travel, CaseInsensitiveStringMap options) {
    List<VersionChoice> given = new ArrayList<>(Stream.ofNullable(travel).toList());
    // Spark makes an AS OF of these two, but for a table by name in 3.5.
    if (travel == null && options.containsKey("versionAsOf")) {
      given.add(VersionChoice.numberOrTag(options.get("versionAsOf")));
    }
    if (travel == null && options.containsKey("timestampAsOf")) {
      given.add(time(options.get("timestampAsOf")));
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
    VersionChoice at = given.isEmpty() ? new VersionChoice.Latest() : given.get(0);
    return options.containsKey(BRANCH) ? new VersionChoice.Branch(options.get(BRANCH), at) : at;
  }

  private static VersionChoice time(String text) {
    ZoneId zone = DateTimeUtils.getZoneId(SQLConf.get().sessionLocalTimeZone());
    Option<Object> micros = DateTimeUtils.stringToTimestamp(UTF8String.fromString(text), zone);
    if (micros.isEmpty()) {
      throw PennonException.invalid("timestampAsOf must be a time, not '" + text + "'");
    }
    return new VersionChoice.Time((Long) micros.get());
  }

  /** Refuses an option that no scan would honour. */
  public static void checkRead(CaseInsensitiveStringMap options, boolean byPath) {
    for (String key : options.keySet()) {
      if (Stream.of(OF_LOADING, OF_STREAMS, OF_HISTORY, Set.of("path", BATCH_SIZE))
              .noneMatch(known -> known.contains(key))
          && !(byPath && key.startsWith(STORAGE))) {
        throw PennonException.invalid("there is no read option '" + key + "' for this table");
      }
    }
  }

  static void checkBatch(CaseInsensitiveStringMap options) {
    refuse(options, OF_STREAMS, "only a stream takes the option %s");
  }

  static void checkStream(CaseInsensitiveStringMap options) {
    refuse(options, OF_HISTORY, "a stream takes starting_version, and not the option %s");
  }

  public static void checkWrite(CaseInsensitiveStringMap options) {
    refuse(options, OF_HISTORY, "a write goes to the latest version; leave out the option %s");
  }

  private static void refuse(CaseInsensitiveStringMap options, Set<String> keys, String message) {
    for (String key : keys) {
      if (options.containsKey(key)) {
        throw PennonException.invalid(message.formatted(key));
      }
    }
  }

  static long positive(CaseInsensitiveStringMap options, String key, long otherwise) {
    String text = options.get(key);
    if (text != null && !text.matches("[1-9][0-9]{0,8}")) {
      throw PennonException.invalid(key + " must be a positive number, not '" + text + "'");
    }
    return text == null ? otherwise : Long.parseLong(text);
  }
}
