package pennon.spark.versions;

import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.codegen.Block;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeBlock;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeGenerator;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.catalyst.expressions.codegen.Inline;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import scala.collection.immutable.Seq;

/** An expression of one argument that is null where that is. */
public abstract class UnaryCall extends Expression
    implements CaseClass, Scala212.Tree<Expression>, Serializable {
  private static final long serialVersionUID = 1L;

  protected final Expression child;

  protected UnaryCall(Expression child) {
    this.child = child;
  }

  /** The result for an argument that is not null. */
  public abstract Object evaluate(Object argument);

  protected abstract Expression withChild(Expression child);

  public Expression child() {
    return child;
  }

  @Override
  public Seq<Expression> children() {
    return Scala.seq(List.of(child));
  }

  @Override
  public Expression withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<Expression> children) {
    return withChild(Scala.<Expression>list(children).get(0));
  }

  /** For Scala 2.12. */
  public TreeNode<?> withNewChildrenInternal(scala.collection.IndexedSeq<Expression> children) {
    return withChild(Scala.<Expression>list(children).get(0));
  }

  @Override
  public boolean nullIntolerant() {
    return true;
  }

  @Override
  public Object eval(InternalRow row) {
    Object argument = child.eval(row);
    return argument == null ? null : evaluate(argument);
  }

  @Override
  public ExprCode doGenCode(CodegenContext context, ExprCode code) {
    String call = context.addReferenceObj("call", this, UnaryCall.class.getName());
    ExprCode argument = child.genCode(context);
    String source =
        """
        %1$s
        boolean %2$s = %3$s;
        %4$s %5$s = %6$s;
        if (!%2$s) {
          %5$s = (%7$s) %8$s.evaluate(%9$s);
          %10$s
        }
        """
            .formatted(
                argument.code(),
                code.isNull(),
                argument.isNull(),
                CodeGenerator.javaType(dataType()),
                code.value(),
                CodeGenerator.defaultValue(dataType(), false),
                CodeGenerator.boxedType(dataType()),
                call,
                argument.value(),
                CodeGenerator.isPrimitiveType(dataType())
                    ? ""
                    : code.isNull() + " = " + code.value() + " == null;");
    Block block = Members.make(CodeBlock.class, List.of("", ""), List.of(new Inline(source)));
    return code.copy(block, code.isNull(), code.value());
  }

  @Override
  public scala.collection.Iterator<Object> stringArgs() {
    return Scala.iterator(List.<Object>of(child).iterator());
  }

  @Override
  public boolean equals(Object other) {
    return hasSameArguments(other);
  }

  @Override
  public int hashCode() {
    return Objects.hash(child, prettyName());
  }
}
