package pennon.spark.blob;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.ColumnarRule;
import org.apache.spark.sql.execution.SparkPlan;
import pennon.spark.versions.Functions;

/** Gives a session the blob functions, and the rules in the order in which they must run. */
public final class BlobExtensions {
  private BlobExtensions() {}

  public static void addTo(SparkSessionExtensions extensions) {
    for (BlobCall.Part part : BlobCall.Part.values()) {
      Functions.addScalar(
          extensions, part.function, part.usage, arguments -> BlobCall.of(part, arguments));
    }
    extensions.injectPlanNormalizationRule(session -> new NameBlobSources());
    extensions.injectPlanNormalizationRule(session -> new RevealUrisWhereSeen());
    extensions.injectPreCBORule(session -> new RefuseBareDescriptors());
    extensions.injectPreCBORule(session -> new RevealUrisInResult());
    extensions.injectPreCBORule(session -> new DeferBlobFetches());
    extensions.injectPreCBORule(session -> new SpreadInsertedRows());
    extensions.injectColumnar(
        session ->
            new ColumnarRule() {
              @Override
              public Rule<SparkPlan> preColumnarTransitions() {
                return new BatchBlobFetches();
              }
            });
  }
}
