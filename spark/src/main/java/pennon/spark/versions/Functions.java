package pennon.spark.versions;

import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import scala.Function1;
import scala.Tuple3;

/** Adds functions, whose builders take a {@code Seq}. */
public final class Functions {
  private Functions() {}

  public static void addScalar(
      SparkSessionExtensions extensions,
      String name,
      String usage,
      Function<List<Expression>, Expression> builder) {
    extensions.injectFunction(described(name, usage, builder));
  }

  public static void addTable(
      SparkSessionExtensions extensions,
      String name,
      String usage,
      Function<List<Expression>, LogicalPlan> builder) {
    extensions.injectTableFunction(described(name, usage, builder));
  }

  @SuppressWarnings("unchecked")
  private static <S, R> Tuple3<FunctionIdentifier, ExpressionInfo, Function1<S, R>> described(
      String name, String usage, Function<List<Expression>, R> builder) {
    var info =
        new ExpressionInfo(
            Functions.class.getName(), null, name, usage, "", "", "", "", "", "", "");
    Function1<Object, R> own =
        arguments -> builder.apply(Scala.list((scala.collection.Seq<Expression>) arguments));
    return new Tuple3<>(FunctionIdentifier.apply(name), info, (Function1<S, R>) own);
  }
}
