package pennon.spark.bridge;

import java.io.Serializable;

/** A range of the physical rows of a fragment. */
public record RowRange(long fragment, long start, long end) implements Serializable {}
