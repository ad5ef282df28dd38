package pennon.spark.read;

import java.math.BigInteger;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.AtomicType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.DoubleType;
import org.apache.spark.sql.types.FloatType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.bridge.Condition;
import pennon.spark.bridge.Condition.Comparison;
import pennon.spark.bridge.Literals;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;

/**
 * Spark's predicates as {@link Condition}s. Only those that mean exactly the same to both are
 * translated: tests of a stored field against literals of its own type, and their combinations.
 */
public final class PushableFilters {
  /** Unwinds a translation that has met something that is left to Spark. */
  private static final class NotPushable extends Exception {
    private static final long serialVersionUID = 1L;
  }

  private record Field(List<String> path, DataType type) {}

  private static final Map<String, String> MIRRORED =
      Map.of("<", ">", "<=", ">=", ">", "<", ">=", "<=");
  private static final Map<String, Comparison> COMPARISONS =
      Map.of(
          "=", Comparison.EQUAL,
          "<>", Comparison.NOT_EQUAL,
          "<=>", Comparison.SAME,
          "<", Comparison.LESS,
          "<=", Comparison.LESS_OR_EQUAL,
          ">", Comparison.GREATER,
          ">=", Comparison.GREATER_OR_EQUAL);

  private final StructType schema;
  private final Snapshot.Description table;

  public PushableFilters(StructType schema, Snapshot.Description table) {
    this.schema = schema;
    this.table = table;
  }

  /** The conjunction of predicates, if every one can be translated and Rust accepts the whole. */
  public Optional<Condition> translate(Predicate... predicates) {
    try {
      Condition all = new Condition.And(terms("AND", predicates, 1));
      return Optional.of(all)
          .filter(it -> Native.call(new Request.AcceptsFilter(table.snapshot(), it)));
    } catch (NotPushable e) {
      return Optional.empty();
    }
  }

  /** The path of a field whose stored values are in the order of those that Spark is shown. */
  Optional<List<String>> orderedField(Expression expression) {
    try {
      Field field = field(expression, table.struct());
      return Optional.of(field.path()).filter(path -> field.type() instanceof AtomicType);
    } catch (NotPushable e) {
      return Optional.empty();
    }
  }

  /** Whether values that differ as they are stored can tie in Spark. */
  boolean isRounded(List<String> path) {
    return table.rounded().contains(path.get(0));
  }

  /** The terms of a whole chain of one junction, which Spark nests in pairs, from left to right. */
  private List<Condition> terms(String junction, Expression[] parts, int depth) throws NotPushable {
    List<Condition> terms = new ArrayList<>();
    Deque<Expression> pending = new ArrayDeque<>(Arrays.asList(parts));
    while (!pending.isEmpty()) {
      Expression next = pending.pop();
      if (next instanceof Predicate link && link.name().equals(junction)) {
        Expression[] sides = link.children();
        for (int at = sides.length - 1; at >= 0; at--) {
          pending.push(sides[at]);
        }
      } else {
        terms.add(condition(next, depth + 1));
      }
    }
    return terms;
  }

  private Condition condition(Expression expression, int depth) throws NotPushable {
    if (!(expression instanceof Predicate predicate) || depth > Condition.MAX_DEPTH) {
      throw new NotPushable();
    }
    String name = predicate.name();
    Expression[] parts = predicate.children();
    return switch (name) {
      case "ALWAYS_TRUE" -> new Condition.And(List.of());
      case "ALWAYS_FALSE" -> new Condition.Or(List.of());
      case "AND" -> new Condition.And(terms(name, parts, depth));
      case "OR" -> new Condition.Or(terms(name, parts, depth));
      case "NOT" -> new Condition.Not(condition(parts[0], depth + 1));
      case "IS_NULL" -> new Condition.IsNull(field(parts[0]).path());
      case "IS_NOT_NULL" -> new Condition.Not(new Condition.IsNull(field(parts[0]).path()));
      case "=", "<>", "<=>", "<", "<=", ">", ">=" ->
          parts[0] instanceof Literal
              ? compare(
                  field(parts[1]), COMPARISONS.get(MIRRORED.getOrDefault(name, name)), parts[0])
              : compare(field(parts[0]), COMPARISONS.get(name), parts[1]);
      case "IN" -> membership(field(parts[0]), Arrays.copyOfRange(parts, 1, parts.length));
      case "STARTS_WITH", "ENDS_WITH", "CONTAINS" ->
          search(field(parts[0]), Comparison.valueOf(name), parts[1]);
      default -> throw new NotPushable();
    };
  }

  private static Condition compare(Field field, Comparison how, Expression operand)
      throws NotPushable {
    return new Condition.Compare(field.path(), how, literals(field.type(), operand));
  }

  private static Condition membership(Field field, Expression[] items) throws NotPushable {
    // Spark's own IN tells -0.0 from 0.0 in a long list, and not in a short one.
    boolean floating = field.type() instanceof FloatType || field.type() instanceof DoubleType;
    if (items.length == 0 || floating) {
      throw new NotPushable();
    }
    return new Condition.In(field.path(), literals(field.type(), items));
  }

  private static Condition search(Field field, Comparison how, Expression operand)
      throws NotPushable {
    if (!(field.type() instanceof StringType)) {
      throw new NotPushable();
    }
    return compare(field, how, operand);
  }

  private Field field(Expression expression) throws NotPushable {
    return field(expression, schema);
  }

  private Field field(Expression expression, StructType columns) throws NotPushable {
    if (!(expression instanceof NamedReference reference)) {
      throw new NotPushable();
    }
    List<String> path = List.of(reference.fieldNames());
    DataType type = columns;
    for (String name : path) {
      if (!(type instanceof StructType struct) || struct.getFieldIndex(name).isEmpty()) {
        throw new NotPushable();
      }
      type = struct.apply(name).dataType();
    }
    if (table.inexact().contains(path)) {
      throw new NotPushable();
    }
    return new Field(path, type);
  }

  private static Literals literals(DataType type, Expression... operands) throws NotPushable {
    List<Object> values = new ArrayList<>(operands.length);
    for (Expression operand : operands) {
      values.add(value(type, operand));
    }
    if (type instanceof DecimalType decimal) {
      Function<Decimal, BigInteger> unscaled =
          it -> it.toJavaBigDecimal().setScale(decimal.scale()).unscaledValue();
      return new Literals.Decimals(
          each(values, Decimal.class, unscaled), decimal.precision(), decimal.scale());
    }
    return switch (type.typeName()) {
      case "boolean" -> new Literals.Booleans(each(values, Boolean.class, it -> it));
      case "byte", "short", "integer", "long" ->
          new Literals.Integers(each(values, Number.class, Number::longValue));
      case "float" -> new Literals.Floats(each(values, Float.class, Float::floatToIntBits));
      case "double" -> new Literals.Doubles(each(values, Double.class, Double::doubleToLongBits));
      case "string" -> new Literals.Strings(each(values, UTF8String.class, UTF8String::toString));
      case "binary" -> new Literals.Binaries(each(values, byte[].class, HexFormat.of()::formatHex));
      case "date" -> new Literals.Dates(each(values, Integer.class, it -> it));
      case "timestamp", "timestamp_ntz" ->
          new Literals.Timestamps(each(values, Long.class, it -> it));
      default -> throw new NotPushable();
    };
  }

  /**
   * A literal of another type, a collated string for one, would need Spark's rules. So would a
   * string that is not UTF-8.
   */
  private static Object value(DataType type, Expression operand) throws NotPushable {
    if (!(operand instanceof Literal<?> literal)
        || !literal.dataType().equals(type)
        || literal.value() instanceof UTF8String text
            && !UTF8String.fromString(text.toString()).equals(text)) {
      throw new NotPushable();
    }
    return literal.value();
  }

  private static <V, R> List<R> each(List<Object> values, Class<V> kind, Function<V, R> convert) {
    return values.stream().map(it -> it == null ? null : convert.apply(kind.cast(it))).toList();
  }
}
