package pennon.spark.search;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedArgumentExpression;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import pennon.spark.PennonException;

/** The arguments of a call, each taken once by its name. */
final class Arguments {
  /** lance-spark's other names for some. */
  private static final Map<String, String> ALIASES =
      Map.of(
          "k",
          "num_results",
          "limit",
          "num_results",
          "search_query",
          "query",
          "num_candidates",
          "candidates",
          "candidate_count",
          "candidates");

  private final String function;
  private final Map<String, Expression> given = new TreeMap<>();

  Arguments(String function, List<String> positions, List<Expression> arguments) {
    this.function = function;
    for (int i = 0; i < arguments.size(); i++) {
      if (arguments.get(i) instanceof NamedArgumentExpression named) {
        put(named.key().toLowerCase(Locale.ROOT), named.value());
      } else if (i < positions.size()) {
        put(positions.get(i), arguments.get(i));
      } else {
        throw error("takes " + String.join(", ", positions) + " by position, and the rest by name");
      }
    }
  }

  private void put(String name, Expression value) {
    String own = ALIASES.getOrDefault(name, name);
    if (given.put(own, value) != null) {
      throw error("is given " + own + " twice");
    }
  }

  PennonException error(String problem) {
    return PennonException.invalid(function + " " + problem);
  }

  Expression required(String name) {
    return Optional.ofNullable(given.remove(name))
        .orElseThrow(() -> error("needs the argument " + name));
  }

  private Object constant(String name, Expression value) {
    Object own = value.foldable() ? value.eval(null) : null;
    if (own == null) {
      throw error("needs a constant for " + name + ", which is not null");
    }
    return own;
  }

  Optional<String> text(String name) {
    Expression value = given.remove(name);
    if (value != null
        && !(value.dataType() instanceof StringType
            || value.dataType() instanceof NumericType
            || value.dataType() instanceof BooleanType)) {
      throw error("cannot take " + value.dataType().sql() + " for " + name);
    }
    return Optional.ofNullable(value).map(it -> constant(name, it).toString());
  }

  Optional<List<String>> texts(String name) {
    Expression value = given.remove(name);
    if (value == null) {
      return Optional.empty();
    } else if (value.dataType() instanceof StringType) {
      return Optional.of(List.of(constant(name, value).toString()));
    } else if (value.dataType() instanceof ArrayType array
        && array.elementType() instanceof StringType) {
      ArrayData items = (ArrayData) constant(name, value);
      return Optional.of(
          IntStream.range(0, items.numElements())
              .mapToObj(i -> String.valueOf(items.getUTF8String(i)))
              .toList());
    }
    throw error("needs an array of strings for " + name);
  }

  /** Those that have not been taken. */
  Map<String, String> rest() {
    Map<String, String> rest = new TreeMap<>();
    List.copyOf(given.keySet()).forEach(name -> rest.put(name, text(name).orElseThrow()));
    return rest;
  }
}
