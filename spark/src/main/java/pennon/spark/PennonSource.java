package pennon.spark;

import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.SupportsCatalogOptions;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.PathCatalog;
import pennon.spark.read.TableOptions;

/** {@code format("pennon")}: Lance tables by path. */
public final class PennonSource implements DataSourceRegister, SupportsCatalogOptions {

  @Override
  public String shortName() {
    return LanceTable.PROVIDER;
  }

  @Override
  public Identifier extractIdentifier(CaseInsensitiveStringMap options) {
    String path = options.get("path");
    if (path == null || path.isEmpty()) {
      throw PennonException.invalid("give the path of one table to load() or save()");
    }
    return PathCatalog.identify(path, TableOptions.storage(options));
  }

  @Override
  public String extractCatalog(CaseInsensitiveStringMap options) {
    SQLConf.get()
        .setConfString("spark.sql.catalog." + PathCatalog.NAME, PathCatalog.class.getName());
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

  /** Spark asks only for a table of its session catalog, which would not follow our versions. */
  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    throw outsideCatalog();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitions, Map<String, String> options) {
    throw outsideCatalog();
  }

  private static PennonException outsideCatalog() {
    return PennonException.unsupported(
        "Pennon has no streaming, and no tables in Spark's own catalog; use load() and save() with "
            + "a path, or a table of a pennon.spark.PennonCatalog");
  }
}
