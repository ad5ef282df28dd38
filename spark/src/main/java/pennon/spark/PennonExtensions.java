package pennon.spark;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import pennon.spark.blob.BlobExtensions;
import pennon.spark.search.SearchFunction;
import pennon.spark.sql.SqlExtensions;
import pennon.spark.versions.SparkVersions;
import scala.runtime.BoxedUnit;

/** Adds the functions for blobs and for search, the statements for upkeep, and their rules. */
public final class PennonExtensions implements SparkSessionExtensionsProvider {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    SparkVersions.check();
    SqlExtensions.addTo(extensions);
    SearchFunction.addTo(extensions);
    BlobExtensions.addTo(extensions);
    return BoxedUnit.UNIT;
  }
}
