package lance;

import pennon.spark.PennonSource;

/**
 * {@code format("lance")}. Spark looks for this class only if no source, such as lance-spark's, has
 * that name.
 */
public final class DefaultSource extends PennonSource {}
