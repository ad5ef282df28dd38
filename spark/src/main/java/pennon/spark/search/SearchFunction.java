package pennon.spark.search;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.expressions.CreateNamedStruct;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Inline;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.OneRowRelation;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.IntegerType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.apache.spark.unsafe.types.UTF8String;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.SearchQuery;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.NamedTables;
import pennon.spark.read.RowNumber;
import pennon.spark.read.TableOptions;
import pennon.spark.versions.Functions;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;
import scala.Option;

/**
 * The table functions. Each is a {@link SearchCall} whose rows are generated, so that in a lateral
 * join the query may be a column, and every task searches for its own rows.
 */
public enum SearchFunction {
  VECTOR_SEARCH("the rows nearest to a vector", "query_vector"),
  SEARCH("the rows that best match a text", "query"),
  HYBRID_SEARCH("the best rows by both a vector and a text", "query_vector", "query");

  private final String function = name().toLowerCase(Locale.ROOT);
  private final String result;
  private final List<String> queries;

  SearchFunction(String result, String... queries) {
    this.result = result;
    this.queries = List.of(queries);
  }

  public static void addTo(SparkSessionExtensions extensions) {
    for (SearchFunction it : values()) {
      String usage =
          "_FUNC_(" + String.join(", ", it.positions()) + ", ...) - Returns " + it.result + ".";
      Functions.addTable(extensions, it.function, usage, it::plan);
    }
    extensions.injectPlanNormalizationRule(session -> new KeepUnmatchedRows());
    extensions.injectPreCBORule(session -> new PruneSearches());
  }

  private List<String> positions() {
    return Stream.of(List.of("table"), queries, List.of("num_results"))
        .flatMap(List::stream)
        .toList();
  }

  private LogicalPlan plan(List<Expression> given) {
    var arguments = new Arguments(function, positions(), given);
    String name =
        arguments.text("table").orElseThrow(() -> arguments.error("needs the name of a table"));
    Map<String, String> loading = new TreeMap<>();
    TableOptions.OF_LOADING.forEach(
        key -> arguments.text(key).ifPresent(value -> loading.put(key, value)));
    LanceTable table =
        NamedTables.require(SparkSession.active(), name)
            .loadedWith(new CaseInsensitiveStringMap(loading));
    Expression input = input(arguments);
    List<String> names = new ArrayList<>(arguments.texts("columns").orElse(List.of("*")));
    if (arguments.text("with_row_id").filter("true"::equals).isPresent()
        && !names.contains(RowNumber.ID.name())) {
      names.add(RowNumber.ID.name());
    }
    List<String> searched =
        this == VECTOR_SEARCH ? List.of() : arguments.texts("search_columns").orElse(List.of());
    var query =
        new SearchQuery(table.snapshot(), input.dataType().json(), searched, arguments.rest());
    StructType columns =
        columns(
            table,
            names,
            (StructType) DataType.fromJson(Native.call(new Request.DescribeSearch(query))));
    var call = new SearchCall(input, new SearchCall.Terms(table.description(), query, columns));
    return Members.make(
        Generate.class,
        new Inline(call),
        List.of(),
        false,
        Option.empty(),
        Trees.attributes(columns),
        new OneRowRelation());
  }

  private Expression input(Arguments arguments) {
    List<Expression> parts = new ArrayList<>();
    for (String name : queries) {
      Expression value = arguments.required(name);
      boolean isText = name.equals("query");
      if (isText ? !(value.dataType() instanceof StringType) : !isVector(value.dataType(), 2)) {
        throw arguments.error(
            "needs "
                + (isText ? "a string" : "an array of numbers")
                + " for "
                + name
                + ", not "
                + value.dataType().sql());
      }
      parts.addAll(
          List.of(
              new Literal(UTF8String.fromString(isText ? "text" : "vector"), DataTypes.StringType),
              value));
    }
    return Members.make(CreateNamedStruct.class, parts);
  }

  private static boolean isVector(DataType type, int levels) {
    return levels > 0
        && type instanceof ArrayType array
        && (array.elementType() instanceof NumericType
            || isVector(array.elementType(), levels - 1));
  }

  /** The columns that are named, after a batch's {@code query_index} and before the scores. */
  private StructType columns(LanceTable table, List<String> names, StructType added) {
    List<StructField> known = new ArrayList<>(List.of(table.struct().fields()));
    Stream.of(table.metadataColumns())
        .forEach(it -> known.add(DataTypes.createStructField(it.name(), it.dataType(), false)));
    known.addAll(List.of(added.fields()));
    Set<StructField> all = new LinkedHashSet<>();
    Stream.of(added.fields()).filter(it -> it.dataType() instanceof IntegerType).forEach(all::add);
    for (String name : names) {
      all.addAll(
          name.equals("*")
              ? List.of(table.struct().fields())
              : List.of(NamedTables.column(table, known, name)));
    }
    all.addAll(List.of(added.fields()));
    return new StructType(all.toArray(StructField[]::new));
  }
}
