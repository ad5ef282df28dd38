package pennon.spark.read;

import java.time.LocalDate;
import java.time.LocalTime;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DoubleType;
import org.apache.spark.sql.types.FloatType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.TimestampNTZType;
import org.apache.spark.sql.types.TimestampType;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;

/**
 * Spark's predicates as Pennon's SQL. Only those that mean exactly the same in both are translated:
 * tests of a stored field against literals of its own type, and their combinations.
 */
public final class FilterText {
  /** Unwinds a translation that has met something it cannot say. */
  private static final class Inexact extends Exception {
    private static final long serialVersionUID = 1L;
  }

  private record Field(String sql, DataType type) {}

  private static final Map<String, String> MIRRORED =
      Map.of("<", ">", "<=", ">=", ">", "<", ">=", "<=");
  private static final long FIRST_DAY = LocalDate.of(1, 1, 2).toEpochDay();
  private static final long LAST_DAY = LocalDate.of(9999, 12, 30).toEpochDay();

  private final StructType schema;
  private final Snapshot.Description table;

  public FilterText(StructType schema, Snapshot.Description table) {
    this.schema = schema;
    this.table = table;
  }

  /** The conjunction of predicates, if every one can be translated and Rust accepts the whole. */
  public Optional<String> translate(Predicate... predicates) {
    try {
      StringJoiner all = new StringJoiner(" AND ").setEmptyValue("true");
      for (Predicate predicate : predicates) {
        all.add(condition(predicate));
      }
      return Optional.of(all.toString())
          .filter(sql -> Native.call(new Request.AcceptsFilter(table.snapshot(), sql)));
    } catch (Inexact e) {
      return Optional.empty();
    }
  }

  private String condition(Expression expression) throws Inexact {
    if (!(expression instanceof Predicate predicate)) {
      throw new Inexact();
    }
    String name = predicate.name();
    Expression[] parts = predicate.children();
    String sql =
        switch (name) {
          case "ALWAYS_TRUE" -> "true";
          case "ALWAYS_FALSE" -> "false";
          case "AND", "OR" -> condition(parts[0]) + " " + name + " " + condition(parts[1]);
          case "NOT" -> "NOT " + condition(parts[0]);
          case "IS_NULL", "IS_NOT_NULL" -> field(parts[0]).sql() + " " + name.replace('_', ' ');
          case "=", "<>", "<=>", "<", "<=", ">", ">=" ->
              parts[0] instanceof Literal
                  ? comparison(field(parts[1]), MIRRORED.getOrDefault(name, name), parts[0])
                  : comparison(field(parts[0]), name, parts[1]);
          case "IN" -> membership(field(parts[0]), Arrays.copyOfRange(parts, 1, parts.length));
          case "STARTS_WITH", "ENDS_WITH", "CONTAINS" -> search(name, field(parts[0]), parts[1]);
          default -> throw new Inexact();
        };
    return "(" + sql + ")";
  }

  private static String comparison(Field field, String operator, Expression operand)
      throws Inexact {
    Object value = value(field, operand);
    if (value != null && isTimestamp(field.type())) {
      return timeComparison(field, operator, (Long) value);
    }
    String spelled = operator.equals("<=>") ? "IS NOT DISTINCT FROM" : operator;
    return field.sql() + " " + spelled + " " + literal(field.type(), value);
  }

  /** Spark sees nanoseconds rounded down, so each of its values stands for a whole microsecond. */
  private static String timeComparison(Field field, String operator, long micros) throws Inexact {
    String notBefore = field.sql() + " >= " + literal(field.type(), micros);
    String notAfter = field.sql() + " < " + literal(field.type(), micros + 1);
    String equal = notBefore + " AND " + notAfter;
    return switch (operator) {
      case ">=" -> notBefore;
      case "<=" -> notAfter;
      case "<" -> field.sql() + " < " + literal(field.type(), micros);
      case ">" -> field.sql() + " >= " + literal(field.type(), micros + 1);
      case "=" -> equal;
      case "<>" -> "NOT (" + equal + ")";
      default -> field.sql() + " IS NOT NULL AND " + equal;
    };
  }

  private static String membership(Field field, Expression[] items) throws Inexact {
    // Spark's own IN tells -0.0 from 0.0 in a long list, and not in a short one.
    boolean floating = field.type() instanceof FloatType || field.type() instanceof DoubleType;
    if (items.length == 0 || floating) {
      throw new Inexact();
    }
    boolean time = isTimestamp(field.type());
    StringJoiner sql =
        time ? new StringJoiner(" OR ") : new StringJoiner(", ", field.sql() + " IN (", ")");
    for (Expression item : items) {
      sql.add(time ? comparison(field, "=", item) : literal(field.type(), value(field, item)));
    }
    return sql.toString();
  }

  private static String search(String function, Field field, Expression operand) throws Inexact {
    if (!(field.type() instanceof StringType)) {
      throw new Inexact();
    }
    String text = literal(field.type(), value(field, operand));
    return function.toLowerCase(Locale.ROOT) + "(" + field.sql() + ", " + text + ")";
  }

  private Field field(Expression expression) throws Inexact {
    if (!(expression instanceof NamedReference reference)) {
      throw new Inexact();
    }
    List<String> path = List.of(reference.fieldNames());
    DataType type = schema;
    for (String name : path) {
      if (!(type instanceof StructType struct) || struct.getFieldIndex(name).isEmpty()) {
        throw new Inexact();
      }
      type = struct.apply(name).dataType();
    }
    if (table.inexact().contains(path)) {
      throw new Inexact();
    }
    return new Field(
        path.stream().map(name -> quote(name, "`")).collect(Collectors.joining(".")), type);
  }

  /** A literal of another type, a collated string for one, would need Spark's rules. */
  private static Object value(Field field, Expression operand) throws Inexact {
    if (operand instanceof Literal<?> literal && literal.dataType().equals(field.type())) {
      return literal.value();
    }
    throw new Inexact();
  }

  private static String literal(DataType type, Object value) throws Inexact {
    if (value == null) {
      return "NULL";
    }
    return switch (type.typeName().replaceAll("\\(.*", "")) {
      case "boolean", "byte", "short", "integer", "long" -> value.toString();
      case "float" -> "CAST('" + value + "' AS FLOAT)";
      case "double" -> "CAST('" + value + "' AS DOUBLE)";
      case "decimal" -> ((Decimal) value).toJavaBigDecimal().toPlainString();
      case "string" -> text((UTF8String) value);
      case "binary" -> "X'" + HexFormat.of().formatHex((byte[]) value) + "'";
      case "date" -> "DATE '" + day((Integer) value) + "'";
      case "timestamp" -> "TIMESTAMP '" + time((Long) value) + "Z'";
      case "timestamp_ntz" -> "TIMESTAMP '" + time((Long) value) + "'";
      default -> throw new Inexact();
    };
  }

  private static String text(UTF8String value) throws Inexact {
    if (!value.isValid()) {
      throw new Inexact();
    }
    return quote(value.toString(), "'");
  }

  private static LocalDate day(long days) throws Inexact {
    if (days < FIRST_DAY || days > LAST_DAY) {
      throw new Inexact();
    }
    return LocalDate.ofEpochDay(days);
  }

  private static String time(long micros) throws Inexact {
    long perDay = TimeUnit.DAYS.toMicros(1);
    LocalTime time = LocalTime.ofNanoOfDay(Math.floorMod(micros, perDay) * 1000);
    return day(Math.floorDiv(micros, perDay))
        + "T"
        + java.time.format.DateTimeFormatter.ISO_LOCAL_TIME.format(time);
  }

  private static boolean isTimestamp(DataType type) {
    return type instanceof TimestampType || type instanceof TimestampNTZType;
  }

  private static String quote(String text, String mark) {
    return mark + text.replace(mark, mark + mark) + mark;
  }
}
