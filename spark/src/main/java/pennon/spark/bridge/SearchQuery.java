package pennon.spark.bridge;

import java.io.Serializable;
import java.util.List;
import java.util.Map;

/**
 * A search, but for what it looks for.
 *
 * @param input the type of that in Spark's JSON: a struct of a {@code vector}, a {@code text} or
 *     both
 */
public record SearchQuery(
    Snapshot snapshot, String input, List<String> textColumns, Map<String, String> options)
    implements Serializable {}
