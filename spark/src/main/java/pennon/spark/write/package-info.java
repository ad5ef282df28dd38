/** Writes and deletions of rows: their tasks, and the driver's commit. */
package pennon.spark.write;
