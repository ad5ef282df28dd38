package pennon.spark.blob;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/** Conversions between Java's collections and those of Spark's Scala classes. */
final class ScalaCollections {
  private ScalaCollections() {}

  static <T> Seq<T> seq(Collection<? extends T> items) {
    return CollectionConverters.asScala(new ArrayList<T>(items)).toList();
  }

  /** A copy that can be changed. */
  static <T> List<T> list(scala.collection.Seq<? extends T> items) {
    return new ArrayList<>(CollectionConverters.asJava(items));
  }

  static <K, V> scala.collection.immutable.Map<K, V> map(Map<K, V> entries) {
    return scala.collection.immutable.Map.from(CollectionConverters.asScala(entries));
  }
}
