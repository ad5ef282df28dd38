package pennon.spark;

import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.ArraysZip;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.CreateNamedStruct;
import org.apache.spark.sql.catalyst.expressions.ExplodeBase;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Generator;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.WindowSpecDefinition;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.SetOperation;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.UnionBase;
import org.apache.spark.sql.catalyst.plans.logical.Window;
import org.apache.spark.sql.catalyst.plans.logical.WithCTE;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.write.RowLevelOperationTable;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import scala.Option;
import scala.collection.immutable.Seq;

/**
 * Traces descriptors back to their scans, and carries a twin of each alongside it.
 *
 * <p>A descriptor does not say which table or row it is from. Its twin has the same type, and a
 * reference in place of {@code blob_uri}; so whatever a query does to the one, it can do to the
 * other. Where the trail ends, the descriptor is left as it is, and is refused when it is used.
 */
final class BlobTracer {
  /** Asks a scan for the twin of the column whose name follows. Rust has the same constant. */
  private static final String TWIN_PREFIX = "__references_of_";

  private final Map<ExprId, Attribute> twins = new HashMap<>();

  static Optional<LanceTable> tableOf(LogicalPlan node) {
    Table table = node instanceof DataSourceV2Relation relation ? relation.table() : null;
    table = table instanceof RowLevelOperationTable deleting ? deleting.table() : table;
    return table instanceof LanceTable lance ? Optional.of(lance) : Optional.empty();
  }

  static Alias alias(Expression value, String name, Metadata metadata) {
    return alias(value, name, metadata, NamedExpression.newExprId());
  }

  private static Alias alias(Expression value, String name, Metadata metadata, ExprId id) {
    Seq<String> none = Scala.seq(List.of());
    return new Alias(value, name, id, none, Option.apply(metadata), none);
  }

  private static AttributeReference attribute(String name, DataType type, boolean nullable) {
    return new AttributeReference(
        name, type, nullable, Metadata.empty(), NamedExpression.newExprId(), Scala.seq(List.of()));
  }

  /**
   * The expression that fills {@code blob_uri} of a descriptor that is put together field by field,
   * as Spark does when it fits a query to a table; otherwise null.
   */
  private static Expression rebuiltUri(Expression expression) {
    return expression instanceof CreateNamedStruct
            && BlobMode.DESCRIPTOR.isForm(expression.dataType())
        ? expression.children().last()
        : null;
  }

  /** The outermost parts of an expression that are, or hold, blobs. */
  private static Stream<Expression> blobsIn(Expression expression) {
    return holdsBlobs(expression)
        ? Stream.of(expression)
        : Scala.list(expression.children()).stream().flatMap(BlobTracer::blobsIn);
  }

  private Expression twinWithin(Expression expression) {
    return holdsBlobs(expression) ? twin(expression) : expression.mapChildren(this::twinWithin);
  }

  private static boolean holdsBlobs(Expression expression) {
    return !(expression instanceof WindowSpecDefinition)
        && BlobMode.DESCRIPTOR.isWithin(expression.dataType());
  }

  /** The columns whose descriptors can end up in an expression's value. */
  private static Stream<Attribute> origins(Expression expression) {
    if (!holdsBlobs(expression)) {
      return Stream.empty();
    }
    Expression uri = rebuiltUri(expression);
    if (uri != null) {
      return blobsIn(uri).flatMap(BlobTracer::origins);
    }
    return expression instanceof Attribute column
        ? Stream.of(column)
        : Scala.list(expression.children()).stream().flatMap(BlobTracer::origins);
  }

  /** An expression on twins. Its conditions still look at the descriptors themselves. */
  Expression twin(Expression expression) {
    if (!holdsBlobs(expression)) {
      return expression;
    }
    if (expression instanceof Attribute column) {
      return twins.getOrDefault(column.exprId(), column);
    }
    Expression uri = rebuiltUri(expression);
    Expression twin = expression.mapChildren(part -> part == uri ? twinWithin(part) : twin(part));
    return twin instanceof AggregateExpression f
        ? f.copy(
            f.aggregateFunction(),
            f.mode(),
            f.isDistinct(),
            f.filter(),
            NamedExpression.newExprId())
        : twin;
  }

  /** A plan that also puts out the twins that {@link #twin} needs for these expressions. */
  LogicalPlan trace(LogicalPlan plan, List<? extends Expression> expressions) {
    List<Attribute> wanted =
        expressions.stream()
            .flatMap(BlobTracer::origins)
            .filter(plan.outputSet()::contains)
            .distinct()
            .toList();
    if (wanted.isEmpty()) {
      return plan;
    }
    // Each step has a tracer of its own, as the sides of a union can use the same ids.
    BlobTracer below = new BlobTracer();
    LogicalPlan traced = below.step(plan, wanted);
    below.twins.values().removeIf(twin -> !traced.outputSet().contains(twin));
    twins.putAll(below.twins);
    return below.twins.isEmpty() ? plan : traced;
  }

  private LogicalPlan step(LogicalPlan plan, List<Attribute> wanted) {
    if (tableOf(plan).isPresent()) {
      return scan((DataSourceV2Relation) plan, wanted);
    } else if (plan instanceof Project project) {
      List<NamedExpression> columns = Scala.list(project.projectList());
      LogicalPlan child = extend(columns, project.child(), wanted);
      return new Project(Scala.seq(columns), child);
    } else if (plan instanceof Aggregate aggregate) {
      return aggregate(aggregate, wanted);
    } else if (plan instanceof Window window) {
      List<NamedExpression> columns = Scala.list(window.windowExpressions());
      LogicalPlan child = extend(columns, trace(window.child(), wanted), wanted);
      return window.copy(
          Scala.seq(columns), window.partitionSpec(), window.orderSpec(), child, window.hint());
    } else if (plan instanceof Union union) {
      return union(union, wanted);
    } else if (plan instanceof Generate generate) {
      return generate(generate, wanted);
    } else if (plan instanceof org.apache.spark.sql.catalyst.plans.logical.View view) {
      return trace(view.child(), wanted);
    } else if (plan instanceof WithCTE with) {
      return with.withNewPlan(trace(with.plan(), wanted));
    } else if (plan instanceof SetOperation || plan instanceof UnionBase) {
      return plan;
    }
    // Filters, joins, sorts, limits and the like pass on whatever columns they are given.
    return plan.mapChildren(child -> trace(child, wanted));
  }

  private LogicalPlan scan(DataSourceV2Relation scan, List<Attribute> wanted) {
    Map<String, AttributeReference> columns = new LinkedHashMap<>();
    Scala.list(scan.output()).forEach(column -> columns.put(column.name(), column));
    for (AttributeReference column : Scala.list(scan.output())) {
      if (isAmong(column, wanted) && !column.name().startsWith(TWIN_PREFIX)) {
        twins.put(
            column.exprId(),
            columns.computeIfAbsent(
                TWIN_PREFIX + column.name(),
                name -> attribute(name, column.dataType(), column.nullable())));
      }
    }
    return scan.copy(
        scan.table(),
        Scala.seq(columns.values()),
        scan.catalog(),
        scan.identifier(),
        scan.options(),
        scan.timeTravelSpec());
  }

  private static boolean isAmong(NamedExpression column, List<Attribute> wanted) {
    return wanted.stream().anyMatch(other -> other.exprId().equals(column.exprId()));
  }

  /** Adds the twins of the wanted columns to a list, and returns the child that they need. */
  private LogicalPlan extend(
      List<NamedExpression> columns, LogicalPlan child, List<Attribute> wanted) {
    List<NamedExpression> chosen = columns.stream().filter(c -> isAmong(c, wanted)).toList();
    LogicalPlan traced = trace(child, chosen.stream().map(Expression.class::cast).toList());
    for (NamedExpression column : chosen) {
      if (column instanceof Alias named) {
        Alias added = alias(twin(named.child()), "references", Metadata.empty());
        columns.add(added);
        twins.put(column.exprId(), added.toAttribute());
      } else if (twins.containsKey(column.exprId())) {
        columns.add(twins.get(column.exprId()));
      }
    }
    return traced;
  }

  /** Blobs with equal descriptors can differ, so grouping by one also groups by its twin. */
  private LogicalPlan aggregate(Aggregate aggregate, List<Attribute> wanted) {
    List<NamedExpression> columns = Scala.list(aggregate.aggregateExpressions());
    LogicalPlan child = extend(columns, aggregate.child(), wanted);
    Set<Expression> keys = new LinkedHashSet<>(Scala.list(aggregate.groupingExpressions()));
    List.copyOf(keys).forEach(key -> keys.add(twin(key)));
    return aggregate.copy(Scala.seq(keys), Scala.seq(columns), child, aggregate.hint());
  }

  private LogicalPlan union(Union union, List<Attribute> wanted) {
    List<Attribute> output = Scala.list(union.output());
    int[] positions =
        IntStream.range(0, output.size()).filter(i -> isAmong(output.get(i), wanted)).toArray();
    LogicalPlan widened = union.mapChildren(side -> withTwinsAt(positions, side));
    for (int i = 0; i < positions.length; i++) {
      twins.put(output.get(positions[i]).exprId(), widened.output().apply(output.size() + i));
    }
    return widened;
  }

  private static LogicalPlan withTwinsAt(int[] positions, LogicalPlan side) {
    List<Attribute> wanted =
        Arrays.stream(positions).mapToObj(i -> side.output().apply(i)).toList();
    BlobTracer tracer = new BlobTracer();
    LogicalPlan traced = tracer.trace(side, wanted);
    List<NamedExpression> columns = Scala.list(side.output());
    wanted.forEach(c -> columns.add(alias(tracer.twin(c), "references", Metadata.empty())));
    return new Project(Scala.seq(columns), traced);
  }

  /** Exploding an array of blobs becomes exploding pairs of a blob and its twin. */
  private LogicalPlan generate(Generate generate, List<Attribute> wanted) {
    LogicalPlan input = trace(generate.child(), wanted);
    List<Attribute> made = Scala.list(generate.generatorOutput());
    Attribute item = made.remove(made.size() - 1);
    if (!(generate.generator() instanceof ExplodeBase explode
        && explode.child().dataType() instanceof ArrayType
        && isAmong(item, wanted))) {
      return generate.withNewChildInternal(input);
    }
    LogicalPlan child = trace(input, List.of(explode.child()));
    var pairs =
        new ArraysZip(Scala.<Expression>seq(List.of(explode.child(), twin(explode.child()))));
    Attribute pair = attribute("pair", ((ArrayType) pairs.dataType()).elementType(), true);
    made.add(pair);
    LogicalPlan exploded =
        generate.copy(
            (Generator) explode.mapChildren(array -> pairs),
            generate.unrequiredChildIndex(),
            generate.outer(),
            generate.qualifier(),
            Scala.seq(made),
            child);
    List<NamedExpression> columns = Scala.list(exploded.output());
    Expression first = new GetStructField(pair, 0, Option.empty());
    columns.set(columns.size() - 1, alias(first, item.name(), item.metadata(), item.exprId()));
    Alias second =
        alias(new GetStructField(pair, 1, Option.empty()), "references", Metadata.empty());
    columns.add(second);
    twins.put(item.exprId(), second.toAttribute());
    return new Project(Scala.seq(columns), exploded);
  }
}
