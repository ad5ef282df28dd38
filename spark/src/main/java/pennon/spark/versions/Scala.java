package pennon.spark.versions;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** Conversions between Java's collections and those of Scala 2.12 and 2.13 alike. */
@SuppressWarnings("deprecation") // What replaces JavaConverters is not in 2.12.
public final class Scala {
  private Scala() {}

  public static <T> scala.collection.immutable.Seq<T> seq(Collection<? extends T> items) {
    return scala.collection.JavaConverters.asScalaBuffer(new ArrayList<T>(items)).toList();
  }

  /** A copy that can be changed. */
  public static <T> List<T> list(scala.collection.Seq<? extends T> items) {
    return new ArrayList<>(scala.collection.JavaConverters.seqAsJavaList(items));
  }

  public static <K, V> scala.collection.immutable.Map<K, V> map(Map<K, V> entries) {
    var all = scala.collection.immutable.Map$.MODULE$.<K, V>empty();
    for (var entry : entries.entrySet()) {
      all = Members.call(all, "updated", entry.getKey(), entry.getValue());
    }
    return all;
  }

  public static <T> scala.collection.Iterator<T> iterator(Iterator<T> items) {
    return scala.collection.JavaConverters.asScalaIterator(items);
  }
}
