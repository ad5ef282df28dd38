package pennon.spark.blob;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.ConditionalExpression;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.LambdaFunction;
import org.apache.spark.sql.catalyst.expressions.Or;
import org.apache.spark.sql.catalyst.expressions.TryEval;
import org.apache.spark.sql.types.Metadata;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;

/** Takes the calls of {@code lance_blob} out of expressions, to be evaluated ahead of them. */
final class HoistedBlobCalls {
  private final Map<Expression, Alias> found = new LinkedHashMap<>();

  static boolean areIn(Expression expression) {
    return expression.exists(e -> e instanceof BlobCall call && call.fetches());
  }

  /** Leaves a call that a condition guards, since its blob may not be wanted, or not be there. */
  Expression hoist(Expression expression) {
    if (expression instanceof BlobCall call && call.fetches() && call.deterministic()) {
      return found
          .computeIfAbsent(
              call.canonicalized(), key -> Trees.alias(call, "bytes", Metadata.empty()))
          .toAttribute();
    }
    if (expression instanceof LambdaFunction || expression instanceof TryEval) {
      return expression;
    }
    if (expression instanceof ConditionalExpression
        || expression instanceof And
        || expression instanceof Or) {
      List<Expression> children = Trees.children(expression);
      children.set(0, hoist(children.get(0)));
      return Members.call(expression, "withNewChildren", children);
    }
    return expression.mapChildren(this::hoist);
  }

  boolean isEmpty() {
    return found.isEmpty();
  }

  List<Alias> aliases() {
    return List.copyOf(found.values());
  }
}
