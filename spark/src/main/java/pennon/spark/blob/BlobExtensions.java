package pennon.spark.blob;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.ColumnarRule;
import org.apache.spark.sql.execution.SparkPlan;
import scala.Function1;
import scala.Tuple3;
import scala.collection.immutable.Seq;

/** Gives a session the blob functions, and the rules in the order in which they must run. */
public final class BlobExtensions {
  private BlobExtensions() {}

  public static void addTo(SparkSessionExtensions extensions) {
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
  }
}
