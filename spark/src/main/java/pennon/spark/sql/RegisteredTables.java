package pennon.spark.sql;

import java.io.File;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.ResolvedIdentifier;
import org.apache.spark.sql.catalyst.analysis.ResolvedTable;
import org.apache.spark.sql.catalyst.plans.logical.AlterTableCommand;
import org.apache.spark.sql.catalyst.plans.logical.CreateTable;
import org.apache.spark.sql.catalyst.plans.logical.CreateTableAsSelect;
import org.apache.spark.sql.catalyst.plans.logical.InsertIntoStatement;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.TableSpec;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.execution.datasources.DataSource;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.catalog.LanceCatalog;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.PathCatalog;
import pennon.spark.versions.Members;
import pennon.spark.versions.StructTable;
import pennon.spark.versions.Trees;

/**
 * Tables of Spark's own catalog, {@code USING pennon LOCATION}. That catalog keeps only their name
 * and path, so what creates or alters one is turned to the table at the path.
 */
public final class RegisteredTables extends Rule<LogicalPlan> {
  /**
   * All that Spark 3.5 takes from a source for such a table. It keeps one, so the table is loaded
   * anew.
   */
  public static final class Holder extends BaseRelation {
    private final SQLContext context;
    private final Supplier<StructTable> table;

    public Holder(SQLContext context, Supplier<StructTable> table) {
      this.context = context;
      this.table = table;
    }

    @Override
    public SQLContext sqlContext() {
      return context;
    }

    @Override
    public StructType schema() {
      return table.get().struct();
    }
  }

  private final SparkSession session;

  RegisteredTables(SparkSession session) {
    this.session = session;
  }

  /** Spark's catalog writes a local path after {@code file:}, with nothing escaped. */
  public static String plain(String path) {
    return path.replaceFirst("^file:(?=/[^/])", "");
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if ((plan instanceof CreateTable || plan instanceof CreateTableAsSelect) && plan.resolved()) {
      return created(plan);
    } else if (plan instanceof AlterTableCommand alter
        && alter.table() instanceof ResolvedTable named
        && named.table() instanceof LanceTable table
        && !(named.catalog() instanceof LanceCatalog)) {
      var byPath =
          Members.with(
              Members.with(named, "catalog", paths()), "identifier", PathCatalog.identify(table));
      return Members.with(plan, "table", byPath);
    }
    return unwrapped(plan);
  }

  private TableCatalog paths() {
    PathCatalog.install(session.sessionState().conf());
    return (TableCatalog)
        Members.call(
            Members.get(session.sessionState(), "catalogManager"), "catalog", PathCatalog.NAME);
  }

  private static LogicalPlan unwrapped(LogicalPlan plan) {
    if (plan instanceof LogicalRelation held && held.relation() instanceof Holder holder) {
      return Trees.relation(holder.table.get());
    } else if (plan instanceof InsertIntoStatement insert
        && insert.table() instanceof LogicalRelation held
        && held.relation() instanceof Holder) {
      return Members.with(insert, "table", unwrapped(held))
          .mapChildren(RegisteredTables::unwrapped);
    }
    return plan.analyzed() ? plan : plan.mapChildren(RegisteredTables::unwrapped);
  }

  private LogicalPlan created(LogicalPlan plan) {
    if (!(Members.get(plan, "name") instanceof ResolvedIdentifier name)
        || !name.catalog().name().equals("spark_catalog")
        || !(Members.get(plan, "tableSpec") instanceof TableSpec spec)
        || !spec.provider().exists(provider -> isOurs(provider))) {
      return plan;
    } else if (spec.location().isEmpty()) {
      throw PennonException.invalid(
          "a Lance table in spark_catalog needs a LOCATION; or make it in a pennon.spark.PennonCatalog");
    }
    Map<String, String> options = new HashMap<>();
    spec.options().foreach(entry -> options.put(entry._1(), entry._2()));
    Identifier path =
        PathCatalog.identify(
            absolute(spec.location().get()), new CaseInsensitiveStringMap(options), false);
    return new Registration(plan, name, spec, paths(), path);
  }

  private boolean isOurs(String provider) {
    return provider.equalsIgnoreCase(LanceTable.PROVIDER)
        || provider.equals("lance")
            && DataSource.lookupDataSource(provider, SQLConf.get())
                .getName()
                .equals("lance.DefaultSource");
  }

  private static String absolute(String location) {
    String path = plain(location);
    return path.contains(":/") ? path : new File(path).getAbsolutePath();
  }
}
