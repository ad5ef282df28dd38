package pennon.spark.bridge;

/** How large a fragment is. {@code rows} leaves out those that are deleted. */
public record FragmentSize(long id, long physicalRows, long rows, long bytes) {}
