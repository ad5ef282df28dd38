/** Writes, changes to rows and backfills: their tasks, and the driver's commit. */
package pennon.spark.write;
