package pennon.spark.blob;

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
import scala.collection.immutable.Seq;

/** An expression of one argument that is null where that is. Public for Spark's generated code. */
public abstract class UnaryCall extends Expression implements CaseClass, Serializable {
  private static final long serialVersionUID = 1L;

  final Expression child;

  UnaryCall(Expression child) {
    this.child = child;
  }

  /** The result for an argument that is not null. */
  public abstract Object evaluate(Object argument);

  Expression child() {
    return child;
  }

  @Override
  public Seq<Expression> children() {
    return ScalaCollections.seq(List.of(child));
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
                argument.value());
    Block block =
        new CodeBlock(
            ScalaCollections.seq(List.of("", "")),
            ScalaCollections.seq(List.of(new Inline(source))));
    return code.copy(block, code.isNull(), code.value());
  }

  @Override
  public scala.collection.Iterator<Object> stringArgs() {
    return ScalaCollections.<Object>seq(List.of(child)).iterator();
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
