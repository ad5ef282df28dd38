package pennon.spark;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import pennon.spark.blob.BlobExtensions;
import scala.runtime.BoxedUnit;

/** Adds {@code lance_blob} and {@code lance_blob_size}, and the rules for blobs in a plan. */
public final class PennonExtensions implements SparkSessionExtensionsProvider {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    BlobExtensions.addTo(extensions);
    return BoxedUnit.UNIT;
  }
}
