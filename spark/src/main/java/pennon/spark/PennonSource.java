package pennon.spark;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.SupportsCatalogOptions;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.sources.RelationProvider;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.PathCatalog;
import pennon.spark.sql.RegisteredTables;
import pennon.spark.versions.SparkVersions;
import pennon.spark.versions.StructTable;

/** {@code format("pennon")} and {@code USING pennon}: Lance tables by path. */
public class PennonSource implements DataSourceRegister, SupportsCatalogOptions, RelationProvider {

  @Override
  public String shortName() {
    return LanceTable.PROVIDER;
  }

  private static String path(Map<String, String> options) {
    SparkVersions.check();
    String path = options.get("path");
    if (path == null || path.isEmpty()) {
      throw PennonException.invalid("give the path of one table to load(), save() or start()");
    }
    return path;
  }

  @Override
  public Identifier extractIdentifier(CaseInsensitiveStringMap options) {
    return PathCatalog.identify(path(options), options, SparkVersions.isSaving());
  }

  @Override
  public String extractCatalog(CaseInsensitiveStringMap options) {
    PathCatalog.install(SQLConf.get());
    return PathCatalog.NAME;
  }

  @Override
  public Optional<String> extractTimeTravelVersion(CaseInsensitiveStringMap options) {
    return Optional.ofNullable(options.get("versionAsOf"));
  }

  @Override
  public Optional<String> extractTimeTravelTimestamp(CaseInsensitiveStringMap options) {
    return Optional.ofNullable(options.get("timestampAsOf"));
  }

  /** A table has its own. */
  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return new StructType();
  }

  /** For a stream, and for a table of Spark's own catalog. */
  @Override
  public Table getTable(StructType schema, Transform[] partitions, Map<String, String> given) {
    var options = new CaseInsensitiveStringMap(given);
    return PathCatalog.tableAt(
        RegisteredTables.plain(path(options)), options, SparkVersions.isSaving());
  }

  /** Spark 3.5 asks for this instead, and {@link RegisteredTables} takes the table out of it. */
  @Override
  public BaseRelation createRelation(
      SQLContext context, scala.collection.immutable.Map<String, String> given) {
    Map<String, String> options = new HashMap<>();
    given.foreach(entry -> options.put(entry._1(), entry._2()));
    return new RegisteredTables.Holder(context, () -> (StructTable) getTable(null, null, options));
  }
}
