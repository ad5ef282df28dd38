package pennon.spark.blob;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.CreateNamedStruct;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.ExtractValue;
import org.apache.spark.sql.catalyst.expressions.GetArrayStructFields;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.HigherOrderFunction;
import org.apache.spark.sql.catalyst.expressions.Inline;
import org.apache.spark.sql.catalyst.expressions.LambdaFunction;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.expressions.UserDefinedExpression;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.ObjectType;
import org.apache.spark.sql.types.StringType;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.Trees;
import pennon.spark.versions.UnaryCall;

/**
 * Keeps references out of sight.
 *
 * <p>Two blobs can have equal descriptors. So a scan puts a reference in each one's {@code
 * blob_uri}, and from there on it is an ordinary value, which every operator and cache carries and
 * compares rightly. This rule puts the true URI back where an expression or a user's program would
 * see it, and {@link RevealUrisInResult} does so at the end.
 */
final class RevealUrisWhereSeen extends Rule<LogicalPlan> {
  private static final int URI = 4;

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    boolean hasBlobs =
        Trees.nodes(plan)
            .anyMatch(node -> BlobPlans.givesBlobs(node) || BlobMode.LAZY.isWithin(node.schema()));
    return hasBlobs ? Trees.rewrite(plan, RevealUrisWhereSeen::rewrite) : plan;
  }

  private static LogicalPlan rewrite(LogicalPlan node) {
    if (!BlobPlans.handsOutRows(node)) {
      return node instanceof Command ? node : node.mapExpressions(RevealUrisWhereSeen::rewrite);
    }
    Map<ExprId, Attribute> shown = new HashMap<>();
    LogicalPlan changed =
        node.mapChildren(
            child -> {
              LogicalPlan revealed = BlobPlans.revealed(child);
              List<Attribute> hidden = Trees.output(child), seen = Trees.output(revealed);
              for (int i = 0; i < hidden.size(); i++) {
                shown.put(hidden.get(i).exprId(), seen.get(i));
              }
              return revealed;
            });
    return changed.mapExpressions(expression -> BlobPlans.over(shown, expression));
  }

  private static Expression rewrite(Expression tree) {
    if (tree instanceof CreateNamedStruct && BlobMode.DESCRIPTOR.isForm(tree.dataType())) {
      // Spark puts a struct together anew to fit a table, and it stays the same blob.
      List<Expression> parts = Trees.children(tree);
      Expression uri = parts.get(parts.size() - 1);
      return tree.mapChildren(part -> part == uri ? keepingReference(part) : rewrite(part));
    }
    Expression expression = tree.mapChildren(RevealUrisWhereSeen::rewrite);
    if (isUri(expression)) {
      return new RevealBlobUris(expression);
    }
    return Trees.children(expression).stream().anyMatch(BlobPlans::holdsBlobs)
            && looksInside(expression)
        ? expression.mapChildren(
            child -> BlobPlans.holdsBlobs(child) ? new RevealBlobUris(child) : child)
        : expression;
  }

  private static Expression keepingReference(Expression uri) {
    if (uri instanceof Cast || uri instanceof Alias) {
      return uri.mapChildren(RevealUrisWhereSeen::keepingReference);
    }
    return isUri(uri) ? uri.mapChildren(RevealUrisWhereSeen::rewrite) : rewrite(uri);
  }

  private static boolean isUri(Expression expression) {
    if (expression instanceof GetStructField field) {
      return field.ordinal() == URI && BlobMode.isBlob(field.child().dataType());
    }
    return expression instanceof GetArrayStructFields fields
        && fields.ordinal() == URI
        && BlobMode.isBlob(((ArrayType) fields.child().dataType()).elementType());
  }

  /** Whether the text of a blob among the arguments can come out as anything but a blob. */
  private static boolean looksInside(Expression expression) {
    if (expression instanceof UserDefinedExpression) {
      return true;
    } else if (expression instanceof Inline rows) {
      return BlobMode.DESCRIPTOR.isForm(rows.elementSchema());
    }
    // These pass their arguments on to other expressions, or take just a part of them.
    boolean passesOn =
        expression instanceof UnaryCall
            || expression instanceof ExtractValue
            || expression instanceof HigherOrderFunction
            || expression instanceof LambdaFunction
            || expression instanceof SubqueryExpression
            || BlobPlans.isTypeless(expression)
            || expression.nodeName().equals("With");
    return !passesOn
        && !BlobPlans.holdsBlobs(expression)
        && expression.dataType().existsRecursively(RevealUrisWhereSeen::canHoldText);
  }

  private static boolean canHoldText(DataType type) {
    return type instanceof StringType
        || type instanceof BinaryType
        || type.typeName().equals("variant")
        || type instanceof ObjectType;
  }
}
