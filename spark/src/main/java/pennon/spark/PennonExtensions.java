package pennon.spark;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.ColumnarRule;
import org.apache.spark.sql.execution.SparkPlan;
import scala.Function1;
import scala.Tuple3;
import scala.collection.immutable.Seq;
import scala.runtime.BoxedUnit;

/** Adds {@code lance_blob} and {@code lance_blob_size}, and the rules for blobs in a plan. */
public final class PennonExtensions implements SparkSessionExtensionsProvider {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    for (BlobCall.Part part : BlobCall.Part.values()) {
      var info =
          new ExpressionInfo(
              BlobCall.class.getName(),
              null,
              part.function,
              part.usage,
              "",
              "",
              "",
              "",
              "",
              "",
              "");
      Function1<Seq<Expression>, Expression> builder = arguments -> BlobCall.of(part, arguments);
      extensions.injectFunction(
          new Tuple3<>(FunctionIdentifier.apply(part.function), info, builder));
    }
    extensions.injectResolutionRule(session -> new AcceptBlobForms());
    extensions.injectPlanNormalizationRule(session -> new NameBlobSources());
    extensions.injectPlanNormalizationRule(session -> new RevealUrisWhereSeen());
    extensions.injectPreCBORule(session -> new RefuseBareDescriptors());
    extensions.injectPreCBORule(session -> new RevealUrisInResult());
    extensions.injectPreCBORule(session -> new DeferBlobFetches());
    extensions.injectColumnar(
        session ->
            new ColumnarRule() {
              @Override
              public Rule<SparkPlan> preColumnarTransitions() {
                return new BatchBlobFetches();
              }
            });
    return BoxedUnit.UNIT;
  }
}
