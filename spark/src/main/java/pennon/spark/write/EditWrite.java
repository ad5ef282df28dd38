package pennon.spark.write;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.distributions.Distribution;
import org.apache.spark.sql.connector.distributions.Distributions;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import pennon.spark.bridge.WriteJob;
import pennon.spark.read.RowNumber;

/** A write whose rows come with the addresses of those that they change. */
final class EditWrite extends LanceWrite
    implements DeltaWrite, DeltaBatchWrite, RequiresDistributionAndOrdering {
  private record EditWriterFactory(WriteJob job) implements DeltaWriterFactory {
    @Override
    public DeltaWriter<InternalRow> createWriter(int partition, long task) {
      return new EditWriter(job);
    }
  }

  private final boolean inPlace;

  /** Rows that change {@code inPlace} must reach one task for each fragment, in their order. */
  EditWrite(WriteJob job, boolean inPlace) {
    super(job, null, LanceWrite::commit);
    this.inPlace = inPlace;
  }

  @Override
  public Distribution requiredDistribution() {
    NamedReference[] fragment = {Expressions.column(RowNumber.FRAGMENT.name())};
    return inPlace ? Distributions.clustered(fragment) : Distributions.unspecified();
  }

  @Override
  public SortOrder[] requiredOrdering() {
    SortOrder address =
        Expressions.sort(Expressions.column(RowNumber.ADDRESS.name()), SortDirection.ASCENDING);
    return inPlace ? new SortOrder[] {address} : new SortOrder[0];
  }

  @Override
  public DeltaBatchWrite toBatch() {
    super.toBatch();
    return this;
  }

  @Override
  public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return new EditWriterFactory(job);
  }
}
